"""Scalar arithmetic, which computes one value a wave. Most of it also sets the condition code."""

import numpy as np

from clq.devices.amdgpu.sim import bits
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row
from clq.devices.amdgpu.sim.waves import VCC, Waves


def _nonzero(function: Function) -> Function:
    return lambda *sources: (value := function(*sources), value != 0)


def _overflowing(function: Function) -> Function:
    return lambda a, b: (exact := function(a, b, dtype=np.int64), exact != exact.astype(np.int32))


def _choosing(compare: Function) -> Function:
    return lambda a, b: (np.where(first := compare(a, b), a, b), first)


def _shift_and_add(by: int) -> Function:
    return lambda a, b: (exact := (a.astype(np.int64) << by) + b, exact > 0xFFFF_FFFF)


def _extract(x: Array, field: Array) -> Array:
    return bits.extract(x, field, field >> 16 & 127)


def _saving_exec(function: Function) -> Function:
    return lambda a, mask: (mask.copy(), new := function(a, mask), new != 0)


def _bit(x: Array, number: Array) -> Array:
    return bits.shift_left(np.ones_like(x), number)


def _read_relative(waves: Waves, first: int, offsets: Array) -> Array:
    value = np.zeros_like(offsets)
    for offset in np.unique(offsets[offsets < VCC - first]).tolist():
        value = np.where(offsets == offset, waves.read_scalar(first + offset), value)
    return value


def _write_relative(waves: Waves, first: int, value: Array, offsets: Array) -> None:
    for offset in np.unique(offsets[offsets < VCC - first]).tolist():
        register = first + offset
        waves.write_scalar(register, np.where(offsets == offset, value, waves.read_scalar(register)))


def _read_relative_pair(waves: Waves, first: int, offsets: Array) -> Array:
    low, high = (_read_relative(waves, first + n, offsets).astype(np.uint64) for n in (0, 1))
    return low | high << 32


def _write_relative_pair(waves: Waves, first: int, value: Array, offsets: Array) -> None:
    for n in (0, 1):
        _write_relative(waves, first + n, (value >> 32 * n).astype(np.uint32), offsets)


def _both_widths(opcode: int, name: str, signature: str, function: Function) -> list[Row]:
    """Rows for 32 and 64 bits, whose opcodes are neighbours. A # stands for the width."""
    return [
        (opcode + n, name.replace("#", width), signature.replace("#", width), function)
        for n, width in enumerate(["32", "64"])
    ]


_LOGIC: dict[str, Function] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
_NOT0: dict[str, Function] = {"and_not0": lambda a, b: ~a & b, "or_not0": lambda a, b: ~a | b}
_NOT1: dict[str, Function] = {"and_not1": lambda a, b: a & ~b, "or_not1": lambda a, b: a | ~b}
_RELATIONS: dict[str, Function] = {
    "eq": np.equal, "lg": np.not_equal, "gt": np.greater, "ge": np.greater_equal,
    "lt": np.less, "le": np.less_equal,
}  # fmt: skip
_COMPARISONS = [(f"{name}_{kind}32", kind, test) for kind in "iu" for name, test in _RELATIONS.items()]

SOP2: list[Row] = [
    (0, "add_u32", "u32 u32 -> u32 scc", bits.add_with_carry),
    (1, "sub_u32", "u32 u32 -> u32 scc", bits.subtract_with_borrow),
    (2, "add_i32", "i32 i32 -> i32 scc", _overflowing(np.add)),
    (3, "sub_i32", "i32 i32 -> i32 scc", _overflowing(np.subtract)),
    (4, "addc_u32", "u32 u32 scc -> u32 scc", bits.add_with_carry),
    (5, "subb_u32", "u32 u32 scc -> u32 scc", bits.subtract_with_borrow),
    (6, "absdiff_i32", "i32 i32 -> i32 scc", _nonzero(lambda a, b: np.abs(a - b))),
    *_both_widths(8, "lshl_b#", "u# u32 -> u# scc", _nonzero(bits.shift_left)),
    *_both_widths(10, "lshr_b#", "u# u32 -> u# scc", _nonzero(bits.shift_right)),
    *_both_widths(12, "ashr_i#", "i# u32 -> i# scc", _nonzero(bits.shift_right)),
    *[(13 + by, f"lshl{by}_add_u32", "u32 u32 -> u32 scc", _shift_and_add(by)) for by in (1, 2, 3, 4)],
    (18, "min_i32", "i32 i32 -> i32 scc", _choosing(np.less)),
    (19, "min_u32", "u32 u32 -> u32 scc", _choosing(np.less)),
    (20, "max_i32", "i32 i32 -> i32 scc", _choosing(np.greater_equal)),
    (21, "max_u32", "u32 u32 -> u32 scc", _choosing(np.greater_equal)),
    *[
        row
        for n, (name, function) in enumerate((_LOGIC | _NOT1).items())
        for row in _both_widths(22 + 2 * n, f"{name}_b#", "u# u# -> u# scc", _nonzero(function))
    ],
    (38, "bfe_u32", "u32 u32 -> u32 scc", _nonzero(_extract)),
    (39, "bfe_i32", "i32 u32 -> i32 scc", _nonzero(_extract)),
    (40, "bfe_u64", "u64 u32 -> u64 scc", _nonzero(_extract)),
    (41, "bfe_i64", "i64 u32 -> i64 scc", _nonzero(_extract)),
    (42, "bfm_b32", "u32 u32 -> u32", bits.field_mask),
    (43, "bfm_b64", "u32 u32 -> u64", lambda width, offset: bits.field_mask(width, offset, np.uint64)),
    (44, "mul_i32", "u32 u32 -> u32", np.multiply),
    (45, "mul_hi_u32", "u32 u32 -> u32", bits.multiply_high),
    (46, "mul_hi_i32", "i32 i32 -> i32", bits.multiply_high),
    *_both_widths(48, "cselect_b#", "u# u# scc -> u#", lambda a, b, scc: np.where(scc, a, b)),
    (50, "pack_ll_b32_b16", "u32 u32 -> u32", bits.pack),
    (51, "pack_lh_b32_b16", "u32 u32 -> u32", lambda a, b: bits.pack(a, b >> 16)),
    (52, "pack_hh_b32_b16", "u32 u32 -> u32", lambda a, b: bits.pack(a >> 16, b >> 16)),
    (53, "pack_hl_b32_b16", "u32 u32 -> u32", lambda a, b: bits.pack(a >> 16, b)),
]

