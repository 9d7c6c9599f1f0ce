"""Pointers that outlast a launch: their bits, and the table through which a kernel follows them.

| top 16 bits | a pointer into | the rest |
| 0, 1 | shared virtual memory | with them, the host's address |
| 2 to 0x3FFF | an object of the launch | the offset |
| 0x4000 to 0x7FFF | a variable or constant | the program's tag, or 0 in an initial value, and the offset |
| from 0x8001 | a buffer | with them, the buffer's *name* plus the offset |

A name is no address: it is the same on every device, and is not used again when its buffer has gone.
"""

import struct
from typing import NamedTuple

from attrs import frozen

from clq.compiler import abi
from clq.compiler.signature import Signature

FIRST_NUMBER, FIRST_PROGRAM_NUMBER, END_NUMBER = 2, 0x4000, 0x8000
TAG_SHIFT, TAGS = 34, range(1, 1 << 12)
NAME_STEP = 1 << 40
NAMES = range(0x8001 << 48, 0xFFFE << 48, NAME_STEP)
REACH = NAME_STEP // 4  # a larger offset is clamped, and a larger buffer gets no name


class Row(NamedTuple):
    """One buffer in the table. The rows are sorted, and the first is all zeros."""

    low: int  # the least pointer that belongs to it
    span: int  # how many do
    name: int  # the pointer to its start
    label: int  # one of NAMES, which stands for it in a report
    address: int
    size: int
    writable_size: int


ROW = struct.Struct("<7Q8x")


class Trailer(NamedTuple):
    """The offsets of what follows the launch block of a kernel whose pointers escape."""

    table: int  # an abi.POINTER
    memory: int  # an abi.POINTER of zeros, from which an offset is an address
    tag: int  # the program's, shifted
    names: int  # a word for each parameter
    end: int


def trailer(signature: Signature) -> Trailer:
    table = abi.slot_offsets(signature)[-1]
    tag = table + 2 * abi.POINTER.size
    return Trailer(table, table + abi.POINTER.size, tag, tag + 8, tag + 8 + 8 * len(signature.parameters))


@frozen
class PointerUse:
    """What a kernel whose pointers escape needs of a launch."""

    named: frozenset[int] = frozenset()  # the parameters whose buffers need names
    looks_up: bool = False  # it reads the table
    follows: bool = False  # it may touch any buffer there
    writes: bool = False  # and write it


def block_bytes(signature: Signature, use: PointerUse | None) -> int:
    return trailer(signature).end if use else abi.slot_offsets(signature)[-1]
