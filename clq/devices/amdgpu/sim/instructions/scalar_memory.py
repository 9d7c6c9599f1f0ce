"""Loads into scalar registers, from one address a wave."""

import numpy as np

from clq.devices.amdgpu.sim.access import gather
from clq.devices.amdgpu.sim.instructions.control import nothing
from clq.devices.amdgpu.sim.memory import Array
from clq.devices.amdgpu.sim.operations import Row, dtype_of, raw_type
from clq.devices.amdgpu.sim.waves import Waves


def _load(opcode: int, bits: int) -> Row:
    dtype = dtype_of(raw_type(bits))

    def load(waves: Waves, base: Array, index: Array, offset: Array) -> Array:
        if len(base) == len(index) == 1:
            address = (base.item() + index.item() + offset.item()) & 2**64 - 4
            return waves.memory.view(address, dtype.itemsize).copy().view(dtype)[:, None]
        addresses = (base + index + offset).reshape(-1) & ~np.uint64(3)
        return gather(waves.memory.locate(addresses, dtype.itemsize), len(addresses), dtype)[:, None]

    return opcode, f"load_b{bits}", f"waves u64 u32 u64 -> {raw_type(bits)}", load


SMEM: list[Row] = [
    *[_load(opcode, 32 << opcode) for opcode in range(5)],
    (32, "gl1_inv", "->", nothing),
    (33, "dcache_inv", "->", nothing),
]
