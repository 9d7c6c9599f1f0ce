"""Loads, stores and atomics in a work-group's local memory."""

from collections.abc import Iterator

import numpy as np

from clq.devices.amdgpu.sim import access, atomics
from clq.devices.amdgpu.sim.access import Update, local_space
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row, dtype_of, raw_type
from clq.devices.amdgpu.sim.waves import Waves

_ADDRESS = "waves u32 u32"
# Opcode, name, the type in memory, the type in registers.
_LOADS = [
    (54, "b32", "u32", "u32"), (57, "i8", "i8", "i32"), (58, "u8", "u8", "u32"), (59, "i16", "i16", "i32"),
    (60, "u16", "u16", "u32"), (118, "b64", "u64", "u64"), (162, "u8_d16", "u8", "u16"),
    (163, "u8_d16_hi", "u8", "high:u16"), (164, "i8_d16", "i8", "i16"), (165, "i8_d16_hi", "i8", "high:i16"),
    (166, "u16_d16", "u16", "u16"), (167, "u16_d16_hi", "u16", "high:u16"), (254, "b96", "b96", "b96"),
    (255, "b128", "b128", "b128"),
]  # fmt: skip
_STORES = [
    (13, "b32", "u32", "u32"), (30, "b8", "u8", "u32"), (31, "b16", "u16", "u32"), (77, "b64", "u64", "u64"),
    (160, "b8_d16_hi", "u8", "high:u16"), (161, "b16_d16_hi", "u16", "high:u16"), (222, "b96", "b96", "b96"),
    (223, "b128", "b128", "b128"),
]  # fmt: skip
# Add 32 to the opcode for the form that returns the old value, and 64 for 64 bits.
_ATOMICS: list[tuple[int, str, str, Update]] = [
    (0, "add", "u", atomics.add),
    (1, "sub", "u", atomics.subtract),
    (3, "inc", "u", atomics.increment),
    (4, "dec", "u", atomics.decrement),
    (5, "min", "i", atomics.minimum),
    (6, "max", "i", atomics.maximum),
    (7, "min", "u", atomics.minimum),
    (8, "max", "u", atomics.maximum),
    (9, "and", "b", atomics.bitwise_and),
    (10, "or", "b", atomics.bitwise_or),
    (11, "xor", "b", atomics.bitwise_xor),
    (16, "cmpstore", "b", atomics.compare_and_swap),
    (18, "min", "f", atomics.float_minimum),
    (19, "max", "f", atomics.float_maximum),
]


def _load(stored: str) -> Function:
    dtype = dtype_of(stored)
    return lambda waves, base, offset: access.load(waves, local_space, base + offset, dtype)


def _store(stored: str) -> Function:
    dtype = dtype_of(stored)

    def store(waves: Waves, base: Array, offset: Array, value: Array) -> None:
        access.store(waves, local_space, base + offset, value.astype(dtype, copy=False))

    return store


def _two_addresses(base: Array, offsets: Array, stride: int) -> list[Array]:
    return [base + count * stride for count in reversed(divmod(int(offsets[0, 0]), 256))]


def _load_two(bits: int, stride: int) -> Function:
    dtype, pair = dtype_of(f"u{bits}"), dtype_of(raw_type(2 * bits))

    def load(waves: Waves, base: Array, offsets: Array) -> Array:
        both = [access.load(waves, local_space, at, dtype) for at in _two_addresses(base, offsets, stride)]
        return np.stack(both, axis=2).view(pair)[:, :, 0]

    return load


def _store_two(stride: int) -> Function:
    def store(waves: Waves, base: Array, offsets: Array, *values: Array) -> None:
        for address, value in zip(_two_addresses(base, offsets, stride), values, strict=True):
            access.store(waves, local_space, address, value)

    return store


def _returning(update: Update) -> Function:
    return lambda waves, base, offset, *values: access.atomic(
        waves, local_space, base + offset, update, *values
    )


def _discarding(update: Update) -> Function:
    def atomic(waves: Waves, base: Array, offset: Array, *values: Array) -> None:
        access.atomic(waves, local_space, base + offset, update, *values)

    return atomic


def _of_width(first: int, bits: int) -> Iterator[Row]:
    word = f"u{bits}"
    for opcode, name, kind, update in _ATOMICS:
        held = word if kind == "b" else f"{kind}{bits}"
        sources = f"{_ADDRESS} {held} {held}" if name == "cmpstore" else f"{_ADDRESS} {held}"
        yield first + opcode, f"{name}_{kind}{bits}", f"{sources} ->", _discarding(update)
        yield first + opcode + 32, f"{name}_rtn_{kind}{bits}", f"{sources} -> {held}", _returning(update)
    yield first + 45, f"storexchg_rtn_b{bits}", f"{_ADDRESS} {word} -> {word}", _returning(atomics.swap)
    for n, (name, stride) in enumerate([("2addr", bits // 8), ("2addr_stride64", 8 * bits)]):
        yield first + 14 + n, f"store_{name}_b{bits}", f"{_ADDRESS} {word} {word} ->", _store_two(stride)
        signature = f"{_ADDRESS} -> {raw_type(2 * bits)}"
        yield first + 55 + n, f"load_{name}_b{bits}", signature, _load_two(bits, stride)


DS: list[Row] = [
    *[(opcode, f"load_{name}", f"{_ADDRESS} -> {held}", _load(kind)) for opcode, name, kind, held in _LOADS],
    *[
        (opcode, f"store_{name}", f"{_ADDRESS} {held} ->", _store(kind))
        for opcode, name, kind, held in _STORES
    ],
    *_of_width(0, 32),
    *_of_width(64, 64),
    (21, "add_f32", f"{_ADDRESS} f32 ->", _discarding(atomics.float_add)),
    (121, "add_rtn_f32", f"{_ADDRESS} f32 -> f32", _returning(atomics.float_add)),
]
