"""AQL packets, as the HSA Platform System Architecture Specification lays them out."""

import struct
from enum import IntEnum
from typing import Self

from attrs import frozen

from clq.compiler.abi import Size3

PACKET_BYTES = 64
_DISPATCH = struct.Struct("<HH3H2x3IIIQQ8xQ")
_BARRIER_BIT = 1 << 8
_SYSTEM_SCOPE = 2
_ACQUIRE_SHIFT, _RELEASE_SHIFT = 9, 11


class PacketType(IntEnum):
    VENDOR = 0
    INVALID = 1
    DISPATCH = 2
    BARRIER_AND = 3


# It starts once the packets before it are complete, and sees and publishes memory across the system.
ORDERED_DISPATCH = (
    PacketType.DISPATCH | _BARRIER_BIT | _SYSTEM_SCOPE << _ACQUIRE_SHIFT | _SYSTEM_SCOPE << _RELEASE_SHIFT
)


@frozen
class Dispatch:
    """An AQL kernel dispatch packet."""

    group_size: Size3
    grid_size: Size3  # in work-items
    scratch_bytes: int  # of a work-item
    local_bytes: int
    kernel_object: int  # the address of its descriptor
    arguments: int
    completion_signal: int = 0

    @property
    def groups(self) -> Size3:
        x, y, z = (-(-whole // part) for whole, part in zip(self.grid_size, self.group_size, strict=True))
        return x, y, z

    def pack(self) -> bytes:
        sizes = (*self.group_size, *self.grid_size, self.scratch_bytes, self.local_bytes)
        return _DISPATCH.pack(
            ORDERED_DISPATCH, 3, *sizes, self.kernel_object, self.arguments, self.completion_signal
        )

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        _, _, x, y, z, width, height, depth, *rest = _DISPATCH.unpack(data)
        return cls((x, y, z), (width, height, depth), *rest)
