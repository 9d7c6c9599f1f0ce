"""The kernel descriptor, from which a GPU sets up each wave. LLVM's AMDGPUUsage gives its layout."""

import struct
from enum import Enum
from typing import ClassVar, Self

from attrs import frozen

_LAYOUT = struct.Struct("<III4xq24xIIH6x")
_WAVE32 = 1 << 10


class UserRegister(Enum):
    """What a kernel may ask to find in its first scalar registers, in this order."""

    SCRATCH_BUFFER = 0
    DISPATCH_POINTER = 1
    QUEUE_POINTER = 2
    ARGUMENTS = 3
    DISPATCH_ID = 4
    FLAT_SCRATCH = 5
    SCRATCH_SIZE = 6

    @property
    def words(self) -> int:
        return {UserRegister.SCRATCH_BUFFER: 4, UserRegister.SCRATCH_SIZE: 1}.get(self, 2)


@frozen
class Descriptor:
    SIZE: ClassVar[int] = _LAYOUT.size

    local_bytes: int
    scratch_bytes: int
    argument_bytes: int
    entry_offset: int  # from the descriptor
    wave_size: int
    vgpr_blocks: int
    float_subnormals: bool  # whether 32-bit arithmetic keeps them
    user_registers: tuple[UserRegister, ...]
    user_sgprs: int
    group_ids: tuple[bool, ...]  # for each axis, whether its id follows the user registers
    item_ids: int  # how many axes' work-item ids are wanted

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        local, scratch, arguments, entry, first, second, properties = _LAYOUT.unpack_from(data)
        return cls(
            local,
            scratch,
            arguments,
            entry,
            wave_size=32 if properties & _WAVE32 else 64,
            vgpr_blocks=(first & 63) + 1,
            float_subnormals=first >> 16 & 3 != 0,
            user_registers=tuple(register for register in UserRegister if properties >> register.value & 1),
            user_sgprs=second >> 1 & 31,
            group_ids=tuple(bool(second >> bit & 1) for bit in (7, 8, 9)),
            item_ids=(second >> 11 & 3) + 1,
        )

    @property
    def vgprs(self) -> int:
        """How many vector registers a wave gets on gfx10 and later."""
        return self.vgpr_blocks * (8 if self.wave_size == 32 else 4)
