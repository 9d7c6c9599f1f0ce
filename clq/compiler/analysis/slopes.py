"""How much each integer changes when one value goes up by 1. It guides choices, and need not be exact."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import is_

from clq.compiler.analysis.ranges import step_of
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.memory import Space, target_of
from clq.compiler.ir.values import Block, Const, Instr, Phi, Value, operands_of

Slopes = dict[Value, int | None]  # None: by no constant amount

FAR_STEP = 2048  # bytes
_MAX_COUNTERS = 16  # each costs a walk over its loop
_FOLLOW_FIRST = frozenset({"sext", "zext", "trunc", "urem", "srem", "and", "or", "xor"})
_ROUNDS_DOWN = frozenset({"udiv", "sdiv", "lshr", "ashr"})


def slopes(blocks: list[Block], is_source: Callable[[Value], bool]) -> Slopes:
    found: Slopes = defaultdict(int)
    for block in blocks * 2:  # the second round sees the loops' back edges
        for value in block.values():
            found[value] = 1 if is_source(value) else _slope(value, found)
    return found


def steps(loop: Loop, accesses: list[Instr]) -> Iterator[int]:
    """By how many bytes the accesses move as the loop's counters do, where that is constant."""
    counters = [(phi, step) for phi in loop.header.phis if isinstance(step := step_of(phi, loop), Const)]
    for phi, step in counters[:_MAX_COUNTERS]:
        onward = slopes(loop.blocks, partial(is_, phi))
        yield from (abs(slope * step.signed) for each in accesses if (slope := onward[each.args[1]]))


def strides_over_pages(loop: Loop) -> bool:
    """As a walk down a column does, or a loop whose step is the global size. No prefetcher follows that."""
    loads = (instr for block in loop.blocks for instr in block.instrs if instr.op == "load")
    in_buffers = [load for load in loads if target_of(load).space is Space.BUFFER]
    return any(step >= FAR_STEP for step in steps(loop, in_buffers))


def _slope(value: Value, found: Slopes) -> int | None:
    op = value.op
    inputs = [found[operand] for operand in operands_of(value)[op == "select" :]]
    known = [slope for slope in inputs if slope is not None]
    if len(known) < len(inputs):
        return None
    moving = {slope for slope in known if slope}
    if not moving:
        return 0
    if op in ("add", "sub"):
        return known[0] + (known[1] if op == "add" else -known[1])
    if op == "mul" and isinstance(value.args[1], Const):
        return known[0] * value.args[1].signed
    if op in _ROUNDS_DOWN and not known[1]:
        return 0 if abs(known[0]) == 1 else None
    follows = op in _FOLLOW_FIRST or op.endswith(("min", "max")) or op == "select" or isinstance(value, Phi)
    return moving.pop() if follows and len(moving) == 1 else None
