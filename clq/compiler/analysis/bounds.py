"""Intervals whose ends are computed from the launch block, for builds that do not know its sizes."""

from functools import partial, reduce
from typing import NamedTuple

from clq.compiler import abi
from clq.compiler.analysis import intervals
from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.ir.arithmetic import divide
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.values import TRUE, Block, Const, Phi, Value, bits, const, is_integer

_MAX_DEPTH, _MAX_STEPS = 40, 20_000
_ZERO = const("i64", 0)
_SHIFTS = ("lshr", "ashr")
_BY_BOTH_ENDS = {
    "llvm.smin": "llvm.smin",
    "llvm.umin": "llvm.smin",
    "llvm.smax": "llvm.smax",
    "llvm.umax": "llvm.smax",
}
_WITHOUT_GUARD = ("add", "sub", "mul", "and", "or", "xor", "trunc", "zext", "sext", *_BY_BOTH_ENDS)


class Bound(NamedTuple):
    """If `valid` holds for a launch, the signed value is from `low` to `high`, which are i64s."""

    low: Value
    high: Value
    valid: Value = TRUE


class Bounds:
    """As `Ranges`, on which it falls back, with the same assumptions. It emits the ends into `build`.

    A rule's `valid` says that nothing wraps. Where that is false for the `example`, a launch block's words,
    the rule is not used. If `low` is above `high`, no work-item gets there, and any conclusion is right.
    """

    def __init__(self, kernel: Kernel, loops: Loops, build: Builder, example: dict[int, int]) -> None:
        self._ranges, self._loops, self._build = Ranges(kernel, loops), loops, build
        self._homes = {phi: block for block in kernel.function.blocks for phi in block.phis}
        self._memo: dict[tuple[Value, Block], Bound] = {}
        self._assumed: dict[Value, Bound] = {}  # of the phis that are being worked out
        self._folder, self._folded = Builder(Block(), example), dict[Value, Value]()
        self._steps = 0

    def holds(self, condition: Value) -> bool:
        """In the example."""
        for instr in self._build.block.instrs[len(self._folded) :]:
            args = [self._folded.get(arg, arg) for arg in instr.args]
            self._folded[instr] = self._folder.emit(instr.op, instr.type, args, instr.attr)
        return self._folded.get(condition, condition) is TRUE

    def within(self, value: Value, block: Block, low: Value | int, high: Value | int) -> Value:
        """A condition on the launch block under which the value is in an interval."""
        return self._inside(self._of(value, block, 0), low, high).valid

    def _all(self, *conditions: Value) -> Value:
        return reduce(lambda a, b: self._build.binary("and", a, b), dict.fromkeys(conditions))

    def _inside(self, bound: Bound, low: Value | int, high: Value | int) -> Bound:
        compare = self._build.compare
        valid = self._all(bound.valid, compare("sge", bound.low, low), compare("sle", bound.high, high))
        return bound._replace(valid=valid)

    def _at_least(self, bound: Bound, low: int) -> Bound:
        return bound._replace(valid=self._all(bound.valid, self._build.compare("sge", bound.low, low)))

    def _point(self, value: Value, valid: Value = TRUE) -> Bound:
        wide = self._build.resize(value, "i64", signed=True)
        return Bound(wide, wide, valid)

    def _of(self, value: Value, block: Block, depth: int) -> Bound:
        if isinstance(value, Const):
            return self._point(value)
        key = value, self._ranges.context(block)
        if key in self._memo:
            return self._memo[key]
        self._steps += 1
        is_spent = depth > _MAX_DEPTH or self._steps > _MAX_STEPS
        result = self._assumed.get(value) or (None if is_spent else self._derived(value, block, depth + 1))
        if result is None or not self.holds(result.valid):
            low, high = self._ranges.of(value, block)
            result = Bound(const("i64", low), const("i64", high))
        self._memo[key] = result  # Stored first, since two values may restrict each other.
        for test, other in (
            () if is_spent or result.low is result.high else self._ranges.conditions(value, block)
        ):
            if bits(other.type) <= 64:
                narrowed = self._restricted(result, test, other, self._of(other, block, depth + 1))
                result = narrowed if self.holds(narrowed.valid) else result
        self._memo[key] = result
        return result

    def _derived(self, value: Value, block: Block, depth: int) -> Bound | None:
        op, build = value.op, self._build
        if isinstance(value, Phi):
            return self._of_phi(value, depth)
        if op == "launch":
            known = isinstance(self._folder.launch(value.attr, value.type), Const)
            return self._point(build.launch(value.attr, value.type)) if known else None
        if op in ("global_index", "local_id", "group_id"):
            return self._of_id(op, value.attr)
        operands = value.args[op == "select" :]
        has_rule = op in (*_WITHOUT_GUARD, *_SHIFTS, "select", "udiv", "sdiv", "urem", "srem")
        if not has_rule or not all(is_integer(each.type) and 1 < bits(each.type) <= 64 for each in operands):
            return None
        found = [self._of(operand, block, depth) for operand in operands]
        if op in _WITHOUT_GUARD and all(each.low is each.high for each in found):
            args = [build.resize(each.low, arg.type) for each, arg in zip(found, operands, strict=True)]
            return self._point(build.emit(op, value.type, args), self._all(*(each.valid for each in found)))
        if op == "trunc":
            return self._inside(found[0], *intervals.everything(value.type))
        if op in ("sext", "zext"):
            return found[0] if op == "sext" else self._at_least(found[0], 0)
        return self._binary(value, *found)

    def _of_id(self, op: str, axis: int) -> Bound:
        build = self._build
        whole, group = (build.launch(start + 8 * axis) for start in (abi.GLOBAL_SIZE, abi.LOCAL_SIZE))
        last = build.binary("add", group if op == "local_id" else whole, -1)
        valid = build.compare("sge", last, 0)
        return Bound(_ZERO, divide(build, "udiv", last, group) if op == "group_id" else last, valid)

    def _binary(self, value: Value, a: Bound, b: Bound) -> Bound | None:
        op, build = value.op, self._build
        if op in ("add", "sub", "mul"):
            return self._arithmetic(op, value.type, a, b)
        if op == "select":
            return self._hull(a, b)
        if op in _BY_BOTH_ENDS:
            a, b = (self._at_least(each, 0) if op[5] == "u" else each for each in (a, b))
            low, high = (build.binary(_BY_BOTH_ENDS[op], *ends) for ends in zip(a[:2], b[:2], strict=True))
            return Bound(low, high, self._all(a.valid, b.valid))
        if op in _SHIFTS and isinstance(value.args[1], Const):
            a = self._at_least(a, 0) if op == "lshr" else a
            return Bound(build.binary("ashr", a.low, b.low), build.binary("ashr", a.high, b.low), a.valid)
        if op in ("and", "urem"):
            b = self._at_least(b, op == "urem")
            return Bound(_ZERO, build.binary("sub", b.high, int(op == "urem")), b.valid)
        if op in ("udiv", "sdiv", "srem"):
            valid = self._all(self._at_least(a, 0).valid, self._at_least(b, 1).valid)
            if op == "srem":
                return Bound(_ZERO, build.binary("add", b.high, -1), valid)
            return Bound(divide(build, "udiv", a.low, b.high), divide(build, "udiv", a.high, b.low), valid)
        return None

    def _hull(self, a: Bound, b: Bound) -> Bound:
        low, high = (
            self._build.binary("llvm.smin", a.low, b.low),
            self._build.binary("llvm.smax", a.high, b.high),
        )
        return Bound(low, high, self._all(a.valid, b.valid))

    def _arithmetic(self, op: str, type: str, a: Bound, b: Bound) -> Bound:
        """At twice the width, where it is exact."""
        build, wide = self._build, "i64" if bits(type) <= 32 else "i128"
        first, second = ([build.resize(end, wide, signed=True) for end in each[:2]] for each in (a, b))
        if op != "mul":
            low, high = (
                build.binary(op, *ends)
                for ends in zip(first, second[:: 1 if op == "add" else -1], strict=True)
            )
        elif isinstance(factor := second[0], Const) and factor is second[1]:
            low, high = (build.binary(op, end, factor) for end in first[:: 1 if factor.signed >= 0 else -1])
        else:
            products = dict.fromkeys(build.binary(op, x, y) for x in first for y in second)
            low, high = (reduce(partial(build.binary, pick), products) for pick in ("llvm.smin", "llvm.smax"))
        exact = self._inside(Bound(low, high, self._all(a.valid, b.valid)), *intervals.everything(type))
        return Bound(build.resize(low, "i64"), build.resize(high, "i64"), exact.valid)

    def _restricted(self, a: Bound, test: str, other: Value, b: Bound) -> Bound:
        """What is left of `a` once `a test other` holds. A strict end that wraps restricts nothing."""
        build, strict = self._build, int(test[-1] == "t")
        if test == "source":  # `other` extends it, or adds a constant
            type = other.args[0].type
            if other.op == "add":
                b = self._arithmetic("sub", type, b, self._point(other.args[1]))
            test, b = "eq", self._inside(b, *intervals.everything(type))
        low, high, valid = a
        if test == "ne":
            if b.low is not b.high:
                return a
            at_low, at_high = (build.resize(build.compare("eq", end, b.low), "i64") for end in (low, high))
            return Bound(
                build.binary("add", low, at_low),
                build.binary("sub", high, at_high),
                self._all(valid, b.valid),
            )
        if test[0] == "u":
            b = self._at_least(b, 0)
            if test[1] == "l":
                low = build.binary("llvm.smax", low, 0)
            else:
                valid = self._at_least(a, 0).valid
        if test[1] != "g":
            high = build.binary("llvm.smin", high, build.binary("sub", b.high, strict))
        if test[1] != "l":
            low = build.binary("llvm.smax", low, build.binary("add", b.low, strict))
        return Bound(low, high, self._all(valid, b.valid))

    def _of_phi(self, phi: Phi, depth: int) -> Bound | None:
        home = self._homes[phi]
        loop = self._loops.by_header.get(home)
        if loop is None:
            return reduce(self._hull, (self._of(value, pred, depth) for pred, value in phi.incoming.items()))
        if step_of(phi, loop) is None:
            return None
        # By induction: a counter that is not below its first value, nor makes the next one so, never is.
        first, latch = self._of(phi.incoming[loop.preheader], loop.preheader, depth), loop.latches[0]
        least, most = (const("i64", end) for end in intervals.everything(phi.type))
        for assumed in Bound(first.low, most), Bound(least, first.high):
            memo, self._memo, self._assumed[phi] = self._memo, {}, assumed
            following = self._of(phi.incoming[latch], latch, depth)
            self._memo = memo
            del self._assumed[phi]
            result = self._hull(first, self._inside(following, assumed.low, assumed.high))
            if self.holds(result.valid):
                return result
        return None
