"""Mapping and unmapping."""

from clq.compiler.abi import Size3
from clq.devices import unset
from clq.driver.api.buffer_commands import check_memory
from clq.driver.api.buffers import check_range
from clq.driver.api.image_commands import locate
from clq.driver.api.pointers import invalid, require, write_words
from clq.driver.state import commands
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.image import Image
from clq.driver.state.memory import Buffer, Mapping, Memory, Place
from clq.driver.state.queue import Queue
from clq.events.command import Command

_READ, _WRITE, _WRITE_INVALIDATE = 1, 2, 4


def clEnqueueMapBuffer(
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    flags: int,
    offset: int,
    size: int,
    waits: Waits,
    wanted: bool,
) -> tuple[int, Event | None]:
    _check_access(queue, buffer, flags)
    if not size:
        raise invalid("size is 0")
    check_range(buffer, offset, size, "the part to map")
    return map_place(
        queue, Place(buffer, offset), (size, 1, 1), flags, CommandType.MAP_BUFFER, waits, wanted, blocking
    )


def clEnqueueMapImage(
    queue: Queue,
    image: Image,
    blocking: int,
    flags: int,
    origin: int,
    region: int,
    row_pitch: int,
    slice_pitch: int,
    waits: Waits,
    wanted: bool,
) -> tuple[int, Event | None]:
    _check_access(queue, image, flags)
    place, extent = locate(image, origin, region)
    if image.kind.has_slices:
        require(slice_pitch, "image_slice_pitch")
    write_words(require(row_pitch, "image_row_pitch"), [image.shape.row_pitch])
    write_words(slice_pitch, [image.shape.slice_pitch * image.kind.has_slices])
    return map_place(queue, place, extent, flags, CommandType.MAP_IMAGE, waits, wanted, blocking)


def check_map_flags(flags: int) -> None:
    if flags > _WRITE_INVALIDATE:
        raise invalid(
            f"map_flags is {flags:#x}: CL_MAP_READ and CL_MAP_WRITE, or CL_MAP_WRITE_INVALIDATE_REGION"
        )


def _check_access(queue: Queue, memory: Memory, flags: int) -> None:
    check_map_flags(flags)
    check_memory(queue, memory, reads=bool(flags & _READ), writes=bool(flags & ~_READ))


def map_place(
    queue: Queue,
    place: Place,
    extent: Size3,
    flags: int,
    type: int,
    waits: Waits,
    wanted: bool,
    blocking: int,
) -> tuple[int, Event | None]:
    assert place.memory is not None
    host = place.on_host()
    event = queue.enqueue(commands.mirror(queue, "map", host, place, extent), type, waits, wanted, blocking)
    place.memory.mappings.append(Mapping(host, extent, writes=flags != _READ))
    if flags != _READ:  # Some hosts never unmap.
        _note_written(place.memory, host, extent)
    return host.offset, event


def _note_written(memory: Memory, host: Place, extent: Size3) -> None:
    start = host.offset - memory.storage.host.address
    unset.note_written(memory.storage.host, start, start + host.span(extent))


def clEnqueueUnmapMemObject(
    queue: Queue, memory: Memory, pointer: int, waits: Waits, wanted: bool
) -> Event | None:
    check_memory(queue, memory)
    return unmap(queue, memory, pointer, CommandType.UNMAP_MEM_OBJECT, waits, wanted)


def unmap(queue: Queue, memory: Memory, pointer: int, type: int, waits: Waits, wanted: bool) -> Event | None:
    mappings = [each for each in memory.mappings if each.host.offset == pointer]
    if not mappings:
        raise invalid(f"mapped_ptr is not one that mapping this {memory.noun} gave, or is unmapped already")
    host, extent, writes = mappings[-1]
    inside = host._replace(memory=memory, offset=pointer - memory.address)
    command = commands.mirror(queue, "unmap", inside, host, extent) if writes else Command("unmap")
    event = queue.enqueue(command, type, waits, wanted)
    if writes:
        _note_written(memory, host, extent)
    memory.mappings.remove(mappings[-1])
    return event
