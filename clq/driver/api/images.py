"""Images: their formats, descriptions and queries."""

import ctypes
import struct
from math import prod
from typing import NamedTuple

from clq.compiler.abi import Size3
from clq.driver.api.buffers import READ_WRITE, check_flags, check_host_pointer, inherit_flags
from clq.driver.api.pointers import invalid, read_properties, write_uint
from clq.driver.api.queries import Queries, always, handle, uint, word
from clq.driver.binding import binding
from clq.driver.entries import Type
from clq.driver.state import formats
from clq.driver.state.context import Context
from clq.driver.state.formats import Format
from clq.driver.state.image import IMAGE_1D_BUFFER, IMAGE_2D, IMAGE_3D, KINDS, Image, Kind, Shape
from clq.driver.state.memory import Buffer, Memory
from clq.errors import Error, ErrorCode
from clq.memory.image import MAX_PIXELS

_FORMAT = struct.Struct("=II")
_DESCRIPTION = struct.Struct("=I4x6QIIQ")
_KERNEL_READ_AND_WRITE = 1 << 12


class _Description(NamedTuple):
    """A cl_image_desc."""

    object_type: int
    width: int
    height: int
    depth: int
    layers: int = 0
    row_pitch: int = 0
    slice_pitch: int = 0
    mip_levels: int = 0
    samples: int = 0
    memory: int = 0


def clCreateImage(context: Context, flags: int, format: int, description: int, pointer: int) -> Image:
    return clCreateImageWithProperties(context, 0, flags, format, description, pointer)


def clCreateImageWithProperties(
    context: Context, properties: int, flags: int, format: int, description: int, pointer: int
) -> Image:
    _, given = read_properties(properties, (), ErrorCode.INVALID_PROPERTY)
    check_flags(flags)
    pixel = _read_format(format)
    if not description:
        raise _bad_description("image_desc is NULL")
    described = _Description(*_DESCRIPTION.unpack(ctypes.string_at(description, _DESCRIPTION.size)))
    return _create(context, flags, pixel, described, pointer, given)


def clCreateImage2D(
    context: Context, flags: int, format: int, width: int, height: int, row_pitch: int, pointer: int
) -> Image:
    described = _Description(IMAGE_2D.object_type, width, height, 1, row_pitch=row_pitch)
    return _create_as_of_old(context, flags, format, described, pointer)


def clCreateImage3D(
    context: Context,
    flags: int,
    format: int,
    width: int,
    height: int,
    depth: int,
    row_pitch: int,
    slice_pitch: int,
    pointer: int,
) -> Image:
    if depth == 1:
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, "clCreateImage3D needs a depth above 1")
    described = _Description(IMAGE_3D.object_type, width, height, depth, 0, row_pitch, slice_pitch)
    return _create_as_of_old(context, flags, format, described, pointer)


def _create_as_of_old(
    context: Context, flags: int, format: int, described: _Description, pointer: int
) -> Image:
    """These calls have no description, and so no code for a wrong one."""
    check_flags(flags)
    return _create(context, flags, _read_format(format), described, pointer, [], ErrorCode.INVALID_IMAGE_SIZE)


def _create(
    context: Context,
    flags: int,
    format: Format,
    described: _Description,
    pointer: int,
    properties: list[int],
    code: ErrorCode = ErrorCode.INVALID_IMAGE_DESCRIPTOR,
) -> Image:
    kind = KINDS.get(described.object_type)
    if kind is None:
        raise _bad_description(f"image_type is {described.object_type:#x}, which is no kind of image")
    if described.mip_levels or described.samples:
        raise _bad_description("num_mip_levels and num_samples must be 0")
    extent = _extent(kind, described, code)
    parent = _parent(context, kind, described.memory)
    if parent:
        flags = inherit_flags(flags, parent)
    check_host_pointer(0 if parent else flags, pointer)
    if not (pointer or parent) and (described.row_pitch or described.slice_pitch):
        raise Error(code, "the pitches must be 0 without a host_ptr")
    if format not in formats.SUPPORTED:
        raise Error(ErrorCode.IMAGE_FORMAT_NOT_SUPPORTED, f"clq has no images of {format}; {formats.ADVICE}")
    shape = _shape(kind, format, extent, described, code)
    if parent is None:
        if shape.tight().size > context.device.max_allocation:
            problem = f"it has {shape.tight().size} bytes, and the most is {context.device.max_allocation}"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, problem)
        return Image.new(context, flags or READ_WRITE, shape, pointer, properties)
    if isinstance(parent, Image):
        shape = _shape_of_view(shape, parent, described)
    if shape.size > parent.size:
        problem = f"the image has {shape.size} bytes, and its buffer has {parent.size}"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, problem)
    return Image.over(parent, flags, shape, properties)


