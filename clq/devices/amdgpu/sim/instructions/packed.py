"""Operations on both halves of a register, on mixed precisions, and dot products of a register's parts."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.fma import fma
from clq.devices.amdgpu.sim.instructions.vector_float import maximum, minimum
from clq.devices.amdgpu.sim.instructions.vector_integer import (
    multiply_add,
    shift_left_reversed,
    shift_right_reversed,
)
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row

# Each row describes one half.
PACKED: list[Row] = [
    (0, "mad_i16", "i16 i16 i16 -> i16", multiply_add),
    (1, "mul_lo_u16", "u16 u16 -> u16", np.multiply),
    (2, "add_i16", "i16 i16 -> i16", np.add),
    (3, "sub_i16", "i16 i16 -> i16", np.subtract),
    (4, "lshlrev_b16", "u16 u16 -> u16", shift_left_reversed),
    (5, "lshrrev_b16", "u16 u16 -> u16", shift_right_reversed),
    (6, "ashrrev_i16", "i16 i16 -> i16", shift_right_reversed),
    (7, "max_i16", "i16 i16 -> i16", np.maximum),
    (8, "min_i16", "i16 i16 -> i16", np.minimum),
    (9, "mad_u16", "u16 u16 u16 -> u16", multiply_add),
    (10, "add_u16", "u16 u16 -> u16", np.add),
    (11, "sub_u16", "u16 u16 -> u16", np.subtract),
    (12, "max_u16", "u16 u16 -> u16", np.maximum),
    (13, "min_u16", "u16 u16 -> u16", np.minimum),
    (14, "fma_f16", "f16 f16 f16 -> f16", fma),
    (15, "add_f16", "f16 f16 -> f16", np.add),
    (16, "mul_f16", "f16 f16 -> f16", np.multiply),
    (17, "min_f16", "f16 f16 -> f16", minimum),
    (18, "max_f16", "f16 f16 -> f16", maximum),
]


def _mixed_fma(*sources: Array) -> Array:
    return fma(*[source.astype(np.float32) for source in sources])


# The instruction says of each source whether it is a half instead.
MIXED: list[Row] = [
    (32, "fma_mix_f32", "f32 f32 f32 -> f32", _mixed_fma),
    (33, "fma_mixlo_f16", "f32 f32 f32 -> f16", _mixed_fma),
    (34, "fma_mixhi_f16", "f32 f32 f32 -> high:f16", _mixed_fma),
]


def _dot(width: int) -> Function:
    def dot(a: Array, b: Array, total: Array) -> Array:
        for offset in range(0, 32, width):
            x, y = (bits.extract(word, np.array(offset), np.array(width)).astype(np.int64) for word in (a, b))
            total = total + x * y
        return total

    return dot


# The instruction says of each factor whether its parts are signed instead.
DOT: list[Row] = [
    (22, "dot4_i32_iu8", "u32 u32 i32 -> i32", _dot(8)),
    (23, "dot4_u32_u8", "u32 u32 u32 -> u32", _dot(8)),
    (24, "dot8_i32_iu4", "u32 u32 i32 -> i32", _dot(4)),
    (25, "dot8_u32_u4", "u32 u32 u32 -> u32", _dot(4)),
]
