"""Conversions between number formats."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row, dtype_of


def _saturate(x: Array, kind: str) -> Array:
    """Rounds toward zero, and turns NaN into 0."""
    limits = np.iinfo(dtype_of(kind))
    inside = np.clip(x.astype(np.float64), limits.min, limits.max)
    return np.where(np.isnan(inside), 0, inside).astype(limits.dtype)


def _conversion(opcode: int, to: str, source: str) -> Row:
    # The writer's own conversion rounds to nearest even, and extends integers.
    function: Function = bits.identity if to[0] == "f" or source[0] != "f" else lambda x: _saturate(x, to)
    return opcode, f"cvt_{to}_{source}", f"{source} -> {to}", function


def _byte(number: int) -> Function:
    return lambda x: x >> 8 * number & 255


def _half_toward_zero(x: Array) -> Array:
    nearest = x.astype(np.float16)
    half: Array = nearest.view(np.uint16) - (np.abs(nearest) > np.abs(x))
    return half


def _packing(convert: Function) -> Function:
    return lambda low, high: bits.pack(convert(low), convert(high))


def _saturate_bytes(pair: Array) -> Array:
    low, high = (np.clip(half.astype(np.int16), 0, 255) for half in (pair, pair >> 16))
    packed: Array = low | high << 8
    return packed


_PLAIN = [
    (387, "i32", "f64"), (388, "f64", "i32"), (389, "f32", "i32"), (390, "f32", "u32"), (391, "u32", "f32"),
    (392, "i32", "f32"), (394, "f16", "f32"), (395, "f32", "f16"), (399, "f32", "f64"), (400, "f64", "f32"),
    (405, "u32", "f64"), (406, "f64", "u32"), (464, "f16", "u16"), (465, "f16", "i16"), (466, "u16", "f16"),
    (467, "i16", "f16"), (490, "i32", "i16"), (491, "u32", "u16"),
]  # fmt: skip

VECTOR: list[Row] = [
    *[_conversion(*row) for row in _PLAIN],
    *[(401 + n, f"cvt_f32_ubyte{n}", "u32 -> f32", _byte(n)) for n in range(4)],
    (303, "cvt_pk_rtz_f16_f32", "f32 f32 -> u32", _packing(_half_toward_zero)),
    (396, "cvt_nearest_i32_f32", "f32 -> i32", lambda x: _saturate(np.floor(x + np.float64(0.5)), "i32")),
    (397, "cvt_floor_i32_f32", "f32 -> i32", lambda x: _saturate(np.floor(x), "i32")),
    (482, "sat_pk_u8_i16", "u32 -> u16", _saturate_bytes),
    (774, "cvt_pk_i16_f32", "f32 f32 -> u32", _packing(lambda x: _saturate(x, "i16"))),
    (775, "cvt_pk_u16_f32", "f32 f32 -> u32", _packing(lambda x: _saturate(x, "u16"))),
    (785, "pack_b32_f16", "f16 f16 -> u32", _packing(bits.unsigned)),
    (803, "cvt_pk_u16_u32", "u32 u32 -> u32", _packing(lambda x: _saturate(x, "u16"))),
    (804, "cvt_pk_i16_i32", "i32 i32 -> u32", _packing(lambda x: _saturate(x, "i16"))),
]
