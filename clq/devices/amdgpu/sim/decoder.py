"""Turns machine words into instructions. Field positions are those of AMD's RDNA3 reference guide."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from attrs import evolve, frozen

from clq.devices.amdgpu.sim import instructions as tables
from clq.devices.amdgpu.sim.memory import SimulatorFault
from clq.devices.amdgpu.sim.operands import LITERAL, V0, Operand
from clq.devices.amdgpu.sim.operations import Operation, Role, Slot
from clq.devices.amdgpu.sim.waves import EXEC, M0, NULL, SCC, VCC

MAX_BYTES = 12
Fields = SimpleNamespace
_IMPLICIT = {
    Role.SCC: SCC,
    Role.VCC: VCC,
    Role.EXEC: EXEC,
    Role.M0: M0,
    Role.WAVES: NULL,
    Role.TRANSFER: NULL,
}
_DATA_PARALLEL = (233, 234, 250)  # source codes that announce a word of lane permutations


@frozen
class Part:
    """An operation with its decoded operands."""

    operation: Operation
    results: tuple[Operand, ...]
    sources: tuple[Operand, ...]
    clamp: bool = False
    scale: float = 1.0


@frozen
class Instruction:
    size: int
    # Dual and packed instructions have two parts, which both read before either writes.
    parts: tuple[Part, ...]


@frozen
class Immediate:
    """A number in the instruction's own words."""

    value: int


Field = int | Immediate


def _part(operation: Operation, results: Sequence[int], sources: Sequence[Field], literal: int = 0) -> Part:
    """Deals the encoding's fields out to the operation's slots, in order."""

    def operands(slots: Sequence[Slot], fields: Sequence[Field]) -> tuple[Operand, ...]:
        unused, found = iter(fields), []
        for slot in slots:
            field: Field
            if slot.role in (Role.DESTINATION, Role.TARGET):
                field = results[0]
            elif slot.role is Role.SOURCE:
                field = sources[0]
            elif slot.role is Role.LITERAL:
                field = LITERAL
            else:
                field = _IMPLICIT[slot.role] if slot.role in _IMPLICIT else next(unused)
            if isinstance(field, Immediate):
                found.append(Operand(LITERAL, slot.dtype, Role.IMMEDIATE, field.value))
            else:
                code = field % V0 if slot.role is Role.SCALAR else field
                found.append(Operand(code, slot.dtype, slot.role, literal, high=slot.role is Role.HIGH))
        return tuple(found)

    return Part(operation, operands(operation.results, results), operands(operation.sources, sources))


def _signed(value: int, bits: int) -> Immediate:
    return Immediate(value - (value >> bits - 1 << bits))


def _retyped(operand: Operand, dtype: type[np.generic]) -> Operand:
    return evolve(operand, dtype=np.dtype(dtype))


def _sop2(f: Fields) -> list[Part]:
    return [_part(tables.SOP2[f.op], [f.sdst], [f.src0, f.src1], f.literal)]


def _sop1(f: Fields) -> list[Part]:
    return [_part(tables.SOP1[f.op], [f.sdst], [f.src0], f.literal)]


def _sopc(f: Fields) -> list[Part]:
    return [_part(tables.SOPC[f.op], [], [f.src0, f.src1], f.literal)]


def _sopk(f: Fields) -> list[Part]:
    return [_part(tables.SOPK[f.op], [f.sdst], [Immediate(f.imm)])]


def _sopp(f: Fields) -> list[Part]:
    return [_part(tables.SOPP[f.op], [], [Immediate(f.imm)])]


def _smem(f: Fields) -> list[Part]:
    return [_part(tables.SMEM[f.op], [f.sdata], [2 * f.sbase, f.soffset, _signed(f.offset, 21)])]


def _short_vector(operation: Operation, vdst: int, src0: int, vsrc1: int, literal: int) -> Part:
    def halved(operand: Operand) -> Operand:
        # Here the top bit of a 16-bit operand's register number picks the half.
        if operand.dtype.itemsize == 2 and operand.code >= V0 + 128:
            return evolve(operand, code=operand.code - 128, high=True)
        return operand

    part = _part(operation, [vdst, VCC], [src0, V0 + vsrc1, VCC], literal)
    return Part(operation, tuple(map(halved, part.results)), tuple(map(halved, part.sources)))


def _vop1(f: Fields) -> list[Part]:
    return [_short_vector(tables.VECTOR[tables.VOP1 + f.op], V0 + f.vdst, f.src0, 0, f.literal)]


