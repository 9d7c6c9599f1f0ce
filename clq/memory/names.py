"""The buffers of one context to which a pointer may be in memory, and each device's table of them.

A buffer gets its name when a launch first needs it, so other buffers and launches pay nothing.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from functools import partial
from weakref import ref

from clq.compiler.faults import ObjectInfo
from clq.compiler.pointers import ROW
from clq.devices import unset
from clq.devices.pointers import Table, Target
from clq.memory.storage import Access, Space, Storage

_Key = tuple[int, int, int] | int  # a storage's number; with a range, unless it is shared virtual memory


class _Named(Target):
    __slots__ = ("start", "storage")
    start: int
    storage: ref[Storage]


class _Rows:
    """One space's rows, and the places where they are out of date."""

    def __init__(self, lows: list[int]) -> None:
        self.data = bytearray(ROW.size)
        self.stale = deque(sorted(lows))
        self.table: Table | None = None

    def set(self, low: int, row: bytes) -> None:
        """An empty row removes it."""
        data, starts = self.data, range(0, len(self.data), ROW.size)
        at = ROW.size * bisect_left(starts, low, key=lambda start: ROW.unpack_from(data, start)[0])
        is_there = at < len(data) and ROW.unpack_from(data, at)[0] == low
        data[at : at + ROW.size * is_there] = row


class Names:
    """A storage may go at any time and in any thread, so each change here is one atomic step."""

    def __init__(self) -> None:
        self._by_key: dict[_Key, _Named] = {}
        self._by_low: dict[int, _Named] = {}
        self._rows: dict[Space, _Rows] = {}

    def __bool__(self) -> bool:
        return bool(self._by_low)

    def name(self, access: Access, info: ObjectInfo, *, is_writable: bool) -> int:
        """The pointer to the start of these bytes. Raises Error."""
        storage, start, stop, _ = access
        if shared := self._by_key.get(storage.number):
            return shared.name + start
        key = storage.number, start, stop if is_writable else ~stop
        named = self._by_key.get(key)
        if named is None:
            named = self._add(key, _Named(info, stop - start, is_writable=is_writable), storage, start)
        named.info = info
        return named.name

    def share(self, storage: Storage, info: ObjectInfo) -> None:
        """Makes the host's addresses in a storage its pointers. It must have SHARED_MARGIN on both sides."""
        host = storage.host
        self._add(
            storage.number, _Named(info, host.nbytes, is_writable=True, address=host.address), storage, 0
        )

    def table(self, space: Space) -> Table:
        """Raises Error (-4)."""
        rows = self._rows.get(space) or self._rows.setdefault(space, _Rows(list(self._by_low)))
        table = rows.table
        while table is None or rows.stale:
            rows.table = None
            while rows.stale:
                rows.set(rows.stale[0], self._row(rows.stale[0], space))
                rows.stale.popleft()
            table = rows.table = Table(bytes(rows.data), list(self._by_low.values()))
            if self._rows.get(space) is not rows:  # It has been given up meanwhile, and missed what went.
                return self.table(space)
        return table

    def accesses(self, *, writes: bool) -> Iterator[Access]:
        """All that a table reaches."""
        for named in list(self._by_low.values()):
            if storage := named.storage():
                yield Access(storage, named.start, named.start + named.size, writes and named.is_writable)

    def close(self) -> None:
        self._rows.clear()
        self._by_key.clear()
        self._by_low.clear()

    def _row(self, low: int, space: Space) -> bytes:
        named = self._by_low.get(low)
        if named is None or (storage := named.storage()) is None:
            return b""
        named.memories.add(memory := storage.memory(space))
        return named.row(memory.address + named.start)

    def _add(self, key: _Key, named: _Named, storage: Storage, start: int) -> _Named:
        named.start, named.storage = start, ref(storage, partial(self._remove, key, named.low))
        named.memories.add(storage.host)
        unset.exempt(storage.host, start, start + named.size)
        self._by_low[named.low] = named
        self._invalidate(named.low)
        self._by_key[key] = named
        return named

    def _remove(self, key: _Key, low: int, _: object) -> None:
        self._invalidate(low)  # first, so that no table has its row without it
        self._by_key.pop(key, None)
        if named := self._by_low.pop(low, None):
            named.note_gone()

    def _invalidate(self, low: int) -> None:
        for space, rows in list(self._rows.items()):
            rows.stale.append(low)
            rows.table = None
            if len(rows.stale) > 2 * len(self._by_low) + 64:  # No launch has wanted it for long.
                self._rows.pop(space, None)
