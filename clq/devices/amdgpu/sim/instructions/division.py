"""The three helpers around the Newton steps of a correctly rounded division."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.fma import scaled_fma
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Row

# By the size of the type: the power of two that scales, and the gap in exponents that risks overflow.
_SCALE = {4: 64, 8: 128}
_HUGE_GAP = {4: 96, 8: 768}


def _exponent(x: Array) -> Array:
    info = np.finfo(x.dtype)
    return (bits.unsigned(x) >> info.nmant).astype(np.int32) & (1 << info.nexp) - 1


def _scale(x: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Scales either operand so that no step meets a subnormal. Says if the quotient must be scaled back."""
    info, by = np.finfo(x.dtype), _SCALE[x.itemsize]
    tiny_reciprocal = np.abs(denominator) > 1 / info.smallest_normal
    tiny_quotient = np.abs(numerator / denominator) < info.smallest_normal
    cases = [
        (
            _exponent(numerator) - _exponent(denominator) >= _HUGE_GAP[x.itemsize],
            by * (x == denominator),
            True,
        ),
        (_exponent(denominator) == 0, by, False),
        (tiny_reciprocal & tiny_quotient, -by * (x == denominator), True),
        (tiny_reciprocal, -by, False),
        (tiny_quotient, by * (x == numerator), True),
        (_exponent(numerator) <= info.nmant + 1, by, False),
    ]
    conditions, exponents, flags = zip(*cases, strict=True)
    scaled = np.ldexp(x, np.select(conditions, exponents).astype(np.int32))
    undefined = (numerator == 0) | (denominator == 0)
    return np.where(undefined, np.nan, scaled), np.select(conditions, flags, False) & ~undefined


def _last_step(a: Array, b: Array, quotient: Array, scaled: Array) -> Array:
    by = np.int32(_SCALE[a.itemsize])
    return scaled_fma(a, b, quotient, np.where(np.abs(quotient) >= 2, by, -by) * scaled)


def _fix_up(quotient: Array, denominator: Array, numerator: Array) -> Array:
    """Takes the steps' quotient, unless an operand is special or the result is out of range."""
    info = np.finfo(quotient.dtype)
    special = (numerator == 0) | (denominator == 0) | ~np.isfinite(numerator) | ~np.isfinite(denominator)
    underflows = _exponent(numerator) - _exponent(denominator) < info.minexp - info.nmant - 1
    size = np.where(underflows, 0, np.where(np.isnan(quotient), np.inf, np.abs(quotient)))
    signed = np.where(np.signbit(numerator) != np.signbit(denominator), -size, size)
    return np.where(special, numerator / denominator, signed)


VECTOR: list[Row] = [
    (551, "div_fixup_f32", "f32 f32 f32 -> f32", _fix_up),
    (552, "div_fixup_f64", "f64 f64 f64 -> f64", _fix_up),
    (567, "div_fmas_f32", "f32 f32 f32 vcc:mask -> f32", _last_step),
    (568, "div_fmas_f64", "f64 f64 f64 vcc:mask -> f64", _last_step),
    (596, "div_fixup_f16", "f16 f16 f16 -> f16", _fix_up),
    (764, "div_scale_f32", "f32 f32 f32 -> f32 mask", _scale),
    (765, "div_scale_f64", "f64 f64 f64 -> f64 mask", _scale),
]
