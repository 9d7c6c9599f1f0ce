"""The values that each integer may have in each block, given the branches that lead there."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import islice

from clq.compiler import abi
from clq.compiler.analysis import intervals
from clq.compiler.analysis.intervals import Interval, everything, hull
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.fold import NEGATED, SWAPPED
from clq.compiler.ir.kernel import IDS, Kernel
from clq.compiler.ir.values import FALSE, TRUE, Block, Const, Phi, Value, is_integer

_MAX_DEPTH = 24
_MAX_CONDITIONS, _MAX_APPLIED = 96, 16  # on one value
_MAX_TERMS = 128  # of one condition


def id_interval(op: str, axis: int, words: dict[int, int]) -> Interval:
    """Assumes that no work-group has more than 65,536 work-items along an axis."""
    whole = words.get(abi.GLOBAL_SIZE + 8 * axis, 1 << 63)
    group = words.get(abi.LOCAL_SIZE + 8 * axis)
    counts = {"global_index": whole, "local_id": group or 1 << 16, "group_id": -(-whole // (group or 1))}
    counts |= {"sub_group_id": 1 << 16, "sub_group_local_id": 64}
    return 0, min(counts[op], 1 << 63) - 1


def step_of(phi: Phi, loop: Loop) -> Value | None:
    """What each iteration adds to a phi of the header."""
    following = phi.incoming[loop.latches[0]]
    if following.op == "add" and phi in following.args:
        return following.args[following.args[0] is phi]
    return None


class Ranges:
    """An interval for each integer in each block that its definition dominates. Needs loops in normal form.

    It rests on SSA form: where a value is available, its operands still have the values that it was made
    from, so a later branch on them bounds it too. Nothing is assumed of memory or of overflow. In
    irreducible code a phi may be anything.
    """

    def __init__(self, kernel: Kernel, loops: Loops) -> None:
        self._words, self._loops, self._dominators = kernel.words, loops, loops.dominators
        self._conditions: dict[Value, list[tuple[Block, str, Value]]] = defaultdict(list)
        self._context: dict[Block, Block] = {}  # the nearest dominator that adds a condition
        self._phis: dict[Value, Interval] = {}
        self._memo: dict[tuple[Value, Block], Interval] = {}
        blocks = kernel.function.blocks
        for block in blocks:
            self._context[block] = self._context.get(self._dominators.parent[block], block)
            if len(block.preds) == 1 and len((pred := block.preds[0]).succs) == 2:
                self._assume(pred.operands[0], block is pred.succs[0], block)
        if loops.reducible:
            self._solve([(block, phi) for block in blocks for phi in block.phis if _is_number(phi)])

    def of(self, value: Value, block: Block) -> Interval:
        return self._of(value, self._context[block], 0)

    def context(self, block: Block) -> Block:
        """The same for blocks in which the same conditions hold."""
        return self._context[block]

    def conditions(self, value: Value, block: Block) -> list[tuple[str, Value]]:
        """Comparisons of the value that hold there, or "source" with a value that is made from it."""
        dominates = self._dominators.dominates
        holding = [
            (test, other) for at, test, other in self._conditions.get(value, ()) if dominates(at, block)
        ]
        del holding[_MAX_APPLIED // 2 : -_MAX_APPLIED // 2]  # The outermost and the nearest tell most.
        return holding

    def trips(self, loop: Loop) -> int | None:
        """How often its back edge can be taken at most."""
        counts = []
        for phi in filter(_is_number, loop.header.phis):
            if step := step_of(phi, loop):
                steps, (low, high) = self.of(step, loop.latches[0]), self.of(phi, loop.latches[0])
                if steps[0] * steps[1] > 0 and intervals.fits((low + steps[0], high + steps[1]), phi.type):
                    counts.append((high - low) // min(map(abs, steps)) + 1)
        return min(counts, default=None)

    def _assume(self, condition: Value, holds: bool, block: Block) -> None:
        """Takes a conjunction apart. Its terms may be shared, and so be exponentially many."""
        terms = [(condition, holds)]
        for condition, holds in islice(terms, _MAX_TERMS):
            args = condition.args
            if condition.op == "icmp" and _is_number(args[0]):
                test = condition.attr if holds else NEGATED[condition.attr]
                self._note(args[0], test, args[1], block)
                self._note(args[1], SWAPPED[test], args[0], block)
            elif condition.op == "unanimous" and holds:
                terms.append((args[0], True))
            elif condition.op == "xor" and args[1] is TRUE:
                terms.append((args[0], not holds))
            elif condition.op == ("and" if holds else "or"):
                terms += [(args[0], holds), (args[1], holds)]
            elif condition.op == "select" and args[1 + holds] is (FALSE if holds else TRUE):
                terms += [(args[0], holds), (args[2 - holds], holds)]

    def _note(self, value: Value, test: str, other: Value, block: Block) -> None:
        if not isinstance(value, Const) and len(self._conditions[value]) < _MAX_CONDITIONS:
            self._conditions[value].append((block, test, other))
            self._context[block] = block
            if value.op in ("sext", "zext") or (value.op == "add" and isinstance(value.args[1], Const)):
                self._note(value.args[0], "source", value, block)

    def _of(self, value: Value, context: Block, depth: int) -> Interval:
        if isinstance(value, Const):
            return value.signed, value.signed
        result = self._memo.get((value, context))
        if result is not None:
            return result
        if depth > _MAX_DEPTH:
            return everything(value.type)
        if isinstance(value, Phi):
            result = self._phis.get(value) or everything(value.type)
        elif value.op in IDS:
            result = id_interval(value.op, value.attr, self._words)
        else:
            result = intervals.transfer(value, lambda operand: self._of(operand, context, depth + 1))
        # Stored first, since two values may restrict each other.
        self._memo[value, context] = result
        for test, other in self.conditions(value, context) if value in self._conditions else ():
            bound = self._of(other, context, depth + 1)
            if test == "source":
                test, bound = "eq", _operand_interval(other, bound)
            result = intervals.restrict(result, test, bound)
        self._memo[value, context] = result
        return result

    def _solve(self, phis: list[tuple[Block, Phi]]) -> None:
        """Widens the loops' phis until they hold, then narrows them again."""
        rank = self._dominators.rank
        for block, phi in phis:
            self._phis[phi] = self._incoming(phi, [pred for pred in block.preds if rank[pred] < rank[block]])
        changed, rounds = bool(self._loops.by_header), 0
        while changed:
            changed, rounds = False, rounds + 1
            self._memo.clear()
            for block, phi in phis:
                old = self._phis[phi]
                new = hull(old, self._incoming(phi, block.preds))
                if new != old:
                    changed = True
                    self._phis[phi] = _widened(old, new, phi.type) if rounds < 8 else everything(phi.type)
                    if block not in self._loops.by_header and rounds < 8:
                        self._phis[phi] = new
        for _ in range(3 if rounds else 0):
            self._memo.clear()
            trips = cache(self.trips)  # once for each loop, however many counters it has
            for block, phi in phis:
                self._phis[phi] = intervals.restrict(self._phis[phi], "eq", self._narrowed(phi, block, trips))
        self._memo.clear()

    def _incoming(self, phi: Phi, preds: list[Block]) -> Interval:
        found = [self.of(phi.incoming[pred], pred) for pred in preds]
        return min(low for low, _ in found), max(high for _, high in found)

    def _narrowed(self, phi: Phi, block: Block, trips_of: Callable[[Loop], int | None]) -> Interval:
        result = self._incoming(phi, block.preds)
        loop = self._loops.by_header.get(block)
        if loop and (step := step_of(phi, loop)) and (trips := trips_of(loop)):
            travel = intervals.unwrapped("mul", (0, trips), self.of(step, loop.latches[0]))
            reach = intervals.unwrapped("add", self._incoming(phi, [loop.preheader]), travel)
            if intervals.fits(reach, phi.type):
                return intervals.restrict(result, "eq", reach)
        return result


def _is_number(value: Value) -> bool:
    return is_integer(value.type) and value.type != "i1"


def _widened(old: Interval, new: Interval, type: str) -> Interval:
    least, most = everything(type)
    low = new[0] if new[0] == old[0] else 0 if new[0] >= 0 else least
    return low, new[1] if new[1] == old[1] else most


def _operand_interval(value: Value, interval: Interval) -> Interval:
    """What an extension's or a constant addition's interval says about its operand."""
    type = value.args[0].type
    if value.op == "add" and isinstance(addend := value.args[1], Const):
        interval = interval[0] - addend.signed, interval[1] - addend.signed
    return interval if intervals.fits(interval, type) else everything(type)
