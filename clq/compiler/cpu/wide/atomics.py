"""Atomics: a lane at a time, or once for the whole pack if all lanes have the same address."""

from collections.abc import Sequence

from clq.compiler.cpu.machine import COMBINE
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.serial import by_lane
from clq.compiler.ir import intervals
from clq.compiler.ir.values import Value, const, is_integer


def access_atomically(access: PackAccess) -> Sequence[Lane]:
    instr, offset = access.instr, access.offset
    combines = instr.attr.operation in COMBINE and is_integer(access.type) and not access.granule
    if isinstance(offset, Value) and is_uniform(offset) and combines:
        return [_combined(access, offset)]
    return by_lane(
        access.lanes,
        access.mask,
        [offset, *access.operands],
        [access.type] * (instr.op != "store"),
        lambda lane, scalars: access.scalar(lane).access(instr, scalars[0], scalars[1:]),
    )


def _combined(access: PackAccess, offset: Value) -> Lane:
    """Each lane gets what it would have seen in its turn."""
    build, lanes, width = access.build, access.lanes, access.lanes.width
    op = COMBINE[access.instr.attr.operation]
    least, most = intervals.everything(access.type)
    identity = {"and": -1, "llvm.umin": -1, "llvm.smin": most, "llvm.smax": least}.get(op, 0)
    neutral = lanes.vector(const(access.type, identity))

    def shifted(vector: Value, by: int) -> Value:
        return lanes.shuffle(vector, neutral, [lane - by if lane >= by else width for lane in range(width)])

    sums = lanes.vector(lanes.select(access.mask, access.operands[0], neutral))
    for step in range((width - 1).bit_length()):
        sums = build.binary("add" if op == "sub" else op, sums, shifted(sums, 1 << step))

    def update() -> Sequence[Value]:
        first = build.emit("llvm.cttz", "i32", (lanes.bit_mask(access.mask),), ", i1 false")
        total = build.emit("extract", access.type, (sums, const("i32", width - 1)))
        return access.scalar(build.resize(first, "i64")).access(access.instr, offset, [total])

    (old,) = build.either(lanes.any(access.mask), update, access.zeros)
    return lanes.binary(op, old, shifted(sums, 1))