SOP1: list[Row] = [
    *_both_widths(0, "mov_b#", "u# -> u#", bits.identity),
    *_both_widths(2, "cmov_b#", "u# dst:u# scc -> u#", lambda a, old, scc: np.where(scc, a, old)),
    *_both_widths(4, "brev_b#", "u# -> u#", bits.reverse),
    *_both_widths(8, "ctz_i32_b#", "u# -> i32", bits.trailing_zeros),
    *_both_widths(10, "clz_i32_u#", "u# -> i32", bits.leading_zeros),
    (12, "cls_i32", "i32 -> i32", bits.leading_sign_bits),
    (13, "cls_i32_i64", "i64 -> i32", bits.leading_sign_bits),
    (14, "sext_i32_i8", "u32 -> i32", lambda a: a.astype(np.int8)),
    (15, "sext_i32_i16", "u32 -> i32", lambda a: a.astype(np.int16)),
    *_both_widths(16, "bitset0_b#", "u32 dst:u# -> u#", lambda number, x: x & ~_bit(x, number)),
    *_both_widths(18, "bitset1_b#", "u32 dst:u# -> u#", lambda number, x: x | _bit(x, number)),
    (21, "abs_i32", "i32 -> i32 scc", _nonzero(np.abs)),
    *_both_widths(22, "bcnt0_i32_b#", "u# -> u32 scc", _nonzero(lambda a: np.bitwise_count(~a))),
    *_both_widths(24, "bcnt1_i32_b#", "u# -> u32 scc", _nonzero(np.bitwise_count)),
    *_both_widths(30, "not_b#", "u# -> u# scc", _nonzero(np.invert)),
    *[
        (32 + 2 * n, f"{name}_saveexec_b32", "u32 exec:u32 -> u32 exec:u32 scc", _saving_exec(function))
        for n, (name, function) in enumerate((_LOGIC | _NOT0 | _NOT1).items())
    ],
    (64, "movrels_b32", "waves register:u32 m0 -> u32", _read_relative),
    (65, "movrels_b64", "waves register:u64 m0 -> u64", _read_relative_pair),
    (66, "movreld_b32", "waves target:u32 u32 m0 ->", _write_relative),
    (67, "movreld_b64", "waves target:u64 u64 m0 ->", _write_relative_pair),
]

SOPC: list[Row] = [
    *[(n, f"cmp_{name}", f"{k}32 {k}32 -> scc", test) for n, (name, k, test) in enumerate(_COMPARISONS)],
    (12, "bitcmp0_b32", "u32 u32 -> scc", lambda x, number: bits.shift_right(x, number) & 1 == 0),
    (13, "bitcmp1_b32", "u32 u32 -> scc", lambda x, number: bits.shift_right(x, number) & 1 == 1),
    (14, "bitcmp0_b64", "u64 u32 -> scc", lambda x, number: bits.shift_right(x, number) & 1 == 0),
    (15, "bitcmp1_b64", "u64 u32 -> scc", lambda x, number: bits.shift_right(x, number) & 1 == 1),
    (16, "cmp_eq_u64", "u64 u64 -> scc", np.equal),
    (17, "cmp_lg_u64", "u64 u64 -> scc", np.not_equal),
]

SOPK: list[Row] = [
    (0, "movk_i32", "i16 -> i32", bits.identity),
    (2, "cmovk_i32", "i16 dst:i32 scc -> i32", lambda k, old, scc: np.where(scc, k, old)),
    *[
        (3 + n, f"cmpk_{name}", f"dst:{k}32 {k}16 -> scc", test)
        for n, (name, k, test) in enumerate(_COMPARISONS)
    ],
    (15, "addk_i32", "dst:i32 i16 -> i32 scc", _overflowing(np.add)),
    (16, "mulk_i32", "dst:i32 i16 -> i32", np.multiply),
]
