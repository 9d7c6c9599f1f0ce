"""Loads of neighbouring fields at an address that follows no pattern, as one gather of whole records."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from clq.compiler.cpu.lowering.builder import split_constant
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.gathers import Gather, outside
from clq.compiler.cpu.wide.words import Words
from clq.compiler.ir.kernel import access_bytes
from clq.compiler.ir.values import Const, Instr, Value, size_of

_MAX_ELEMENTS, _MAX_BYTES = 8, 32
_NEAR = 1 << 20


class Field(NamedTuple):
    """Loads of one `record` are their `place`s apart, if any one's offset is from 0 up to `limit`."""

    record: Hashable
    place: int
    limit: int | None = None


def field_of(load: Instr) -> Field:
    """As in `p[i].y`, or in `p[i + 1]`, whose index could wrap."""
    root, place = split_constant(load.args[1])
    index, scale = root, 1
    if root.op == "mul" and isinstance(factor := root.args[1], Const):
        index, scale = root.args[0], factor.signed
    if index.op == "sext" and index.args[0].type == "i32" and 0 < scale < _NEAR and abs(place) < _NEAR:
        inner, addend = split_constant(index.args[0])
        if abs(addend) < _NEAR:  # So below the limit, no index of the record is near either end of its type.
            return Field((inner, scale), place + addend * scale, scale * ((1 << 31) - 4 * _NEAR))
    return Field(root, place)


def fit_one_record(loads: Sequence[Instr]) -> bool:
    fields, step = list(map(field_of, loads)), size_of(loads[0].type)
    is_alike = all(
        each.record == fields[0].record and not (each.place - fields[0].place) % step for each in fields
    )
    return is_alike and _span(loads) <= min(_MAX_BYTES, _MAX_ELEMENTS * step)


def _span(loads: Sequence[Instr]) -> int:
    places = [field_of(each).place for each in loads]
    return max(place + access_bytes(each) for place, each in zip(places, loads, strict=True)) - min(places)


def gather_records(members: Sequence[PackAccess]) -> None:
    """The members have one mask, and `fit_one_record`. Where it is not whole inside, each is done alone.

    A record is padded to a power of two of elements, so that it is one load.
    """
    first = min(members, key=lambda each: field_of(each.instr).place)
    lanes, build, step, field = first.lanes, first.build, size_of(first.type), field_of(first.instr)
    span = _span([each.instr for each in members])
    padded = 1 << (span - 1).bit_length()
    offsets, words = lanes.vector(first.offset), Words(lanes, first.type, range(0, padded, step))
    known = first.size.value if isinstance(first.size, Const) else 0
    for member in members:
        first.chunk.gathers[member.instr] = None

    def together() -> list[Value]:
        gather = Gather(
            first.chunk, lanes, first.base, offsets, first.mask, is_small=0 < known < 1 << 31, readable=known
        )
        elements = words.split(gather.load(words.type, len(words.shifts)))
        starts = [(field_of(each.instr).place - field.place) // step for each in members]
        return [elements[at + n] for at, each in zip(starts, members, strict=True) for n in range(each.count)]

    def alone() -> list[Value]:
        is_rare = padded == span  # Else the last record comes here, and lists are often padded with it.
        return [v for each in members for v in (each.via_slow_path() if is_rare else each.checked_gather())]

    size = build.binary("llvm.umin", first.size, field.limit) if field.limit else first.size
    is_astray = lanes.any(lanes.binary("and", first.mask, outside(lanes, offsets, size, padded)))
    results = build.either(is_astray, alone, together, likely=False)
    for member in members:
        member.results, results = results[: member.count], results[member.count :]
