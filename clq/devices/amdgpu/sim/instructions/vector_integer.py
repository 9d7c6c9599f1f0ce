"""Vector integer arithmetic and bit operations."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row


def shift_left_reversed(by: Array, x: Array) -> Array:
    return bits.shift_left(x, by)


def shift_right_reversed(by: Array, x: Array) -> Array:
    return bits.shift_right(x, by)


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    total: Array = np.multiply(a, b, dtype=c.dtype) + c
    return total


def _u24(x: Array) -> Array:
    return x & 0xFF_FFFF


def _i24(x: Array) -> Array:
    return (x & 0xFF_FFFF ^ 0x80_0000) - 0x80_0000


def _wide_multiply_add(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The flag is bit 64 of the exact result."""
    product = np.multiply(a, b, dtype=c.dtype)
    total = product + c
    carry = bits.unsigned(total) < bits.unsigned(c)
    return total, carry if c.dtype.kind == "u" else carry ^ (product < 0) ^ (c < 0)


def _align(high: Array, low: Array, by: Array) -> Array:
    by = by & 31
    aligned: Array = low >> by | high << 32 - by  # in NumPy, a shift by the whole width gives 0
    return aligned


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    """Selectors 0 to 7 pick a byte, 8 to 11 spread a half's sign, 12 gives zeros and the rest ones."""
    data = high.astype(np.uint64) << 32 | low
    result: Array = np.zeros((1, 1), np.uint64)
    for shift in (0, 8, 16, 24):
        selector = selectors >> shift & 255
        sign = (data >> 16 * (selector & 3) + 15 & 1) * 255
        special = np.where(selector < 12, sign, np.uint64(255) * (selector > 12))
        byte = np.where(selector < 8, data >> 8 * selector & 255, special)
        result = result | byte << shift
    return result


def _distance(a: Array, b: Array) -> Array:
    distance: Array = np.maximum(a, b) - np.minimum(a, b)
    return distance


def _sum_of_distances(width: int) -> Function:
    mask = (1 << width) - 1
    return lambda a, b, c: c + sum(_distance(a >> n & mask, b >> n & mask) for n in range(0, 32, width))


def _median(a: Array, b: Array, c: Array) -> Array:
    median: Array = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return median


# The opcodes for each type that has the operation.
_BY_TYPE: list[tuple[str, int, Function, dict[str, int]]] = [
    ("add_nc", 2, np.add, {"u32": 293, "i32": 806, "u16": 771, "i16": 781}),
    ("sub_nc", 2, np.subtract, {"u32": 294, "i32": 805, "u16": 772, "i16": 782}),
    ("subrev_nc", 2, lambda a, b: b - a, {"u32": 295}),
    ("mul_lo", 2, np.multiply, {"u32": 812, "u16": 773}),
    ("mul_hi", 2, bits.multiply_high, {"u32": 813, "i32": 814}),
    ("mad", 3, multiply_add, {"u16": 577, "i16": 595}),
    ("min", 2, np.minimum, {"i32": 273, "u32": 275, "u16": 779, "i16": 780}),
    ("max", 2, np.maximum, {"i32": 274, "u32": 276, "u16": 777, "i16": 778}),
    (
        "min3",
        3,
        lambda a, b, c: np.minimum(np.minimum(a, b), c),
        {"i32": 538, "u32": 539, "i16": 586, "u16": 587},
    ),
    (
        "max3",
        3,
        lambda a, b, c: np.maximum(np.maximum(a, b), c),
        {"i32": 541, "u32": 542, "i16": 589, "u16": 590},
    ),
    ("med3", 3, _median, {"i32": 544, "u32": 545, "i16": 592, "u16": 593}),
    ("maxmin", 3, lambda a, b, c: np.minimum(np.maximum(a, b), c), {"u32": 610, "i32": 612}),
    ("minmax", 3, lambda a, b, c: np.maximum(np.minimum(a, b), c), {"u32": 611, "i32": 613}),
    ("and", 2, np.bitwise_and, {"b32": 283, "b16": 866}),
    ("or", 2, np.bitwise_or, {"b32": 284, "b16": 867}),
    ("xor", 2, np.bitwise_xor, {"b32": 285, "b16": 868}),
    ("xnor", 2, lambda a, b: ~(a ^ b), {"b32": 286}),
    ("not", 1, np.invert, {"b32": 439, "b16": 489}),
    ("bfrev", 1, bits.reverse, {"b32": 440}),
    ("lshlrev", 2, shift_left_reversed, {"b32": 280, "b16": 824}),
    ("lshrrev", 2, shift_right_reversed, {"b32": 281, "b16": 825}),
    ("ashrrev", 2, shift_right_reversed, {"i32": 282, "i16": 826}),
    ("bfe", 3, lambda x, offset, width: bits.extract(x, offset, width & 31), {"u32": 528, "i32": 529}),
    ("bfi", 3, lambda mask, a, b: mask & a | ~mask & b, {"b32": 530}),
    ("bfm", 2, bits.field_mask, {"b32": 797}),
    ("alignbit", 3, _align, {"b32": 534}),
    ("alignbyte", 3, lambda high, low, by: _align(high, low, 8 * by), {"b32": 535}),
    ("perm", 3, _permute_bytes, {"b32": 580}),
    ("sad", 3, lambda a, b, c: _distance(a, b) + c, {"u32": 549}),
    ("xor3", 3, lambda a, b, c: a ^ b ^ c, {"b32": 576}),
    ("or3", 3, lambda a, b, c: a | b | c, {"b32": 600}),
    ("and_or", 3, lambda a, b, c: a & b | c, {"b32": 599}),
    ("add3", 3, lambda a, b, c: a + b + c, {"u32": 597}),
    ("xad", 3, lambda a, b, c: (a ^ b) + c, {"u32": 581}),
    ("lshl_add", 3, lambda a, by, c: bits.shift_left(a, by) + c, {"u32": 582}),
    ("add_lshl", 3, lambda a, b, by: bits.shift_left(a + b, by), {"u32": 583}),
    ("lshl_or", 3, lambda a, by, c: bits.shift_left(a, by) | c, {"b32": 598}),
]

