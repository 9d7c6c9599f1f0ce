"""Whether a condition holds for a whole chunk."""

from collections import defaultdict
from collections.abc import Callable

from clq.compiler.analysis.intervals import everything
from clq.compiler.cpu.lowering.builder import split_constant
from clq.compiler.cpu.wide.lanes import Strided, is_uniform
from clq.compiler.cpu.wide.packs import Packs, Wide
from clq.compiler.ir.fold import SWAPPED
from clq.compiler.ir.values import TRUE, Value


def unanimous(packs: Packs, condition: Value, value_of: Callable[[Value], Wide], mask: Wide) -> Value:
    """True only if it holds in every lane that is on. It may be false on account of a lane that is off."""
    if condition.op == "icmp" and condition.attr not in ("eq", "ne"):
        a, b = map(value_of, condition.args)
        for test, counter, bound in (condition.attr, a, b), (SWAPPED[condition.attr], b, a):
            if found := _by_extremes(packs, test, counter, bound):
                return found
    return packs.build.negate(packs.any(packs.both(mask, packs.negate(value_of(condition)))))


def _by_extremes(packs: Packs, test: str, counter: Wide, bound: Wide) -> Value | None:
    """A strided value against a scalar needs no vector: unless it wraps, the nearest lane decides."""
    build, end = packs.build, bound[0]
    if len(bound) > 1 or not (isinstance(end, Value) and is_uniform(end)):
        return None
    holds: Value = TRUE
    addends: dict[Value, list[int]] = defaultdict(list)
    for lane in counter:
        if not isinstance(lane, Strided) or lane.speculative:
            return None
        root, start = split_constant(lane.base)
        addends[root] += [start + delta for delta in lane.deltas]
        holds = build.binary("and", holds, lane.guard)
    least, most = everything(end.type)
    for root, found in addends.items():
        lowest, spread = build.binary("add", root, min(found)), max(found) - min(found)
        if spread > most:
            return None
        in_order = build.within(lowest, 0 if test[0] == "u" else least, most - spread)
        nearest = build.binary("add", lowest, spread if test[1] == "l" else 0)
        holds = build.binary("and", holds, build.binary("and", in_order, build.compare(test, nearest, end)))
    return holds
