"""Fused multiply-add with a single rounding, which NumPy lacks."""

import numpy as np

from clq.devices.amdgpu.sim.memory import Array

_SMALLEST = np.finfo(np.float64).smallest_subnormal
# A term that is this many binary places below the other one can only break a tie.
_NEGLIGIBLE = 200


def fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == np.float64:
        return fma_double(a, b, c)
    product = np.multiply(a, b, dtype=np.float64)
    if a.dtype == np.float32:
        wide = product + c
        rounded: Array = wide.astype(np.float32)
        # Rounding twice goes wrong only if the first makes a tie, whose place differs for a subnormal.
        tie = wide.view(np.uint64).astype(np.uint32) << 3 == 1 << 31
        suspect = tie | ((rounded.view(np.uint32) << 1) - 1 < 1 << 24)
        if not suspect.any() or not (suspect & ((wide - product != c) | (wide - c != product))).any():
            return rounded
    return _sum_to_odd(product, c).astype(a.dtype)


def scaled_fma(a: Array, b: Array, c: Array, exponent: Array) -> Array:
    """(a * b + c) * 2 ** exponent, rounded once."""
    if a.dtype == np.float64:
        return fma_double(a, b, c, exponent)
    wide: Array = np.ldexp(_sum_to_odd(np.multiply(a, b, dtype=np.float64), c), exponent)
    return wide.astype(a.dtype)


def fma_double(a: Array, b: Array, c: Array, scale: Array | int = 0) -> Array:
    """Boldo and Melquiond's emulation (2008), on significands so that nothing overflows on the way."""
    (a_part, a_exponent), (b_part, b_exponent), (c_part, c_exponent) = np.frexp(a), np.frexp(b), np.frexp(c)
    high, low = _exact_product(a_part, b_part)
    exponent = a_exponent + b_exponent
    distance = np.where(c == 0, 0, c_exponent - exponent)
    shift = np.clip(distance, -_NEGLIGIBLE, _NEGLIGIBLE)
    exponent = exponent + np.maximum(distance - shift, 0) + scale
    head, tail = _exact_sum(np.ldexp(c_part, shift), high)
    total, error = _exact_sum(head, _sum_to_odd(tail, low))
    result = np.ldexp(total, exponent)
    # A subnormal result was rounded again, and what looked like a tie then may have been none.
    dropped = total - np.ldexp(result, -exponent)
    false_tie = (np.abs(dropped) == np.ldexp(0.5, -1074 - exponent)) & (dropped * error > 0)
    result = np.where(false_tie, result + np.copysign(_SMALLEST, error), result)
    # With a zero, infinite or NaN term the significands alone give the right answer.
    ordinary = np.isfinite(total) & (high != 0)
    chosen: Array = np.where(ordinary, result, np.ldexp(high + c, scale))
    return chosen


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Array) -> tuple[Array, Array]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _sum_to_odd(a: Array, b: Array) -> Array:
    """A sum whose last bit is set if it is inexact, so that it can be rounded again."""
    total, error = _exact_sum(a, b)
    direction = error * np.sign(total)
    odd: Array = (total.view(np.int64) - (direction < 0)) | (np.abs(direction) > 0)
    return odd.view(np.float64)
