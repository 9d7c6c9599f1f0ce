"""Reads, writes, copies and fills: their rules, and the work that each becomes. All raise Error."""

from math import prod
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clq.devices.work import Copy, Fill, HostMemory, Span
from clq.errors import Error, ErrorCode
from clq.memory.arrays import as_array, as_values, bytes_of
from clq.memory.image import Memory
from clq.memory.storage import Access
from clq.queue.command import Command
from clq.queue.engine import Engine
from clq.queue.values import show


def write(engine: Engine, buffer: Memory, source: Any, offset: int, copy: bool) -> Command:
    whole = access_to(engine, buffer, "the destination", writes=True)
    array = source_array(source, buffer, copy)
    part = _part(buffer, whole, offset, array.shape)
    if not array.size:
        return Command("write")
    work = Copy(
        span_of(engine, part), Span(stage(engine, array, buffer, copy)), (part.stop - part.start, 1, 1)
    )
    return Command("write", engine, work, (part,), staged_bytes=copy * (part.stop - part.start))


def read(engine: Engine, buffer: Memory, out: Any, offset: int) -> Command:
    whole = access_to(engine, buffer, "the source", writes=False)
    if out is None:
        skipped = _offset(buffer, offset)
        out = new_array((buffer.size - skipped,) if skipped else buffer.shape, buffer)
    array = target_array(out, buffer)
    part = _part(buffer, whole, offset, array.shape)
    if not array.size:
        return Command("read", result=out)
    work = Copy(Span(bytes_of(array)), span_of(engine, part), (array.nbytes, 1, 1))
    return Command("read", engine, work, (part,), out)


def copy(engine: Engine, dst: Memory, src: Memory) -> Command:
    to = access_to(engine, dst, "the destination", writes=True)
    source = access_to(engine, src, "the source", writes=False)
    if dst.nbytes != src.nbytes:
        raise invalid(
            f"the source {src!r} has {src.nbytes} bytes and the destination {dst!r} {dst.nbytes}; slice one"
        )
    if not dst.nbytes:
        return Command("copy")
    distance = to.storage.host.address + to.start - source.storage.host.address - source.start
    if abs(distance) < dst.nbytes:
        problem = f"the source and the destination overlap in {dst.nbytes - abs(distance)} bytes of {dst!r}"
        raise Error(ErrorCode.MEM_COPY_OVERLAP, problem)
    work = Copy(span_of(engine, to), span_of(engine, source), (dst.nbytes, 1, 1))
    return Command("copy", engine, work, (to, source))


def fill(engine: Engine, buffer: Memory, value: Any) -> Command:
    access = access_to(engine, buffer, "the destination", writes=True)
    pattern = as_values(value, buffer.dtype)
    repeats = pattern.ndim <= 1 and pattern.size and not buffer.size % pattern.size
    if not repeats and pattern.shape != buffer.shape[len(buffer.shape) - pattern.ndim :]:
        raise invalid(f"a pattern of shape {pattern.shape} does not repeat evenly over {buffer!r}")
    if not buffer.nbytes:
        return Command("fill")
    with np.errstate(over="ignore"):
        raw = pattern.astype(buffer.dtype).tobytes()
    work = Fill(access.storage.memory(engine.space), access.start, buffer.nbytes, raw)
    return Command("fill", engine, work, (access,))


def invalid(problem: str) -> Error:
    return Error(ErrorCode.INVALID_VALUE, problem)


def access_to(engine: Engine, buffer: Any, role: str, *, writes: bool) -> Access:
    if not isinstance(buffer, Memory):
        raise Error(
            ErrorCode.INVALID_MEM_OBJECT, f"{role} must be a clq.Buffer or clq.Image, not {show(buffer)}"
        )
    return buffer._access(engine.site.heap, writes, role)


def span_of(engine: Engine, access: Access) -> Span:
    return Span(access.storage.memory(engine.space), access.start)


def source_array(source: Any, buffer: Memory, copy: bool) -> NDArray[Any]:
    return as_values(source, buffer.dtype) if copy else _borrowed(source, buffer, "with copy=False the array")


def target_array(out: Any, buffer: Memory) -> NDArray[Any]:
    array = _borrowed(out, buffer, "`out`")
    if not array.flags.writeable:
        raise invalid("`out` is a read-only array")
    return array


def stage(engine: Engine, array: NDArray[Any], buffer: Memory, copy: bool) -> HostMemory:
    """The bytes to write, in C order and of the buffer's dtype."""
    if not copy:
        return bytes_of(array)
    memory = engine.site.heap.allocate(array.size * buffer.dtype.itemsize)
    with np.errstate(over="ignore"):
        memory.data.view(buffer.dtype).reshape(array.shape)[...] = array
    return memory


def new_array(shape: tuple[int, ...], buffer: Memory) -> NDArray[Any]:
    try:
        return np.empty(shape, buffer.dtype)
    except MemoryError as error:
        raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, f"reading {buffer!r}: {error}") from None


def _borrowed(source: Any, buffer: Memory, role: str) -> NDArray[Any]:
    array = as_array(source, borrow=True)
    if array.dtype != buffer.dtype:
        raise invalid(f"{role} must have the dtype of {buffer!r}, not {array.dtype}")
    return array


def _offset(buffer: Memory, offset: Any) -> int:
    try:
        elements = index(offset)
    except TypeError:
        raise invalid(f"an offset is a whole number of elements, not {show(offset)}") from None
    if not 0 <= elements <= buffer.size:
        raise invalid(f"the offset {elements} is out of bounds for the {buffer.size} elements of {buffer!r}")
    return elements


def _part(buffer: Memory, whole: Access, offset: Any, shape: tuple[int, ...]) -> Access:
    """The bytes that an array of `shape` stands for, `offset` elements into the buffer."""
    first, count = _offset(buffer, offset), prod(shape)
    # Either side may be flat. Otherwise rows of another length would land askew, in silence.
    if min(len(shape), len(buffer.shape)) > 1 and shape[1:] != buffer.shape[1 - len(shape) :]:
        raise invalid(f"an array of shape {shape} does not match {buffer!r}; flatten it, or use a rectangle")
    if first + count > buffer.size:
        raise invalid(
            f"{count} elements at offset {first} are out of bounds for the {buffer.size} of {buffer!r}"
        )
    start = whole.start + first * buffer.dtype.itemsize
    return Access(whole.storage, start, start + count * buffer.dtype.itemsize, whole.writes)
