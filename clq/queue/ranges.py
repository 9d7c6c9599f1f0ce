"""Who last wrote each byte range of each buffer, and who has read it since."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from sortedcontainers import SortedList

from clq.memory.storage import Access, Storage

N = TypeVar("N", bound=Hashable)


class Crowd(dict[N, None]):
    """An ordered set of commands that drops those that no longer matter, at a constant cost each."""

    __slots__ = ("_prune_at",)

    def __init__(self, members: Iterable[N] = ()) -> None:
        super().__init__(dict.fromkeys(members))
        self._prune_at = 2 * len(self) + 16

    def add(self, node: N, is_spent: Callable[[N], bool]) -> None:
        if len(self) >= self._prune_at:
            for spent in list(filter(is_spent, self)):
                del self[spent]
            self._prune_at = 2 * len(self) + 16
        self[node] = None


class _Segment(Generic[N]):
    __slots__ = ("readers", "stop", "writer")

    def __init__(self, stop: int, writer: N | None = None, readers: Crowd[N] | None = None) -> None:
        self.stop, self.writer, self.readers = stop, writer, readers


class _Segments(Generic[N]):
    """Disjoint ranges of one storage, by their starts."""

    def __init__(self) -> None:
        self.at: dict[int, _Segment[N]] = {}
        self._starts = SortedList()

    def within(self, start: int, stop: int) -> Sequence[int]:
        """The starts of those that overlap a range."""
        exact = self.at.get(start)
        if exact is not None and exact.stop >= stop:
            return (start,)
        found = []
        for first in self._starts.irange(maximum=stop - 1, reverse=True):
            if self.at[first].stop <= start:
                break
            found.append(first)
        return found[::-1]

    def cover(self, start: int, stop: int) -> list[int]:
        """Cuts and adds segments so that some make up exactly this range, and returns their starts."""
        starts, reached = [], start
        for first in self.within(start, stop):
            if first < start:
                self._split(first, start)
            elif first > reached:
                self._insert(reached, _Segment(first))
                starts.append(reached)
            starts.append(max(first, start))
            if self.at[starts[-1]].stop > stop:
                self._split(starts[-1], stop)
            reached = self.at[starts[-1]].stop
        if reached < stop:
            self._insert(reached, _Segment(stop))
            starts.append(reached)
        return starts

    def remove(self, start: int) -> None:
        del self.at[start]
        self._starts.remove(start)

    def _insert(self, start: int, segment: _Segment[N]) -> None:
        self.at[start] = segment
        self._starts.add(start)

    def _split(self, start: int, cut: int) -> None:
        segment = self.at[start]
        self._insert(
            cut, _Segment(segment.stop, segment.writer, Crowd(segment.readers) if segment.readers else None)
        )
        segment.stop = cut


class Ranges(Generic[N]):
    def __init__(self, is_spent: Callable[[N], bool]) -> None:
        self._is_spent = is_spent
        self._storages: WeakKeyDictionary[Storage, _Segments[N]] = WeakKeyDictionary()

    def conflicts(self, access: Access) -> Iterator[tuple[N, bool]]:
        """The last commands that touch these bytes, if either side writes; each with whether it does."""
        segments = self._storages.get(access.storage)
        if segments is None or access.start == access.stop:
            return
        for start in segments.within(access.start, access.stop):
            segment = segments.at[start]
            if segment.writer is not None:
                yield segment.writer, True
            if access.writes and segment.readers:
                yield from ((reader, False) for reader in segment.readers)

    def record(self, node: N, access: Access) -> None:
        if access.start == access.stop:
            return
        segments = self._storages.get(access.storage)
        if segments is None:
            segments = self._storages[access.storage] = _Segments()
        first, *others = starts = segments.cover(access.start, access.stop)
        if access.writes:
            for start in others:
                segments.remove(start)
            segments.at[first] = _Segment(access.stop, node)
            return
        for start in starts:
            segment = segments.at[start]
            if segment.readers is None:
                segment.readers = Crowd()
            segment.readers.add(node, self._is_spent)

    def forget(self, node: N, access: Access) -> None:
        segments = self._storages.get(access.storage)
        if segments is None:
            return
        for start in segments.within(access.start, access.stop):
            segment = segments.at[start]
            if segment.writer is node:
                segment.writer = None
            if segment.readers:
                segment.readers.pop(node, None)
            if segment.writer is None and not segment.readers:
                segments.remove(start)
