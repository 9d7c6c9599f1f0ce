"""The opcode tables, by encoding. Each module holds one family of instructions."""

from attrs import evolve

from clq.devices.amdgpu.sim.instructions import (
    compare,
    control,
    convert,
    division,
    flat,
    lanes,
    local,
    packed,
    scalar_alu,
    scalar_memory,
    vector_float,
    vector_integer,
)
from clq.devices.amdgpu.sim.operations import table

SOP1 = table("s_", scalar_alu.SOP1, control.SOP1)
SOP2 = table("s_", scalar_alu.SOP2)
SOPC = table("s_", scalar_alu.SOPC)
SOPK = table("s_", scalar_alu.SOPK, control.SOPK)
SOPP = table("s_", control.SOPP)
SMEM = table("s_", scalar_memory.SMEM)
DS = table("ds_", local.DS, lanes.DS)
FLAT = table("flat_", flat.FLAT)
GLOBAL = table("global_", flat.GLOBAL)
SCRATCH = table("scratch_", flat.SCRATCH)
MUBUF = table("buffer_", flat.MUBUF)
PACKED = table("v_pk_", packed.PACKED)
MIXED = table("v_", packed.MIXED)
DOT = table("v_", packed.DOT)

# Vector opcodes are those of the long encoding, in which each short encoding has a range.
VOP2, VOP1 = 256, 384
VECTOR = table(
    "v_", *(family.VECTOR for family in (compare, convert, division, lanes, vector_float, vector_integer))
)

_BY_NAME = {operation.name: operation for operation in VECTOR.values()}
_DUAL_NAMES = {
    0: "fmac_f32", 1: "fmaak_f32", 2: "fmamk_f32", 3: "mul_f32", 4: "add_f32", 5: "sub_f32", 6: "subrev_f32",
    8: "mov_b32", 9: "cndmask_b32", 10: "max_f32", 11: "min_f32",
    16: "add_nc_u32", 17: "lshlrev_b32", 18: "and_b32",
}  # fmt: skip
DUAL = {opcode: evolve(_BY_NAME[f"v_{name}"], name=f"v_dual_{name}") for opcode, name in _DUAL_NAMES.items()}
