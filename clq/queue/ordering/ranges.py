"""Who last wrote each byte range of each buffer, and who has read it since."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary, ref

from sortedcontainers import SortedList

from clq.memory.aliases import Extent
from clq.memory.storage import Access

N = TypeVar("N", bound=Hashable)


class _Segment(Generic[N]):
    """Bytes that have one last writer and the same readers since."""

    __slots__ = ("readers", "stop", "writer")

    def __init__(self, stop: int, writer: N | None = None, readers: dict[N, None] | None = None) -> None:
        self.stop, self.writer, self.readers = stop, writer, readers or {}


class _Segments(Generic[N]):
    """Disjoint ranges of one extent's addresses, by their starts."""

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
        self._insert(cut, _Segment(segment.stop, segment.writer, segment.readers.copy()))
        segment.stop = cut


class Ranges(Generic[N]):
    """An interval map from host addresses to commands. It keeps no memory alive."""

    def __init__(self) -> None:
        self._extents: WeakKeyDictionary[Extent, _Segments[N]] = WeakKeyDictionary()
        self._recorded: dict[N, list[tuple[_Segments[N], int, int]]] = {}
        # What is known of an array's bytes must outlast its buffers, and not the array: addresses are reused.
        self._kept: dict[_Segments[N], tuple[Extent, ref[object]]] = {}

    def conflicts(self, access: Access) -> Iterator[tuple[N, bool]]:
        """The last commands that touch these bytes, if either side writes; each with whether it does."""
        start, stop = access.addresses()
        for extent in access.storage.extent.with_aliases() if start < stop else ():
            if (segments := self._extents.get(extent)) is None:
                continue
            for first in segments.within(start, stop):
                segment = segments.at[first]
                if segment.writer is not None:
                    yield segment.writer, True
                if access.writes:
                    yield from ((reader, False) for reader in segment.readers)

    def record(self, node: N, access: Access) -> None:
        start, stop = access.addresses()
        own = access.storage.extent
        # A write also takes the place of what is known under other buffers, or their readers would pile up.
        for extent in own.with_aliases() if access.writes else (own,):
            first, end = max(start, extent.start), min(stop, extent.stop)
            if first < end and (extent is own or extent in self._extents):
                self._record(node, extent, first, end, access.writes)

    def _record(self, node: N, extent: Extent, start: int, stop: int, writes: bool) -> None:
        segments = self._extents.get(extent)
        if segments is None:
            segments = self._extents[extent] = _Segments()
        if not segments.at:
            self._keep(extent, segments)
        self._recorded.setdefault(node, []).append((segments, start, stop))
        first, *others = starts = segments.cover(start, stop)
        if writes:
            for each in others:
                segments.remove(each)
            segments.at[first] = _Segment(stop, node)
            return
        for each in starts:
            segments.at[each].readers[node] = None

    def forget(self, node: N) -> None:
        for segments, start, stop in self._recorded.pop(node, ()):
            for first in segments.within(start, stop):
                segment = segments.at[first]
                if segment.writer is node:
                    segment.writer = None
                segment.readers.pop(node, None)
                if segment.writer is None and not segment.readers:
                    segments.remove(first)
            if not segments.at:
                self._kept.pop(segments, None)

    def _keep(self, extent: Extent, segments: _Segments[N]) -> None:
        if hasattr(extent, "owner") and (owner := extent.owner()) is not None:
            self._kept[segments] = extent, ref(owner, partial(self._kept.pop, segments))