def _read_format(pointer: int) -> Format:
    if not pointer:
        raise Error(ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR, "image_format is NULL")
    format = Format(*_FORMAT.unpack(ctypes.string_at(pointer, _FORMAT.size)))
    if not format.is_valid:
        raise Error(ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR, f"OpenCL has no format of {format}")
    return format


def _extent(kind: Kind, described: _Description, code: ErrorCode) -> Size3:
    sizes = [described.width, described.height, described.depth][: kind.axes] + [
        described.layers
    ] * kind.is_array
    if 0 in sizes:
        raise Error(code, f"an image{kind.name}_t has no size of 0, and got {tuple(sizes)}")
    x, y, z = (*sizes, 1, 1)[:3]
    if any(size > most for size, most in zip(sizes, kind.limits, strict=True)) or prod(sizes) > MAX_PIXELS:
        limits = f"at most {kind.limits}, and {MAX_PIXELS} pixels in all"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, f"an image{kind.name}_t is {limits}; not {tuple(sizes)}")
    return x, y, z


def _parent(context: Context, kind: Kind, address: int) -> Memory | None:
    if not address and kind is not IMAGE_1D_BUFFER:
        return None
    parent: Memory | None = binding.library.clq_find_object(address, Type.MEMORY)
    if parent is None or parent.context is not context:
        raise _bad_description("mem_object is not a buffer of this context")
    suits = (IMAGE_2D, IMAGE_1D_BUFFER) if isinstance(parent, Buffer) else (IMAGE_2D,)
    if kind not in suits:
        raise _bad_description(f"an image{kind.name}_t cannot be made over another {parent.noun}'s memory")
    return parent


def _shape(kind: Kind, format: Format, extent: Size3, described: _Description, code: ErrorCode) -> Shape:
    least = extent[0] * format.pixel_bytes
    row_pitch = described.row_pitch or least
    if row_pitch < least or row_pitch % format.pixel_bytes:
        rule = f"at least {least}, and a multiple of a pixel's {format.pixel_bytes} bytes"
        raise Error(code, f"the row pitch must be {rule}; not {row_pitch}")
    least = row_pitch * (extent[1] if kind.axes > 1 else 1)
    slice_pitch = (described.slice_pitch if kind.has_slices else 0) or least
    if slice_pitch < least or slice_pitch % row_pitch:
        rule = f"at least {least}, and a multiple of the row pitch {row_pitch}"
        raise Error(code, f"the slice pitch must be {rule}; not {slice_pitch}")
    shape = Shape(kind, format, extent, row_pitch, slice_pitch)
    if shape.size // format.pixel_bytes > MAX_PIXELS:
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, f"with its pitches it spans more than {MAX_PIXELS} pixels")
    return shape


def _shape_of_view(shape: Shape, parent: Image, described: _Description) -> Shape:
    """The orders that may stand for each other are of sRGB and depth images, so here none may differ."""
    other = parent.shape
    if (shape.kind, shape.extent) != (other.kind, other.extent) or described.row_pitch not in (
        0,
        other.row_pitch,
    ):
        raise _bad_description("an image over another must have that one's description")
    if shape.format != other.format:
        raise Error(
            ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR, f"an image over one of {other.format} has that format"
        )
    return other


def _bad_description(problem: str) -> Error:
    return Error(ErrorCode.INVALID_IMAGE_DESCRIPTOR, problem)


def clGetSupportedImageFormats(
    context: Context, flags: int, object_type: int, room: int, listed: int, count: int
) -> None:
    check_flags(flags, also=_KERNEL_READ_AND_WRITE)
    if object_type not in KINDS:
        raise invalid(f"image_type is {object_type:#x}, which is no kind of image")
    if listed:
        if not room:
            raise invalid("image_formats is given, and num_entries is 0")
        data = b"".join(_FORMAT.pack(*each) for each in formats.SUPPORTED[:room])
        ctypes.memmove(listed, data, len(data))
    write_uint(count, len(formats.SUPPORTED))


clGetImageInfo = Queries[Image](
    {
        0x1110: lambda image: _FORMAT.pack(*image.shape.format),
        0x1111: lambda image: word(image.shape.format.pixel_bytes),
        0x1112: lambda image: word(image.shape.row_pitch),
        0x1113: lambda image: word(image.shape.slice_pitch * image.kind.has_slices),
        0x1114: lambda image: word(image.shape.extent[0]),
        0x1115: lambda image: word(image.shape.extent[1] * (image.kind.axes > 1)),  # HEIGHT
        0x1116: lambda image: word(image.shape.extent[2] * (image.kind.axes > 2)),  # DEPTH
        0x1117: lambda image: word(image.shape.slices * image.kind.is_array),  # ARRAY_SIZE
        0x1118: lambda image: handle(image.parent if isinstance(image.parent, Buffer) else None),
        0x1119: always(uint(0)),  # NUM_MIP_LEVELS
        0x111A: always(uint(0)),  # NUM_SAMPLES
    }
).answer
