"""Proves that no two work-items touch the same bytes of a buffer, as with `x[y * width + i]`.

An offset is taken modulo 2^32, where it is exactly a sum of ids times numbers of the launch, whatever wraps
and whichever way an index is extended. Offsets that differ there differ in full. They do if the ids are
digits of a mixed radix: each one's step is more than all with smaller steps can add up to.
"""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from clq.compiler import abi
from clq.compiler.analysis.intervals import hull
from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.analysis.uses import defining_blocks
from clq.compiler.ir.arithmetic import divide
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import IDS, Kernel, access_bytes
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.values import FALSE, Block, Const, Instr, Phi, Value, bits, const
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.reader.primitives import group_count

_WORD = "i32"
_ZERO, _ONE = const(_WORD, 0), const(_WORD, 1)
_MAX_DEPTH, _MAX_DIGITS = 32, 10
_MAX_FACTOR = 1 << 29  # so that no sum of products wraps
_FAR = 1 << 40  # A clamp to this or more changes no index that is inside its object.


class _Sum(NamedTuple):
    steps: dict[Hashable, Value]  # of an id, as its operation and axis, or of any other value
    base: Value = _ZERO  # the same for all work-items
    constant: int = 0


class _Counter(NamedTuple):
    """As a term, the turns that a loop has made. It starts at 0 or more, and goes on while below `bound`."""

    phi: Phi
    start: Value
    step: Value
    bound: Value
    test: tuple[str, Value]


