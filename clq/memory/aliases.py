"""Which buffers share host memory, because they were made over the same array."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING
from weakref import WeakSet, WeakValueDictionary, ref

import numpy as np
from sortedcontainers import SortedList

if TYPE_CHECKING:
    from clq.memory.storage import Storage


class Extent:
    """A range of host addresses. Storages over exactly the same bytes share one."""

    __slots__ = ("__weakref__", "index", "is_shared", "owner", "start", "stop", "storages")
    index: AliasIndex
    storages: WeakSet[Storage]
    owner: ref[object]  # the array that its bytes are part of

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        self.is_shared = False  # whether any two storages have ever overlapped in it

    def with_aliases(self) -> list[Extent]:
        return self.index.overlapping(self.start, self.stop) if self.is_shared else [self]


class AliasIndex:
    """The extents of one context that the user can reach as arrays: borrowed ones, and mapped ones."""

    def __init__(self) -> None:
        self._extents: WeakValueDictionary[tuple[int, int], Extent] = WeakValueDictionary()
        # By the bit length of their size, which bounds how far before a range an overlapping one can start.
        self._sorted: dict[int, SortedList] = {}
        self._added = 0
        self._lock = threading.RLock()  # Buffers are made in any thread.

    def __bool__(self) -> bool:
        return bool(self._added)

    def add(self, storage: Storage) -> None:
        """May give the storage another extent, so nothing may have been recorded under its own, if new."""
        own = storage.extent
        if own.start == own.stop or hasattr(own, "index"):
            return
        with self._lock:
            others = self.overlapping(own.start, own.stop)
            own.index, own.storages, own.owner = self, WeakSet(), ref(_outermost(storage.host.data))
            extent = storage.extent = self._extents.setdefault((own.start, own.stop), own)
            extent.storages.add(storage)
            if extent is own:
                self._insert(own.start, own.stop)
            for each in [extent, *others] if others else ():
                each.is_shared = True

    def overlapping(self, start: int, stop: int) -> list[Extent]:
        with self._lock:
            keys = [
                key
                for bits, keys in self._sorted.items()
                for key in keys.irange((start - (1 << bits),), (stop,))
                if key[1] > start
            ]
            return [extent for extent in map(self._extents.get, keys) if extent is not None]

    def storages_in(self, start: int, stop: int) -> list[Storage]:
        with self._lock:
            return [storage for extent in self.overlapping(start, stop) for storage in extent.storages]

    def _insert(self, start: int, stop: int) -> None:
        self._added += 1
        if self._added > 2 * len(self._extents) + 16:  # Most of the keys are of extents that have gone.
            self._sorted, self._added = {}, len(self._extents)
            keys = list(self._extents)
        else:
            keys = [(start, stop)]
        for key in keys:
            same_size = self._sorted.setdefault((key[1] - key[0]).bit_length(), SortedList())
            if key not in same_size:
                same_size.add(key)


def _outermost(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
