"""Reads, writes, copies and fills of NumPy's elements, as commands over bytes."""

from collections.abc import Iterable
from math import prod
from operator import index
from typing import Any

import numpy as np
from attrs import define
from numpy.typing import NDArray

from clq.devices.work import HostMemory
from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.memory.arrays import as_array, as_values, bytes_of
from clq.memory.image import Memory
from clq.memory.storage import Access
from clq.queue.arguments.values import show
from clq.queue.commands.mapping import Map
from clq.queue.commands.transfers import Copy, Fill, Read, Region, Write
from clq.queue.requests.base import Request
from clq.queue.runners.device import DeviceRunner


@define(eq=False)
class Writing(Request):
    """A request that writes to its first operand."""

    buffer: Any

    def targets(self) -> Iterable[Any]:
        return (self.buffer,)


@define(eq=False)
class WriteRequest(Writing):
    """The operands of `enqueue_write`."""

    name = "write"
    array: Any
    where: Any  # an offset in elements
    copy: bool

    def command(self, runner: DeviceRunner) -> Command:
        whole = access_to(runner, self.buffer, "the destination", writes=True)
        array = source_array(self.array, self.buffer, self.copy)
        dst = _part(self.buffer, whole, self.where, array.shape)
        src = stage(runner, array, self.buffer, self.copy)
        return Write(runner, dst, Region(src), (src.nbytes, 1, 1), staged=self.copy)

    def borrowed(self) -> tuple[str, ...]:
        return () if self.copy else ("array",)


@define(eq=False)
class ReadRequest(Request):
    """The operands of `enqueue_read`."""

    name = "read"
    buffer: Any
    out: Any
    where: Any  # an offset in elements

    def command(self, runner: DeviceRunner) -> Command:
        buffer, out = self.buffer, self.out
        whole = access_to(runner, buffer, "the source", writes=False)
        if out is None:
            skipped = _offset(buffer, self.where)
            out = new_array((buffer.size - skipped,) if skipped else buffer.shape, buffer)
        array = target_array(out, buffer)
        src = _part(buffer, whole, self.where, array.shape)
        return Read(runner, Region(bytes_of(array)), src, (array.nbytes, 1, 1), out, new=self.out is None)

    def borrowed(self) -> tuple[str, ...]:
        return ("out",)

    def varies(self) -> bool:
        return self.out is None or super().varies()


@define(eq=False)
class CopyRequest(Writing):
    """The operands of `enqueue_copy`."""

    name = "copy"
    source: Any

    def command(self, runner: DeviceRunner) -> Command:
        dst, src = self.buffer, self.source
        to = access_to(runner, dst, "the destination", writes=True)
        source = access_to(runner, src, "the source", writes=False)
        if dst.nbytes != src.nbytes:
            sizes = f"the source {src!r} has {src.nbytes} bytes and the destination {dst!r} {dst.nbytes}"
            raise invalid(f"{sizes}; slice one")
        return Copy(
            runner, Region(to.storage, to.start), Region(source.storage, source.start), (dst.nbytes, 1, 1)
        )


@define(eq=False)
class FillRequest(Writing):
    """The operands of `enqueue_fill`."""

    name = "fill"
    value: Any

    def command(self, runner: DeviceRunner) -> Command:
        buffer = self.buffer
        access = access_to(runner, buffer, "the destination", writes=True)
        pattern = as_values(self.value, buffer.dtype)
        repeats = pattern.ndim <= 1 and pattern.size and not buffer.size % pattern.size
        if not repeats and pattern.shape != buffer.shape[len(buffer.shape) - pattern.ndim :]:
            raise invalid(f"a pattern of shape {pattern.shape} does not repeat evenly over {buffer!r}")
        with np.errstate(over="ignore"):
            raw = pattern.astype(buffer.dtype).tobytes()
        return Fill(runner, access.storage, access.start, buffer.nbytes, raw)


@define(eq=False)
class MapRequest(Writing):
    """The operands of `Queue.map`."""

    name = "map"
    write: bool

    def command(self, runner: DeviceRunner) -> Command:
        return Map(
            runner.context.mappings, *lend(runner, self.buffer, "the buffer to map", writes=self.write)
        )


def invalid(problem: str) -> Error:
    return Error(ErrorCode.INVALID_VALUE, problem)


def access_to(runner: DeviceRunner, buffer: Any, role: str, *, writes: bool) -> Access:
    if not isinstance(buffer, Memory):
        raise Error(
            ErrorCode.INVALID_MEM_OBJECT, f"{role} must be a clq.Buffer or clq.Image, not {show(buffer)}"
        )
    return buffer._access(runner.context.heap, writes, role)


def lend(runner: DeviceRunner, buffer: Any, role: str, *, writes: bool) -> tuple[Access, NDArray[Any]]:
    """The host's copy as an array, for a command that runs the user's code."""
    access = access_to(runner, buffer, role, writes=writes)
    runner.context.heap.aliases.add(access.storage)  # The user may make a buffer over the array.
    array = buffer._on_host()
    array.flags.writeable &= writes
    return access, array


def source_array(source: Any, buffer: Memory, copy: bool) -> NDArray[Any]:
    return as_values(source, buffer.dtype) if copy else _borrowed(source, buffer, "with copy=False the array")


def target_array(out: Any, buffer: Memory) -> NDArray[Any]:
    array = _borrowed(out, buffer, "`out`")
    if not array.flags.writeable:
        raise invalid("`out` is a read-only array")
    return array


def stage(runner: DeviceRunner, array: NDArray[Any], buffer: Memory, copy: bool) -> HostMemory:
    """The bytes to write, in C order and of the buffer's dtype."""
    if not copy:
        return bytes_of(array)
    memory = runner.context.heap.allocate(array.size * buffer.dtype.itemsize)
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


def _part(buffer: Memory, whole: Access, offset: Any, shape: tuple[int, ...]) -> Region:
    """Where an array of `shape` starts, `offset` elements into the buffer."""
    first, count = _offset(buffer, offset), prod(shape)
    # Either side may be flat. Otherwise rows of another length would land askew, in silence.
    if min(len(shape), len(buffer.shape)) > 1 and shape[1:] != buffer.shape[1 - len(shape) :]:
        raise invalid(f"an array of shape {shape} does not match {buffer!r}; flatten it, or use a rectangle")
    if first + count > buffer.size:
        raise invalid(
            f"{count} elements at offset {first} are out of bounds for the {buffer.size} of {buffer!r}"
        )
    return Region(whole.storage, whole.start + first * buffer.dtype.itemsize)
