"""The launch block: the bytes through which generated code gets its geometry and arguments.

It is a HEADER and then one slot per parameter, each padded to 8 bytes.
"""

import struct
from itertools import accumulate

from attrs import field, frozen

from clq.compiler.signature import Kind, Parameter, Signature

Size3 = tuple[int, int, int]

# Global size, local size, global offset, dimensions, the printf buffer's address and size, and the
# address of the program's variables. Unused dimensions have size 1 and offset 0.
HEADER = struct.Struct("<3Q3Q3QQQQQ")
GLOBAL_SIZE, LOCAL_SIZE, GLOBAL_OFFSET, WORK_DIM, PRINTF_BUFFER, VARIABLES = 0, 24, 48, 72, 80, 96

# Address, size, and the size that may be written: 0 for a read-only buffer. All are 0 for None.
POINTER = struct.Struct("<QQQ8x")
# A POINTER, whose last word is how many bytes of a parent lie before it. On the CPU, a read there is reported
# like any that is outside, but gives those bytes: OpenCL has no other way to pass a pointer with an offset.
SUB_BUFFER, BYTES_BEFORE = struct.Struct("<QQQQ"), 24
# Offset among the launch's __local arguments (a multiple of LOCAL_ALIGNMENT), and size.
LOCAL = struct.Struct("<QQ")
LOCAL_ALIGNMENT = 128
# A POINTER to the pixels, then the fields that `__clq_image_field` numbers from 0: width, height, depth or
# array size, channels, CLK_ channel data type, CLK_ channel order, and the row and slice pitches in pixels.
IMAGE_FIELDS = struct.Struct("<8i")
IMAGE = struct.Struct(POINTER.format + IMAGE_FIELDS.format[1:])
# The CLK_ bits, as in a sampler that the source declares.
SAMPLER = struct.Struct("<I4x")

POINTER_OFFSET_BITS = 48


def split_pointer(packed: int) -> tuple[int, int]:
    """The object's number and the signed offset, of a pointer as memory holds it."""
    number = (packed + (1 << POINTER_OFFSET_BITS - 1)) >> POINTER_OFFSET_BITS
    return number, packed - (number << POINTER_OFFSET_BITS)


def slot_size(parameter: Parameter) -> int:
    if parameter.kind is Kind.VALUE:
        assert parameter.type is not None
        return -(-parameter.type.size // 8) * 8
    return {Kind.LOCAL: LOCAL, Kind.IMAGE: IMAGE, Kind.SAMPLER: SAMPLER}.get(parameter.kind, POINTER).size


def slot_offsets(signature: Signature) -> list[int]:
    """Where each parameter's slot starts; the last entry is the block's size."""
    return list(accumulate(map(slot_size, signature.parameters), initial=HEADER.size))


@frozen
class Facts:
    """What holds for every launch that a specialized variant of a kernel may serve."""

    # (offset, value) of 8-byte words of the launch block. Never an address.
    words: tuple[tuple[int, int], ...] = ()
    # No buffer that the kernel writes overlaps another of its buffers.
    disjoint: bool = False
    # The launch passes the variant's precondition, if it has one. That is made to suit the `example`'s words.
    admitted: bool = False
    example: tuple[tuple[int, int], ...] = field(default=(), eq=False)