class Uniqueness:
    """For the kernel's own function. What it computes from the launch block goes into `build`."""

    def __init__(self, kernel: Kernel, build: Builder) -> None:
        loop_simplify(kernel.function)
        self._build, self._loops = build, Loops(kernel.function)
        self._ranges, self._homes = Ranges(kernel, self._loops), defining_blocks(kernel.function)
        self._sums: dict[Value, _Sum] = {}
        self._uniform: dict[Value, Value | None] = {}

    def holds(self, accesses: Sequence[Instr]) -> Value:
        """Of all accesses to one object: a condition on the launch."""
        sums = [self._sum(access.args[1], 0) for access in accesses]
        steps, base, _ = sums[0]
        if len(steps) > _MAX_DIGITS or any((each.steps, each.base) != (steps, base) for each in sums):
            return FALSE
        ends = (each.constant + access_bytes(access) for each, access in zip(sums, accesses, strict=True))
        span = max(ends) - min(each.constant for each in sums)
        digits = self._id_digits(steps)
        for value in (key for key in steps if isinstance(key, Value | _Counter)):
            digits.append((steps[value], self._count(value, [self._homes[each] for each in accesses])))
        return self._is_mixed_radix(digits, span) if span < _MAX_FACTOR else FALSE

    def _id_digits(self, steps: dict[Hashable, Value]) -> list[tuple[Value, Value]]:
        """Each with its step, and how many values it has."""
        build, digits = self._build, []
        for axis in range(3):
            whole, local, group = (
                steps.get((op, axis), _ZERO) for op in ("global_index", "local_id", "group_id")
            )
            size = build.launch(abi.LOCAL_SIZE + 8 * axis)
            if local is group is _ZERO:
                digits.append((whole, build.launch(abi.GLOBAL_SIZE + 8 * axis)))
            else:
                group = build.binary("add", group, build.binary("mul", whole, build.resize(size, _WORD)))
                digits += [(build.binary("add", local, whole), size), (group, group_count(build, axis))]
        return digits

    def _count(self, term: Value | _Counter, blocks: list[Block]) -> Value:
        """How many values any other term may have in these blocks."""
        if isinstance(term, Value):
            low, high = reduce(hull, [self._ranges.of(term, block) for block in blocks])
            return const("i64", min(high - low + 1, _MAX_FACTOR))
        build, many = self._build, const("i64", _MAX_FACTOR)
        if not all(term.test in self._ranges.conditions(term.phi, block) for block in blocks):
            return many
        last, step = (build.resize(each, "i64") for each in (build.binary("sub", term.bound, 1), term.step))
        is_small = [build.compare("ult", each, _MAX_FACTOR) for each in (last, build.binary("sub", step, 1))]
        count = build.binary("add", divide(build, "udiv", last, step), 1)
        return build.select(build.binary("and", *is_small), count, many)

    def _counter(self, phi: Phi) -> _Counter | None:
        loop = self._loops.by_header.get(self._homes[phi]) if self._loops.reducible else None
        step = step_of(phi, loop) if loop else None
        if not loop or not step or not (step := self._same_for_all(step, 0)):
            return None
        start = phi.incoming[loop.preheader]
        for test, limit in self._ranges.conditions(phi, loop.latches[0]):
            is_below = test == "ult" or (test == "slt" and self._ranges.of(start, loop.preheader)[0] >= 0)
            if is_below and (bound := self._same_for_all(limit, 0)):
                return _Counter(phi, start, step, bound, (test, limit))
        return None

    def _is_mixed_radix(self, digits: list[tuple[Value, Value]], span: int) -> Value:
        build = self._build
        both = partial(build.binary, "and")
        conditions, reaches = [], []
        for step, count in digits:
            size = build.resize(build.emit("llvm.abs", _WORD, (step,), ", i1 false"), "i64")
            is_single = build.compare("eq", count, 1)
            if step is _ZERO:
                conditions.append(is_single)
                continue
            fits = both(*(build.compare("ult", each, _MAX_FACTOR) for each in (size, count)))
            conditions.append(build.binary("or", is_single, fits))
            reaches.append((size, is_single, build.binary("mul", size, build.binary("sub", count, 1))))
        total: Value = const("i64", span)
        for index, (size, is_single, reach) in enumerate(reaches):
            below: Value = const("i64", span)
            for other, _, its_reach in reaches[:index] + reaches[index + 1 :]:
                is_lower = build.compare("ule", other, size)
                below = build.binary("add", below, build.select(is_lower, its_reach, const("i64", 0)))
            conditions.append(build.binary("or", is_single, build.compare("uge", size, below)))
            total = build.binary("add", total, reach)
        return reduce(both, [*conditions, build.compare("ule", total, 1 << 32)])

    def _same_for_all(self, value: Value, depth: int) -> Value | None:
        """A copy of it, if only the launch block decides it."""
        if isinstance(value, Const):
            return value
        if value not in self._uniform:
            self._uniform[value] = None
            if (
                depth < _MAX_DEPTH
                and value.op
                and is_pure(value.op)
                and value.op not in (*IDS, "unset", "call")
            ):
                args = [self._same_for_all(arg, depth + 1) for arg in value.args]
                if all(args):
                    self._uniform[value] = self._build.emit(
                        value.op, value.type, list(filter(None, args)), value.attr
                    )
        return self._uniform[value]

    def _sum(self, value: Value, depth: int) -> _Sum:
        if value not in self._sums:
            self._sums[value] = self._take_apart(value, depth + 1) or _Sum({value: _ONE})
        return self._sums[value]

    def _take_apart(self, value: Value, depth: int) -> _Sum | None:
        """Of a value of 32 bits or more."""
        build, op, args = self._build, value.op, value.args
        if isinstance(value, Const):
            return _Sum({}, constant=const(_WORD, value.value).signed)
        if op in ("global_index", "local_id", "group_id"):
            return _Sum({(op, value.attr): _ONE})
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, Phi) and (counter := self._counter(value)):
            start = self._sum(counter.start, depth)
            return start._replace(steps=start.steps | {counter: build.resize(counter.step, _WORD)})
        if op in ("add", "sub"):
            a, b = (self._sum(arg, depth) for arg in args)
            steps = {
                key: build.binary(op, a.steps.get(key, _ZERO), b.steps.get(key, _ZERO))
                for key in a.steps | b.steps
            }
            added = a.constant + (b.constant if op == "add" else -b.constant)
            return _Sum(steps, build.binary(op, a.base, b.base), added)
        is_far_clamp = (
            op in ("llvm.smin", "llvm.smax") and isinstance(args[1], Const) and abs(args[1].signed) >= _FAR
        )
        if is_far_clamp or (op in ("sext", "zext", "trunc") and bits(args[0].type) >= 32):
            return self._sum(args[0], depth)
        for scaled, other in (args, args[::-1]) if op == "mul" else ():
            if factor := self._same_for_all(other, 0):
                return self._scaled(self._sum(scaled, depth), build.resize(factor, _WORD))
        uniform = self._same_for_all(value, 0)
        return _Sum({}, build.resize(uniform, _WORD)) if uniform else None

    def _scaled(self, terms: _Sum, factor: Value) -> _Sum:
        build = self._build
        steps = {key: build.binary("mul", step, factor) for key, step in terms.steps.items()}
        if isinstance(factor, Const):
            return _Sum(steps, build.binary("mul", terms.base, factor), terms.constant * factor.signed)
        return _Sum(steps, build.binary("mul", build.binary("add", terms.base, terms.constant), factor))