def _vop2(f: Fields) -> list[Part]:
    return [_short_vector(tables.VECTOR[tables.VOP2 + f.op], V0 + f.vdst, f.src0, f.vsrc1, f.literal)]


def _vopc(f: Fields) -> list[Part]:
    return [_short_vector(tables.VECTOR[f.op], VCC, f.src0, f.vsrc1, f.literal)]


def _vopd(f: Fields) -> list[Part]:
    vdsty = f.vdsty << 1 | ~f.vdstx & 1
    return [
        _short_vector(tables.DUAL[f.opx], V0 + f.vdstx, f.srcx, f.vsrcx, f.literal),
        _short_vector(tables.DUAL[f.opy], V0 + vdsty, f.srcy, f.vsrcy, f.literal),
    ]


def _modified(operands: Sequence[Operand], high: int, absolute: int, negate: int) -> tuple[Operand, ...]:
    """Bit n of each modifier applies to operand n."""
    return tuple(
        evolve(
            operand,
            high=operand.high or (bool(high >> n & 1) and operand.dtype.itemsize == 2),
            absolute=bool(absolute >> n & 1),
            negate=bool(negate >> n & 1),
        )
        for n, operand in enumerate(operands)
    )


def _vop3(f: Fields) -> list[Part]:
    operation = tables.VECTOR[f.op]
    vdst = f.vdst if f.op < tables.VOP2 else V0 + f.vdst
    part = _part(operation, [vdst, f.sdst], [f.src0, f.src1, f.src2], f.literal)
    # A second result's field takes the place of two modifiers.
    high, absolute = (0, 0) if len(part.results) == 2 else (f.opsel, f.abs)
    accumulates = any(source.role is Role.DESTINATION for source in part.sources)
    sources = _modified(part.sources, high & 3 | high >> 1 & 4 if accumulates else high, absolute, f.neg)
    results = _modified(part.results, high >> 3, 0, 0)
    return [Part(operation, results, sources, bool(f.clamp), (1.0, 2.0, 4.0, 0.5)[f.omod])]


def _vop3p(f: Fields) -> list[Part]:
    operation = tables.MIXED.get(f.op) or tables.DOT.get(f.op) or tables.PACKED[f.op]
    part = evolve(_part(operation, [V0 + f.vdst], [f.src0, f.src1, f.src2], f.literal), clamp=bool(f.clamp))
    opsel_hi = f.opsel_hi | f.opsel_hi2 << 2
    if f.op in tables.MIXED:
        typed = [_retyped(x, np.float16) if opsel_hi >> n & 1 else x for n, x in enumerate(part.sources)]
        return [evolve(part, sources=_modified(typed, f.opsel, f.neg_hi, f.neg))]
    if f.op in tables.DOT:
        typed = [_retyped(x, np.int32) if f.neg >> n & 1 else x for n, x in enumerate(part.sources)]
        return [evolve(part, sources=tuple(typed))]
    upper = _modified(part.results, 1, 0, 0)
    return [
        evolve(part, sources=_modified(part.sources, f.opsel, 0, f.neg)),
        evolve(part, sources=_modified(part.sources, opsel_hi, 0, f.neg_hi), results=upper),
    ]


def _ds(f: Fields) -> list[Part]:
    fields: list[Field] = [V0 + f.addr, Immediate(f.offset), V0 + f.data0, V0 + f.data1]
    return [_part(tables.DS[f.op], [V0 + f.vdst], fields)]


def _flat_family(operations: Mapping[int, Operation], f: Fields, vaddr: int) -> Part:
    operation = operations[f.op]
    vdst = NULL if "atomic" in operation.name and not f.glc else V0 + f.vdst
    return _part(operation, [vdst], [vaddr, f.saddr, _signed(f.offset, 13), V0 + f.data])


def _flat(f: Fields) -> list[Part]:
    return [_flat_family(tables.FLAT, f, V0 + f.addr)]


def _scratch(f: Fields) -> list[Part]:
    return [_flat_family(tables.SCRATCH, f, V0 + f.addr if f.sve else NULL)]


def _global(f: Fields) -> list[Part]:
    part = _flat_family(tables.GLOBAL, f, V0 + f.addr)
    if f.saddr == NULL:
        return [part]
    # Beside a scalar base, the vector part of the address is a 32-bit offset.
    waves, vaddr, *rest = part.sources
    return [evolve(part, sources=(waves, _retyped(vaddr, np.uint32), *rest))]


def _mubuf(f: Fields) -> list[Part]:
    return [_part(tables.MUBUF[f.op], [], [])]


