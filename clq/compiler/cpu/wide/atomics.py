"""Atomics: a lane at a time, or once for the whole pack if all lanes have the same address."""

from collections.abc import Sequence
from functools import partial

from clq.compiler.analysis import intervals
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.gathers import outside
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.serial import for_each_lane
from clq.compiler.cpu.wide.shuffles import concatenate
from clq.compiler.ir.kernel import access_bytes
from clq.compiler.ir.memory import COMBINE
from clq.compiler.ir.values import Value, const, element_type, is_integer


def access_atomically(access: PackAccess) -> Sequence[Lane]:
    instr, offset = access.instr, access.offset
    combines = instr.attr.operation in COMBINE and is_integer(access.type) and not access.granule
    if isinstance(offset, Value) and is_uniform(offset) and combines:
        return [_combined(access, offset)]
    in_a_loop = partial(
        for_each_lane,
        access.lanes,
        access.mask,
        [offset, *access.operands],
        [access.type] * (instr.op != "store"),
        lambda lane, scalars: access.scalar(lane).access(instr, scalars[0], scalars[1:]),
    )
    if not access.chunk.plan.unrolls_atomics or instr.op != "atomic":
        return in_a_loop()
    lanes, build = access.lanes, access.build
    is_full = lanes.all(access.mask)
    if access.checked:
        out_of_bounds = outside(lanes, lanes.vector(offset), access.size, access_bytes(instr))
        is_full = build.binary("and", is_full, build.negate(lanes.any(out_of_bounds)))
    return build.either(is_full, partial(_in_every_lane, access), in_a_loop)


def _in_every_lane(access: PackAccess) -> list[Value]:
    """From registers, since no load can start before a locked instruction has ended.

    Assumes that all lanes are on, and in bounds.
    """
    build, lanes = access.build, access.lanes
    inputs = [lanes.vector(each) for each in (access.offset, *access.operands)]
    results: list[Value] = []
    for lane in range(lanes.width):
        offset, *operands = (
            build.emit("extract", element_type(each.type), (each, const("i32", lane))) for each in inputs
        )
        results += access.scalar(const("i64", lane)).touch(access.instr, offset, operands)
    return concatenate(lanes, results)


def _combined(access: PackAccess, offset: Value) -> Lane:
    """One atomic for the pack, with a prefix scan that gives each lane what it would have seen in its turn.

    Assumes an associative operation on integers, so not `fadd`. Lanes that are off add its identity.
    """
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
