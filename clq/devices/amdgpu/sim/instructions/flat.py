"""Vector loads, stores and atomics in global memory, in scratch, and through flat addresses."""

from collections.abc import Iterator

import numpy as np

from clq.devices.amdgpu.sim import access, atomics
from clq.devices.amdgpu.sim.access import Space, Update
from clq.devices.amdgpu.sim.instructions.control import nothing
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Function, Row, dtype_of, raw_type
from clq.devices.amdgpu.sim.waves import Waves

# Opcode, name, the type in memory, the type in registers.
_LOADS = [
    (16, "u8", "u8", "u32"), (17, "i8", "i8", "i32"), (18, "u16", "u16", "u32"), (19, "i16", "i16", "i32"),
    (20, "b32", "u32", "u32"), (21, "b64", "u64", "u64"), (22, "b96", "b96", "b96"),
    (23, "b128", "b128", "b128"), (30, "d16_u8", "u8", "u16"), (31, "d16_i8", "i8", "i16"),
    (32, "d16_b16", "u16", "u16"), (33, "d16_hi_u8", "u8", "high:u16"), (34, "d16_hi_i8", "i8", "high:i16"),
    (35, "d16_hi_b16", "u16", "high:u16"),
]  # fmt: skip
_STORES = [
    (24, "b8", "u8", "u32"), (25, "b16", "u16", "u32"), (26, "b32", "u32", "u32"), (27, "b64", "u64", "u64"),
    (28, "b96", "b96", "b96"), (29, "b128", "b128", "b128"), (36, "d16_hi_b8", "u8", "high:u16"),
    (37, "d16_hi_b16", "u16", "high:u16"),
]  # fmt: skip
# The opcodes for 32 and for 64 bits.
_ATOMICS: list[tuple[int, int, str, Update]] = [
    (51, 65, "swap_b", atomics.swap),
    (53, 67, "add_u", atomics.add),
    (54, 68, "sub_u", atomics.subtract),
    (56, 69, "min_i", atomics.minimum),
    (57, 70, "min_u", atomics.minimum),
    (58, 71, "max_i", atomics.maximum),
    (59, 72, "max_u", atomics.maximum),
    (60, 73, "and_b", atomics.bitwise_and),
    (61, 74, "or_b", atomics.bitwise_or),
    (62, 75, "xor_b", atomics.bitwise_xor),
    (63, 76, "inc_u", atomics.increment),
    (64, 77, "dec_u", atomics.decrement),
]
_FLOAT_ATOMICS = [
    (81, "min", atomics.float_minimum),
    (82, "max", atomics.float_maximum),
    (86, "add", atomics.float_add),
]


def _load(space: Space, stored: str) -> Function:
    dtype = dtype_of(stored)
    return lambda waves, vector, scalar, offset: access.load(waves, space, vector + (scalar + offset), dtype)


def _store(space: Space, stored: str) -> Function:
    dtype = dtype_of(stored)

    def store(waves: Waves, vector: Array, scalar: Array, offset: Array, value: Array) -> None:
        access.store(waves, space, vector + (scalar + offset), value.astype(dtype, copy=False))

    return store


def _atomic(space: Space, update: Update) -> Function:
    def atomic(waves: Waves, vector: Array, scalar: Array, offset: Array, value: Array) -> Array:
        return access.atomic(waves, space, vector + (scalar + offset), update, value)

    return atomic


def _compare_and_swap(space: Space, bits: int) -> Function:
    def swap(waves: Waves, vector: Array, scalar: Array, offset: Array, pair: Array) -> Array:
        new, expected = np.moveaxis(pair[:, :, None].view(f"u{bits // 8}"), 2, 0)
        address = vector + (scalar + offset)
        return access.atomic(waves, space, address, atomics.compare_and_swap, new, expected)

    return swap


def _transfers(space: Space, address: str) -> Iterator[Row]:
    for opcode, name, stored, held in _LOADS:
        yield opcode, f"load_{name}", f"{address} -> {held}", _load(space, stored)
    for opcode, name, stored, held in _STORES:
        yield opcode, f"store_{name}", f"{address} {held} ->", _store(space, stored)


def _atomics(space: Space, address: str) -> Iterator[Row]:
    for narrow, wide, name, update in _ATOMICS:
        for opcode, bits in ((narrow, 32), (wide, 64)):
            held = f"{'i' if name.endswith('i') else 'u'}{bits}"
            yield opcode, f"atomic_{name}{bits}", f"{address} {held} -> {held}", _atomic(space, update)
    for opcode, bits in ((52, 32), (66, 64)):
        signature = f"{address} {raw_type(2 * bits)} -> u{bits}"
        yield opcode, f"atomic_cmpswap_b{bits}", signature, _compare_and_swap(space, bits)
    for opcode, name, update in _FLOAT_ATOMICS:
        yield opcode, f"atomic_{name}_f32", f"{address} f32 -> f32", _atomic(space, update)


_WIDE, _NARROW = "waves u64 u64 u64", "waves u32 u32 u32"
FLAT = [*_transfers(access.flat_space, _WIDE), *_atomics(access.flat_space, _WIDE)]
GLOBAL = [*_transfers(access.global_space, _WIDE), *_atomics(access.global_space, _WIDE)]
SCRATCH = list(_transfers(access.scratch_space, _NARROW))
MUBUF: list[Row] = [(43, "gl0_inv", "->", nothing), (44, "gl1_inv", "->", nothing)]