@frozen
class Encoding:
    """One of the instruction set's formats, such as VOP3."""

    name: str
    pattern: str  # the first word's leading bits; a dot matches either
    size: int
    fields: dict[str, tuple[int, int]]  # highest and lowest bit
    parts: Callable[[Fields], list[Part]]

    def matches(self, bits: str) -> bool:
        return all(wanted in (".", bit) for wanted, bit in zip(self.pattern, bits, strict=False))


def _encoding(name: str, pattern: str, size: int, parts: Any, layout: str) -> Encoding:
    fields = (word.split(":") for word in layout.split())
    return Encoding(name, pattern, size, {field: (int(hi), int(lo)) for field, hi, lo in fields}, parts)


_VOP3 = "vdst:7:0 clamp:15:15 src0:40:32 src1:49:41 src2:58:50 neg:63:61"
_FLAT = "offset:12:0 glc:14:14 op:24:18 addr:39:32 data:47:40 saddr:54:48 sve:55:55 vdst:63:56"
_VOPD = "srcx:8:0 vsrcx:16:9 opy:21:17 opx:25:22 srcy:40:32 vsrcy:48:41 vdsty:55:49 vdstx:63:56"
_DS = "offset:15:0 op:25:18 addr:39:32 data0:47:40 data1:55:48 vdst:63:56"
# The first that matches counts.
# fmt: off
ENCODINGS = (
    _encoding("VOP1", "0111111", 4, _vop1, "src0:8:0 op:16:9 vdst:24:17"),
    _encoding("VOPC", "0111110", 4, _vopc, "src0:8:0 vsrc1:16:9 op:24:17"),
    _encoding("VOP2", "0", 4, _vop2, "src0:8:0 vsrc1:16:9 vdst:24:17 op:30:25"),
    _encoding("SOP1", "101111101", 4, _sop1, "src0:7:0 op:15:8 sdst:22:16"),
    _encoding("SOPC", "101111110", 4, _sopc, "src0:7:0 src1:15:8 op:22:16"),
    _encoding("SOPP", "101111111", 4, _sopp, "imm:15:0 op:22:16"),
    _encoding("SOPK", "1011", 4, _sopk, "imm:15:0 sdst:22:16 op:27:23"),
    _encoding("SOP2", "10", 4, _sop2, "src0:7:0 src1:15:8 sdst:22:16 op:29:23"),
    _encoding("VOPD", "110010", 8, _vopd, _VOPD),
    _encoding("VOP3P", "11001100", 8, _vop3p,
              f"{_VOP3} neg_hi:10:8 opsel:13:11 opsel_hi2:14:14 op:22:16 opsel_hi:60:59"),
    _encoding("VOP3", "110101", 8, _vop3, f"{_VOP3} abs:10:8 opsel:14:11 sdst:14:8 op:25:16 omod:60:59"),
    _encoding("DS", "110110........0", 8, _ds, _DS),
    _encoding("FLAT", "110111........00", 8, _flat, _FLAT),
    _encoding("SCRATCH", "110111........01", 8, _scratch, _FLAT),
    _encoding("GLOBAL", "110111........10", 8, _global, _FLAT),
    _encoding("MUBUF", "111000", 8, _mubuf, "op:25:18"),
    _encoding("SMEM", "111101", 8, _smem, "sbase:5:0 sdata:12:6 op:25:18 offset:52:32 soffset:63:57"),
)
# fmt: on


def decode(code: bytes) -> Instruction:
    """The instruction at the start of `code`."""
    words = int.from_bytes(code[:MAX_BYTES], "little")
    first = words & 0xFFFF_FFFF
    bits = f"{first:032b}"
    encoding = next((encoding for encoding in ENCODINGS if encoding.matches(bits)), None)
    if encoding is None:
        raise SimulatorFault(f"unknown instruction {first:#010x}")
    fields = {name: words >> lo & (2 << hi - lo) - 1 for name, (hi, lo) in encoding.fields.items()}
    try:
        parts = encoding.parts(Fields(**fields, literal=words >> 8 * encoding.size & 0xFFFF_FFFF))
    except KeyError:
        opcode = " and ".join(str(fields[name]) for name in ("op", "opx", "opy") if name in fields)
        raise SimulatorFault(f"unknown instruction {first:#010x} ({encoding.name} {opcode})") from None
    codes = {x.code for part in parts for x in part.sources if x.role is not Role.IMMEDIATE}
    if codes.intersection(_DATA_PARALLEL):
        raise SimulatorFault(f"unknown instruction {first:#010x} ({parts[0].operation.name} with DPP)")
    return Instruction(encoding.size + 4 * (LITERAL in codes), tuple(parts))
