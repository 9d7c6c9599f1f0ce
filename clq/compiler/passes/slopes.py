"""How much each integer changes when one value goes up by 1. It guides choices, and need not be exact."""

from collections import defaultdict
from collections.abc import Callable

from clq.compiler.ir.values import Block, Const, Phi, Value, operands_of

Slopes = dict[Value, int | None]  # None: by no constant amount

_FOLLOW_FIRST = frozenset({"sext", "zext", "trunc", "urem", "srem", "and", "or", "xor"})
_ROUNDS_DOWN = frozenset({"udiv", "sdiv", "lshr", "ashr"})


def slopes(blocks: list[Block], is_source: Callable[[Value], bool]) -> Slopes:
    found: Slopes = defaultdict(int)
    for block in blocks * 2:  # the second round sees the loops' back edges
        for value in block.values():
            found[value] = 1 if is_source(value) else _slope(value, found)
    return found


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
