"""Reads, writes, copies and fills. Callers check the bounds, and each constructor raises Error."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clq.compiler.abi import Size3
from clq.devices import unset, work
from clq.devices.work import HostMemory
from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.memory.heap import BufferHeap
from clq.memory.storage import Access, Space, Storage
from clq.queue.runners.device import DeviceRunner

_SMALL_PATTERN_BYTES = 4096


class Region(NamedTuple):
    """Where one side of a transfer starts, and the distances between its rows and slices, in bytes."""

    memory: Storage | HostMemory  # a buffer's, or the user's own
    offset: int = 0
    row_pitch: int = 0
    slice_pitch: int = 0

    @property
    def host(self) -> HostMemory:
        return self.memory.host if isinstance(self.memory, Storage) else self.memory

    def span(self, space: Space) -> work.Span:
        memory = self.memory.memory(space) if isinstance(self.memory, Storage) else self.memory
        return work.Span(memory, self.offset, self.row_pitch, self.slice_pitch)

    def bounds(self, extent: Size3) -> tuple[int, int]:
        """The host addresses of its first byte, and past its last."""
        start, (width, rows, slices) = self.host.address + self.offset, extent
        return start, start + (slices - 1) * self.slice_pitch + (rows - 1) * self.row_pitch + width

    def view(self, extent: Size3) -> NDArray[np.uint8]:
        strides = (self.slice_pitch, self.row_pitch, 1)
        return np.ndarray(extent[::-1], np.uint8, self.host.data, self.offset, strides)


class Copy(Command):
    """Copies `extent`: the bytes of a row, the rows and the slices. Its sides must not overlap."""

    name = "copy"
    _allows_identity = False
    _is_borrowing = True  # False if no other command can name its host memory

    def __init__(self, runner: DeviceRunner, dst: Region, src: Region, extent: Size3) -> None:
        if 0 in extent:
            return
        is_identity = self._allows_identity and _are_identical(dst, src, extent)
        if not is_identity:
            _check_overlap(dst, src, extent)
        if src.host.unset and isinstance(dst.memory, Storage) and not dst.memory.borrowed:
            unset.track(dst.host, is_set=True)
        self.runner = runner
        self.work = work.Copy(dst.span(runner.space), src.span(runner.space), extent)
        sides = [(dst, True), (src, False)]
        # To name a buffer's own array would first bring the whole buffer there, over the host's changes.
        if not self._is_borrowing or (is_identity and not runner.context.heap.mirrors_arrays):
            sides = [side for side in sides if isinstance(side[0].memory, Storage)]
        self.accesses = _Rows(runner.context.heap, sides, extent)


class Write(Copy):
    """From host memory, which is borrowed until it is done unless it is `staged`, a copy of its own."""

    name = "write"
    _allows_identity = True  # which is how programs update a buffer that is over their own memory

    def __init__(
        self, runner: DeviceRunner, dst: Region, src: Region, extent: Size3, *, staged: bool = False
    ) -> None:
        self._is_borrowing = not staged
        super().__init__(runner, dst, src, extent)
        self.staged_bytes = staged * src.host.nbytes


class Read(Copy):
    """To host memory, which is borrowed until it is done unless it is `new`."""

    name = "read"
    _allows_identity = True

    def __init__(
        self,
        runner: DeviceRunner,
        dst: Region,
        src: Region,
        extent: Size3,
        result: Any = None,
        *,
        new: bool = False,
    ) -> None:
        self._is_borrowing = not new
        super().__init__(runner, dst, src, extent)
        self.result = result


class Fill(Command):
    """Repeats a pattern over `nbytes`, which is a multiple of its length."""

    name = "fill"

    def __init__(
        self, runner: DeviceRunner, storage: Storage, offset: int, nbytes: int, pattern: bytes
    ) -> None:
        if not nbytes:
            return
        self.runner = runner
        self.work = work.Fill(storage.memory(runner.space), offset, nbytes, pattern)
        self.accesses = (Access(storage, offset, offset + nbytes, True),)
        if len(pattern) > _SMALL_PATTERN_BYTES:
            self.staged_bytes = len(pattern)


def _check_overlap(dst: Region, src: Region, extent: Size3) -> None:
    (dst_start, dst_stop), (src_start, src_stop) = dst.bounds(extent), src.bounds(extent)
    shared = min(dst_stop, src_stop) - max(dst_start, src_start)
    if shared <= 0:
        return
    is_flat = extent[1:] == (1, 1)
    if is_flat or np.shares_memory(dst.view(extent), src.view(extent)):
        number = next(side.memory.number for side in (dst, src) if isinstance(side.memory, Storage))
        where = f"in {shared} bytes of buffer #{number}" if is_flat else f"in buffer #{number}"
        raise Error(ErrorCode.MEM_COPY_OVERLAP, f"the source and the destination overlap {where}")


def _are_identical(dst: Region, src: Region, extent: Size3) -> bool:
    return (
        dst.host.address + dst.offset == src.host.address + src.offset
        and (extent[1] == 1 or dst.row_pitch == src.row_pitch)
        and (extent[2] == 1 or dst.slice_pitch == src.slice_pitch)
    )


class _Rows:
    """A transfer's accesses, row by row. Most queues never look, so they are made only on demand."""

    def __init__(self, heap: BufferHeap, sides: Sequence[tuple[Region, bool]], extent: Size3) -> None:
        self._heap, self._sides, self._extent = heap, sides, extent
        self._array: Storage | None = None  # over the side that is the user's own memory

    def __iter__(self) -> Iterator[Access]:
        width, rows, slices = self._extent
        for region, writes in self._sides:
            storage = region.memory
            if not isinstance(storage, Storage):
                storage = self._array = self._array or self._heap.borrow(storage, pinned=True)
            for z in range(slices):
                for y in range(rows):
                    start = region.offset + z * region.slice_pitch + y * region.row_pitch
                    yield Access(storage, start, start + width, writes)
