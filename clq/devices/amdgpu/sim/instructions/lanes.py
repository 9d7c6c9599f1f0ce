"""Moves: between registers, between lanes, and through a register number that M0 offsets."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.instructions.control import nothing
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Row
from clq.devices.amdgpu.sim.waves import LANES, Waves

_LOWER_LANES = ((1 << np.arange(LANES)) - 1).astype(np.uint32)


def _read_lane(value: Array, lane: Array) -> Array:
    return np.take_along_axis(value, lane & LANES - 1, axis=1)


def _read_first_lane(value: Array, mask: Array) -> Array:
    return _read_lane(value, np.maximum(bits.trailing_zeros(mask), 0))


def _write_lane(waves: Waves, register: int, value: Array, lane: Array) -> None:
    waves.vgprs[register][waves.numbers[:, None], lane & LANES - 1] = value


def _vector_register(waves: Waves, number: int) -> Array:
    # LLVM lets an index that the source never checked run wild, and the chip then reads the first.
    return waves.vgprs[number if number < len(waves.vgprs) else 0]


def _read_relative(waves: Waves, first: int, offsets: Array) -> Array:
    value = np.zeros(waves.shape, np.uint32)
    for offset in np.unique(offsets).tolist():
        np.copyto(value, _vector_register(waves, first + offset)[waves.rows], where=offsets == offset)
    return value


def _write_relative(waves: Waves, first: int, value: Array, offsets: Array) -> None:
    for offset in np.unique(offsets).tolist():
        if first + offset < len(waves.vgprs):
            register = waves.vgprs[first + offset]
            waves.write_lanes(register, np.where(offsets == offset, value, register[waves.rows]))


def _swap(a: Array, b: Array) -> tuple[Array, Array]:
    return a.copy(), b.copy()


def _permute(waves: Waves, address: Array, offset: Array, value: Array) -> Array:
    return _read_lane(value if waves.active is None else value * waves.active, address + offset >> 2)


def _select(a: Array, b: Array, mask: Array) -> Array:
    chosen = np.count_nonzero(mask)
    return a if chosen == 0 else b if chosen == mask.size else np.where(mask, b, a)


VECTOR: list[Row] = [
    (257, "cndmask_b32", "u32 u32 mask -> u32", _select),
    (384, "nop", "->", nothing),
    (385, "mov_b32", "u32 -> u32", bits.identity),
    (386, "readfirstlane_b32", "u32 exec:u32 -> scalar:u32", _read_first_lane),
    (412, "mov_b16", "u16 -> u16", bits.identity),
    (450, "movreld_b32", "waves target:u32 u32 m0 ->", _write_relative),
    (451, "movrels_b32", "waves register:u32 m0 -> u32", _read_relative),
    (485, "swap_b32", "u32 dst:u32 -> u32 src:u32", _swap),
    (486, "swap_b16", "u16 dst:u16 -> u16 src:u16", _swap),
    (605, "cndmask_b16", "u16 u16 mask -> u16", _select),
    (799, "mbcnt_lo_u32_b32", "u32 u32 -> u32", lambda mask, n: np.bitwise_count(mask & _LOWER_LANES) + n),
    (800, "mbcnt_hi_u32_b32", "u32 u32 -> u32", lambda mask, n: n),
    (864, "readlane_b32", "u32 u32 -> scalar:u32", _read_lane),
    (865, "writelane_b32", "waves target:u32 u32 u32 ->", _write_lane),
]

DS: list[Row] = [(179, "bpermute_b32", "waves u32 u32 u32 -> u32", _permute)]
