"""Integer arithmetic that the scalar and the vector instructions share."""

import numpy as np

from clq.devices.amdgpu.sim.memory import Array


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _count(x: Array, by: Array) -> Array:
    return (by & 8 * x.itemsize - 1).astype(x.dtype, copy=False)


def shift_left(x: Array, by: Array) -> Array:
    return x << _count(x, by)


def shift_right(x: Array, by: Array) -> Array:
    return x >> _count(x, by)


def extract(x: Array, offset: Array, width: Array) -> Array:
    """A bit field, with its sign extended if `x` is signed."""
    bits = 8 * x.itemsize
    spare = (bits - np.minimum(width, bits)).astype(x.dtype)
    return np.where(width == 0, 0, shift_right(x, offset) << spare >> spare)


def field_mask(width: Array, offset: Array, dtype: type[np.generic] = np.uint32) -> Array:
    return shift_left(shift_left(np.ones((1, 1), dtype), width) - 1, offset)


def reverse(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).view(np.uint8), axis=1, bitorder="little")
    return np.packbits(bits, axis=1, bitorder="big").view(x.dtype).byteswap()


def leading_zeros(x: Array) -> Array:
    """-1 for zero, as in all three of these counts."""
    smeared = x
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    return np.where(x == 0, np.int32(-1), np.bitwise_count(~smeared))


def trailing_zeros(x: Array) -> Array:
    return np.where(x == 0, np.int32(-1), np.bitwise_count(~x & x - 1))


def leading_sign_bits(x: Array) -> Array:
    return leading_zeros(unsigned(np.where(x < 0, ~x, x)))


def multiply_high(a: Array, b: Array) -> Array:
    product: Array = np.multiply(a, b, dtype=f"{a.dtype.kind}8")
    return product >> 32


def add_with_carry(a: Array, b: Array, carry: Array | None = None) -> tuple[Array, Array]:
    total = a + b
    return (total, total < a) if carry is None else (more := total + carry, (total < a) | (more < total))


def subtract_with_borrow(a: Array, b: Array, borrow: Array | None = None) -> tuple[Array, Array]:
    return (a - b, a < b) if borrow is None else (a - b - borrow, (a < b) | (a == b) & borrow)


def pack(low: Array, high: Array) -> Array:
    """Two 16-bit patterns in one word."""
    return low.astype(np.uint32) & 0xFFFF | high.astype(np.uint32) << 16


def identity(x: Array) -> Array:
    return x
