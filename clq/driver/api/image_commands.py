"""Reading, writing, copying and filling images."""

import ctypes
from math import prod
from typing import Any

from clq.compiler.abi import Size3
from clq.driver.api.buffer_commands import check_memory, read_region
from clq.driver.api.buffers import check_range
from clq.driver.api.pointers import invalid, read_triple, require
from clq.driver.state import commands
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.image import Image
from clq.driver.state.memory import Buffer, Place
from clq.driver.state.queue import Queue
from clq.errors import Error, ErrorCode

_COLOUR_BYTES = 16


def clEnqueueReadImage(queue: Queue, image: Image, blocking: int, *rest: Any) -> Event | None:
    check_memory(queue, image, reads=True)
    inside, host, extent = _image_and_host(image, *rest[:-2])
    command = commands.copy(queue, host, inside, extent)
    return queue.enqueue(command, CommandType.READ_IMAGE, rest[-2], rest[-1], blocking)


def clEnqueueWriteImage(queue: Queue, image: Image, blocking: int, *rest: Any) -> Event | None:
    check_memory(queue, image, writes=True)
    inside, host, extent = _image_and_host(image, *rest[:-2])
    command = commands.copy(queue, inside, host, extent)
    return queue.enqueue(command, CommandType.WRITE_IMAGE, rest[-2], rest[-1], blocking)


def _image_and_host(
    image: Image, origin: int, region: int, row_pitch: int, slice_pitch: int, pointer: int
) -> tuple[Place, Place, Size3]:
    inside, extent = locate(image, origin, region)
    row_pitch = row_pitch or extent[0]
    if row_pitch < extent[0]:
        raise invalid(f"the row pitch is {row_pitch}, and a row of the region has {extent[0]} bytes")
    if slice_pitch and not image.kind.has_slices:
        raise invalid(f"the slice pitch of an image{image.kind.name}_t must be 0")
    least = row_pitch * (extent[1] if image.kind.axes > 1 else 1)
    if 0 < slice_pitch < least:
        raise invalid(f"the slice pitch is {slice_pitch}, and a slice of the region has {least} bytes")
    host = image.shape._replace(row_pitch=row_pitch, slice_pitch=slice_pitch or least)
    return inside, Place(None, require(pointer, "ptr"), *host.strides), extent


def clEnqueueCopyImage(
    queue: Queue,
    src: Image,
    dst: Image,
    src_origin: int,
    dst_origin: int,
    region: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    check_memory(queue, src)
    check_memory(queue, dst)
    if src.shape.format != dst.shape.format:
        problem = f"the source has {src.shape.format}, and the destination {dst.shape.format}"
        raise Error(ErrorCode.IMAGE_FORMAT_MISMATCH, problem)
    source, extent = locate(src, src_origin, region)
    to, _ = locate(dst, dst_origin, region)
    return queue.enqueue(commands.copy(queue, to, source, extent), CommandType.COPY_IMAGE, waits, wanted)


def clEnqueueCopyImageToBuffer(
    queue: Queue,
    image: Image,
    buffer: Buffer,
    origin: int,
    region: int,
    offset: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    pixels, packed, extent = _image_and_buffer(queue, image, buffer, origin, region, offset)
    return queue.enqueue(
        commands.copy(queue, packed, pixels, extent), CommandType.COPY_IMAGE_TO_BUFFER, waits, wanted
    )


def clEnqueueCopyBufferToImage(
    queue: Queue,
    buffer: Buffer,
    image: Image,
    offset: int,
    origin: int,
    region: int,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    pixels, packed, extent = _image_and_buffer(queue, image, buffer, origin, region, offset)
    return queue.enqueue(
        commands.copy(queue, pixels, packed, extent), CommandType.COPY_BUFFER_TO_IMAGE, waits, wanted
    )


def _image_and_buffer(
    queue: Queue, image: Image, buffer: Buffer, origin: int, region: int, offset: int
) -> tuple[Place, Place, Size3]:
    check_memory(queue, image)
    check_memory(queue, buffer)
    if image.parent is buffer and image.kind.axes == 1:
        raise Error(ErrorCode.INVALID_MEM_OBJECT, "the image was made over this buffer")
    pixels, extent = locate(image, origin, region)
    check_range(buffer, offset, prod(extent), "the place of the pixels")
    return pixels, Place(buffer, offset, extent[0], extent[0] * extent[1]), extent


def clEnqueueFillImage(
    queue: Queue, image: Image, colour: int, origin: int, region: int, waits: Waits, wanted: bool
) -> Event | None:
    check_memory(queue, image)
    pixel = image.shape.format.pixel(ctypes.string_at(require(colour, "fill_color"), _COLOUR_BYTES))
    command = commands.fill(queue, *locate(image, origin, region), pixel)
    return queue.enqueue(command, CommandType.FILL_IMAGE, waits, wanted)


def locate(image: Image, origin: int, region: int) -> tuple[Place, Size3]:
    """Where a region of pixels starts, and its extent with the rows in bytes."""
    start, sizes, extent = read_triple(origin, "origin"), read_region(region), image.shape.extent
    if any(at + size > end for at, size, end in zip(start, sizes, extent, strict=True)):
        raise invalid(f"the region {sizes} at {start} is not inside the image{image.kind.name}_t of {extent}")
    return image.place(start), image.shape.in_bytes(sizes)