VECTOR: list[Row] = [
    *[
        (opcode, f"{name}_{kind}", f"{count * f'{kind} '}-> {kind}".replace("b", "u"), function)
        for name, count, function, opcodes in _BY_TYPE
        for kind, opcode in opcodes.items()
    ],
    (265, "mul_i32_i24", "i32 i32 -> i32", lambda a, b: _i24(a) * _i24(b)),
    (266, "mul_hi_i32_i24", "i32 i32 -> i32", lambda a, b: bits.multiply_high(_i24(a), _i24(b))),
    (267, "mul_u32_u24", "u32 u32 -> u32", lambda a, b: _u24(a) * _u24(b)),
    (268, "mul_hi_u32_u24", "u32 u32 -> u32", lambda a, b: bits.multiply_high(_u24(a), _u24(b))),
    (288, "add_co_ci_u32", "u32 u32 mask -> u32 mask", bits.add_with_carry),
    (289, "sub_co_ci_u32", "u32 u32 mask -> u32 mask", bits.subtract_with_borrow),
    (290, "subrev_co_ci_u32", "u32 u32 mask -> u32 mask", lambda a, b, c: bits.subtract_with_borrow(b, a, c)),
    (441, "clz_i32_u32", "u32 -> i32", bits.leading_zeros),
    (442, "ctz_i32_b32", "u32 -> i32", bits.trailing_zeros),
    (443, "cls_i32", "i32 -> i32", bits.leading_sign_bits),
    (522, "mad_i32_i24", "i32 i32 i32 -> i32", lambda a, b, c: _i24(a) * _i24(b) + c),
    (523, "mad_u32_u24", "u32 u32 u32 -> u32", lambda a, b, c: _u24(a) * _u24(b) + c),
    (546, "sad_u8", "u32 u32 u32 -> u32", _sum_of_distances(8)),
    (548, "sad_u16", "u32 u32 u32 -> u32", _sum_of_distances(16)),
    (601, "mad_u32_u16", "u16 u16 u32 -> u32", multiply_add),
    (602, "mad_i32_i16", "i16 i16 i32 -> i32", multiply_add),
    (766, "mad_u64_u32", "u32 u32 u64 -> u64 mask", _wide_multiply_add),
    (767, "mad_i64_i32", "i32 i32 i64 -> i64 mask", _wide_multiply_add),
    (768, "add_co_u32", "u32 u32 -> u32 mask", bits.add_with_carry),
    (769, "sub_co_u32", "u32 u32 -> u32 mask", bits.subtract_with_borrow),
    (770, "subrev_co_u32", "u32 u32 -> u32 mask", lambda a, b: bits.subtract_with_borrow(b, a)),
    (798, "bcnt_u32_b32", "u32 u32 -> u32", lambda x, n: np.bitwise_count(x) + n),
    (828, "lshlrev_b64", "u32 u64 -> u64", shift_left_reversed),
    (829, "lshrrev_b64", "u32 u64 -> u64", shift_right_reversed),
    (830, "ashrrev_i64", "u32 i64 -> i64", shift_right_reversed),
]
