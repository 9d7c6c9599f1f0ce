"""Reads, writes and copies of a region that slices choose on up to three axes. All raise Error."""

from collections.abc import Iterator, Sequence
from math import prod
from operator import index
from typing import Any

import numpy as np

from clq.compiler.abi import Size3
from clq.devices.work import Allocation, Copy, Span
from clq.errors import Error, ErrorCode
from clq.memory.arrays import bytes_of
from clq.memory.image import Memory
from clq.memory.storage import Access
from clq.queue.command import Command
from clq.queue.engine import Engine
from clq.queue.transfers import access_to, invalid, new_array, source_array, stage, target_array

_MAX_AXES = 3


def write(engine: Engine, buffer: Memory, source: Any, region: Any, copy: bool) -> Command:
    box = _Box(engine, buffer, region, "the destination", writes=True)
    array = source_array(source, buffer, copy)
    box.check_shape(array.shape, "the array")
    if not array.size:
        return Command("write")
    memory = stage(engine, array, buffer, copy)
    work = Copy(box.span(box.axes), box.packed(memory), box.extent(box.axes))
    return Command("write", engine, work, Rows([box]), staged_bytes=copy * memory.nbytes)


def read(engine: Engine, buffer: Memory, out: Any, region: Any) -> Command:
    box = _Box(engine, buffer, region, "the source", writes=False)
    if out is None:
        out = new_array(box.view.shape, buffer)
    array = target_array(out, buffer)
    box.check_shape(array.shape, "`out`")
    if not array.size:
        return Command("read", result=out)
    work = Copy(box.packed(bytes_of(array)), box.span(box.axes), box.extent(box.axes))
    return Command("read", engine, work, Rows([box]), out)


def copy(engine: Engine, dst: Memory, dst_region: Any, src: Memory, src_region: Any) -> Command:
    to = _Box(engine, dst, dst_region, "the destination", writes=True)
    source = _Box(engine, src, src_region, "the source", writes=False)
    to.check_shape(source.view.shape, "the source's region")
    if dst.dtype.itemsize != src.dtype.itemsize:
        raise invalid(f"the elements of {src!r} and {dst!r} differ in size")
    if not to.view.size:
        return Command("copy")
    if np.shares_memory(to.view, source.view):
        raise Error(
            ErrorCode.MEM_COPY_OVERLAP, f"the source's region and the destination's overlap in {dst!r}"
        )
    axes = max(to.axes, source.axes)
    return Command(
        "copy", engine, Copy(to.span(axes), source.span(axes), to.extent(axes)), Rows([to, source])
    )


class _Box:
    def __init__(self, engine: Engine, buffer: Memory, region: Any, role: str, *, writes: bool) -> None:
        self._whole, self._space = access_to(engine, buffer, role, writes=writes), engine.space
        slices = _slices(buffer, region)
        self.view = buffer._on_host()[slices]
        self._strides = [
            prod(buffer.shape[n + 1 :]) * buffer.dtype.itemsize for n in range(len(buffer.shape))
        ]
        self._start = self._whole.start + sum(
            s.start * step for s, step in zip(slices, self._strides, strict=False)
        )
        # Past these axes the region is contiguous.
        self.axes = max(
            [n + 1 for n, size in enumerate(self.view.shape) if size != buffer.shape[n]], default=1
        )

    def check_shape(self, shape: tuple[int, ...], role: str) -> None:
        if shape != self.view.shape:
            raise invalid(f"{role} has the shape {shape}, and must have {self.view.shape}")

    def extent(self, axes: int) -> Size3:
        planes, rows, width = (1, 1, *self.view.shape[:axes])[-3:]
        return width * self._strides[axes - 1], rows, planes

    def span(self, axes: int) -> Span:
        plane_pitch, row_pitch = (0, 0, *self._strides[: axes - 1])[-2:]
        return Span(self._whole.storage.memory(self._space), self._start, row_pitch, plane_pitch)

    def packed(self, memory: Allocation) -> Span:
        width, rows, _ = self.extent(self.axes)
        return Span(memory, 0, width, width * rows)

    def rows(self) -> Iterator[Access]:
        span, extent = self.span(self.axes), self.extent(self.axes)
        for start, _ in Copy(span, span, extent).rows():
            yield Access(self._whole.storage, start, start + extent[0], self._whole.writes)


class Rows:
    """The accesses of a command, row by row. Most queues never look, so they are made only on demand."""

    def __init__(self, boxes: Sequence[_Box]) -> None:
        self._boxes = boxes

    def __iter__(self) -> Iterator[Access]:
        for box in self._boxes:
            yield from box.rows()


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
