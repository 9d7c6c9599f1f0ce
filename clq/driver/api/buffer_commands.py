"""Reading, writing, copying, filling and migrating buffers."""

import ctypes
from typing import Any

from clq.compiler.abi import Size3
from clq.driver.api.buffers import check_range
from clq.driver.api.pointers import invalid, read_list, read_triple, require
from clq.driver.state import commands
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.memory import Buffer, Memory, MemoryFlags, Place
from clq.driver.state.queue import Queue
from clq.errors import Error, ErrorCode
from clq.events.command import Command

_PATTERN_SIZES = [1 << n for n in range(8)]
_NOT_READABLE = int(MemoryFlags.HOST_WRITE_ONLY | MemoryFlags.HOST_NO_ACCESS)
_NOT_WRITABLE = int(MemoryFlags.HOST_READ_ONLY | MemoryFlags.HOST_NO_ACCESS)
_MIGRATION_FLAGS = 0b11


def clEnqueueReadBuffer(
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    offset: int,
    size: int,
    pointer: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    check_memory(queue, buffer, reads=True)
    check_range(buffer, offset, size, "the part to read")
    command = commands.copy(queue, Place(None, require(pointer, "ptr")), Place(buffer, offset), (size, 1, 1))
    return queue.enqueue(command, CommandType.READ_BUFFER, waits, wanted, blocking)


def clEnqueueWriteBuffer(
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    offset: int,
    size: int,
    pointer: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    check_memory(queue, buffer, writes=True)
    check_range(buffer, offset, size, "the part to write")
    command = commands.copy(queue, Place(buffer, offset), Place(None, require(pointer, "ptr")), (size, 1, 1))
    return queue.enqueue(command, CommandType.WRITE_BUFFER, waits, wanted, blocking)


def clEnqueueCopyBuffer(
    queue: Queue,
    src: Buffer,
    dst: Buffer,
    src_offset: int,
    dst_offset: int,
    size: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    for buffer, offset, what in ((src, src_offset, "the source"), (dst, dst_offset, "the destination")):
        check_memory(queue, buffer)
        check_range(buffer, offset, size, what)
    command = commands.copy(queue, Place(dst, dst_offset), Place(src, src_offset), (size, 1, 1))
    return queue.enqueue(command, CommandType.COPY_BUFFER, waits, wanted)


def clEnqueueReadBufferRect(queue: Queue, buffer: Buffer, blocking: int, *rest: Any) -> Event | None:
    check_memory(queue, buffer, reads=True)
    inside, host, region = _buffer_and_host(buffer, *rest[:-2])
    command = commands.copy(queue, host, inside, region)
    return queue.enqueue(command, CommandType.READ_BUFFER_RECT, rest[-2], rest[-1], blocking)


def clEnqueueWriteBufferRect(queue: Queue, buffer: Buffer, blocking: int, *rest: Any) -> Event | None:
    check_memory(queue, buffer, writes=True)
    inside, host, region = _buffer_and_host(buffer, *rest[:-2])
    command = commands.copy(queue, inside, host, region)
    return queue.enqueue(command, CommandType.WRITE_BUFFER_RECT, rest[-2], rest[-1], blocking)


def _buffer_and_host(
    buffer: Buffer,
    buffer_origin: int,
    host_origin: int,
    extent: int,
    buffer_row_pitch: int,
    buffer_slice_pitch: int,
    host_row_pitch: int,
    host_slice_pitch: int,
    pointer: int,
) -> tuple[Place, Place, Size3]:
    region = read_region(extent)
    inside = _rectangle(buffer, "buffer", buffer_origin, region, buffer_row_pitch, buffer_slice_pitch)
    host = _rectangle(None, "host", host_origin, region, host_row_pitch, host_slice_pitch)
    return inside, host._replace(offset=require(pointer, "ptr") + host.offset), region


def clEnqueueCopyBufferRect(
    queue: Queue,
    src: Buffer,
    dst: Buffer,
    src_origin: int,
    dst_origin: int,
    extent: int,
    src_row_pitch: int,
    src_slice_pitch: int,
    dst_row_pitch: int,
    dst_slice_pitch: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    check_memory(queue, src)
    check_memory(queue, dst)
    region = read_region(extent)
    source = _rectangle(src, "src", src_origin, region, src_row_pitch, src_slice_pitch)
    to = _rectangle(dst, "dst", dst_origin, region, dst_row_pitch, dst_slice_pitch)
    if src is dst and source.row_pitch != to.row_pitch and source.slice_pitch != to.slice_pitch:
        raise invalid("within one buffer, the source and the destination must have the same pitches")
    return queue.enqueue(
        commands.copy(queue, to, source, region), CommandType.COPY_BUFFER_RECT, waits, wanted
    )


def _rectangle(
    buffer: Buffer | None, side: str, origin: int, region: Size3, row_pitch: int, slice_pitch: int
) -> Place:
    x, y, z = read_triple(origin, f"{side}_origin")
    row_pitch = row_pitch or region[0]
    slice_pitch = slice_pitch or region[1] * row_pitch
    if row_pitch < region[0]:
        raise invalid(f"{side}_row_pitch is {row_pitch}, and a row of the region has {region[0]} bytes")
    if slice_pitch < region[1] * row_pitch:
        raise invalid(f"{side}_slice_pitch is {slice_pitch}, and a slice has {region[1]} rows of {row_pitch}")
    place = Place(buffer, x + y * row_pitch + z * slice_pitch, row_pitch, slice_pitch)
    if buffer:
        check_range(buffer, place.offset, place.span(region), f"the region at {side}_origin {x, y, z}")
    return place


def clEnqueueFillBuffer(
    queue: Queue,
    buffer: Buffer,
    pattern: int,
    pattern_size: int,
    offset: int,
    size: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    check_memory(queue, buffer)
    check_range(buffer, offset, size, "the part to fill")
    data = read_pattern(pattern, pattern_size, offset, size, "offset")
    command = commands.fill(queue, Place(buffer, offset), (size, 1, 1), data)
    return queue.enqueue(command, CommandType.FILL_BUFFER, waits, wanted)


def read_pattern(pattern: int, pattern_size: int, start: int, size: int, start_name: str) -> bytes:
    if pattern_size not in _PATTERN_SIZES:
        raise invalid(f"pattern_size is a power of two up to {_PATTERN_SIZES[-1]}, not {pattern_size}")
    if start % pattern_size or size % pattern_size:
        raise invalid(
            f"{start_name} {start} and size {size} must be multiples of pattern_size {pattern_size}"
        )
    return ctypes.string_at(require(pattern, "pattern"), pattern_size)


def clEnqueueMigrateMemObjects(
    queue: Queue, count: int, handles: int, flags: int, waits: Waits, wanted: bool
) -> Event | None:
    """Memory moves by itself to where a command needs it, so this only orders."""
    if not count:
        raise invalid("num_mem_objects is 0")
    for address in read_list(handles, count, "mem_objects"):
        check_memory(queue, Memory.at(address))
    check_migration_flags(flags)
    return queue.enqueue(Command("migrate"), CommandType.MIGRATE_MEM_OBJECTS, waits, wanted)


def check_migration_flags(flags: int) -> None:
    if flags & ~_MIGRATION_FLAGS:
        raise invalid(f"the flags have bits that mean nothing here: {flags & ~_MIGRATION_FLAGS:#x}")


def check_memory(queue: Queue, memory: Memory, *, reads: bool = False, writes: bool = False) -> None:
    """`reads` and `writes` say what the host does with it."""
    if memory.context is not queue.context:
        raise Error(
            ErrorCode.INVALID_CONTEXT, f"the {memory.noun} and the queue belong to different contexts"
        )
    if forbids := memory.flags & (_NOT_READABLE * reads | _NOT_WRITABLE * writes):
        problem = f"the {memory.noun} was made with CL_MEM_{MemoryFlags(forbids).name}"
        raise Error(ErrorCode.INVALID_OPERATION, problem)


def read_region(pointer: int) -> Size3:
    region = read_triple(pointer, "region")
    if 0 in region:
        raise invalid(f"the region is {region}; an axis that is not used has the size 1")
    return region
