"""Reads, writes and copies of a region that slices choose on up to three axes."""

from math import prod
from operator import index
from typing import Any

from attrs import define

from clq.compiler.abi import Size3
from clq.devices.work import HostMemory
from clq.events.command import Command
from clq.memory.arrays import bytes_of
from clq.memory.image import Memory
from clq.queue.commands.transfers import Copy, Read, Region, Write
from clq.queue.requests import transfers
from clq.queue.requests.transfers import access_to, invalid, new_array, source_array, stage, target_array
from clq.queue.runners.device import DeviceRunner

_MAX_AXES = 3


class WriteRectRequest(transfers.WriteRequest):
    """The operands of `enqueue_write_rect`."""

    def command(self, runner: DeviceRunner) -> Command:
        box = _Box(runner, self.buffer, self.where, "the destination", writes=True)
        array = source_array(self.array, self.buffer, self.copy)
        box.check_shape(array.shape, "the array")
        src = box.packed(stage(runner, array, self.buffer, self.copy))
        return Write(runner, box.region(box.axes), src, box.extent(box.axes), staged=self.copy)


class ReadRectRequest(transfers.ReadRequest):
    """The operands of `enqueue_read_rect`."""

    def command(self, runner: DeviceRunner) -> Command:
        box = _Box(runner, self.buffer, self.where, "the source", writes=False)
        out = new_array(box.shape, self.buffer) if self.out is None else self.out
        array = target_array(out, self.buffer)
        box.check_shape(array.shape, "`out`")
        return Read(
            runner,
            box.packed(bytes_of(array)),
            box.region(box.axes),
            box.extent(box.axes),
            out,
            new=self.out is None,
        )


@define(eq=False)
class CopyRectRequest(transfers.CopyRequest):
    """The operands of `enqueue_copy_rect`."""

    dst_region: Any
    src_region: Any

    def command(self, runner: DeviceRunner) -> Command:
        dst, src = self.buffer, self.source
        to = _Box(runner, dst, self.dst_region, "the destination", writes=True)
        source = _Box(runner, src, self.src_region, "the source", writes=False)
        to.check_shape(source.shape, "the source's region")
        if dst.dtype.itemsize != src.dtype.itemsize:
            raise invalid(f"the elements of {src!r} and {dst!r} differ in size")
        axes = max(to.axes, source.axes)
        return Copy(runner, to.region(axes), source.region(axes), to.extent(axes))


class _Box:
    """The part of a buffer that some slices choose."""

    def __init__(self, runner: DeviceRunner, buffer: Memory, region: Any, role: str, *, writes: bool) -> None:
        whole = access_to(runner, buffer, role, writes=writes)
        slices = _slices(buffer, region)
        self.shape = buffer._on_host()[slices].shape
        self._strides = [
            prod(buffer.shape[n + 1 :]) * buffer.dtype.itemsize for n in range(len(buffer.shape))
        ]
        self._storage = whole.storage
        self._start = whole.start + sum(
            s.start * step for s, step in zip(slices, self._strides, strict=False)
        )
        # Past these axes the region is contiguous.
        self.axes = max([n + 1 for n, size in enumerate(self.shape) if size != buffer.shape[n]], default=1)

    def check_shape(self, shape: tuple[int, ...], role: str) -> None:
        if shape != self.shape:
            raise invalid(f"{role} has the shape {shape}, and must have {self.shape}")

    def extent(self, axes: int) -> Size3:
        slices, rows, width = (1, 1, *self.shape[:axes])[-3:]
        return width * self._strides[axes - 1], rows, slices

    def region(self, axes: int) -> Region:
        slice_pitch, row_pitch = (0, 0, *self._strides[: axes - 1])[-2:]
        return Region(self._storage, self._start, row_pitch, slice_pitch)

    def packed(self, memory: HostMemory) -> Region:
        width, rows, _ = self.extent(self.axes)
        return Region(memory, 0, width, width * rows)


def _slices(buffer: Memory, region: Any) -> tuple[slice, ...]:
    parts = region if isinstance(region, tuple) else (region,)
    if not 1 <= len(parts) <= min(len(buffer.shape), _MAX_AXES) or not all(
        isinstance(p, slice) for p in parts
    ):
        wanted = f"a slice for each of the first axes of {buffer!r}, at most three, as in np.s_[2:4, 1:5]"
        raise invalid(f"a region is {wanted}; not {region!r}")
    for axis, (part, size) in enumerate(zip(parts, buffer.shape, strict=False)):
        try:
            inside = all(abs(index(end)) <= size for end in (part.start, part.stop) if end is not None)
        except TypeError:
            raise invalid(f"the region's bounds are integers, not those of {part}") from None
        if not inside:
            raise invalid(
                f"the region's {part.start}:{part.stop} is out of bounds for axis {axis} of {buffer!r}"
            )
        if part.step not in (None, 1):
            raise invalid(f"a region's step is 1, not {part.step}")
    return tuple(slice(*part.indices(size)) for part, size in zip(parts, buffer.shape, strict=False))
