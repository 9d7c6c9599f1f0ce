"""Loop versioning: a copy without the bounds checks that one test before the loop can do."""

from attrs import evolve

from clq.compiler.analysis import intervals
from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel, access_bytes, accessible_bytes, offset_limit
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import TRUE, Block, Const, Instr, Phi, Value, bits
from clq.compiler.lowering.polls import MAX_UNPOLLED
from clq.compiler.passes.cloning import copy_iteration, pass_through_memory
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.mem2reg import promote_slots

_MAX_SIZE = 80  # in a longer loop the checks do not matter
_MIN_TRIPS = 16
_FAR = 1 << 40


def version_loops(kernel: Kernel) -> bool:
    """A counted loop gets a copy without the checks that its first and last iterations settle.

    Assumes that an offset which is linear in the counter lies between its values at the two ends. That
    holds only if nothing wraps on the way, so the test before the loop asks that of every step. The copy
    is also short enough to need no poll. A loop with a barrier or a sub-group's operation stays single,
    since work-items that took different copies would not meet there.
    """
    function = kernel.function
    loop_simplify(function)
    loops = Loops(function)
    candidates = [loop for loop in loops.all() if loops.reducible and _is_candidate(loop)]
    if not candidates:
        return False
    ranges, chosen = Ranges(kernel, loops), {}
    for loop in candidates:
        if (ranges.trips(loop) or _MIN_TRIPS) >= _MIN_TRIPS and (ends := _Ends.of(kernel, loop)):
            settled = {
                instr
                for instr in _checked(loop)
                if ends.require_inside(instr) and kernel.fuel.take("hoists the check of", instr)
            }
            if settled:
                chosen[loop] = ends.build.emit("unanimous", "i1", (ends.condition,)), settled
                loop.preheader.instrs += ends.build.block.instrs
    if chosen:
        slots = pass_through_memory(function, loops, chosen)
        for loop, (condition, settled) in chosen.items():
            _add_unchecked_copy(loop, condition, settled)
        promote_slots(function, slots)
    return bool(chosen)


def _checked(loop: Loop) -> list[Instr]:
    return [
        instr
        for block in loop.blocks[1:]
        for instr in block.instrs
        if instr.op in ACCESSES and instr.attr.checked
    ]


def _is_candidate(loop: Loop) -> bool:
    is_simple = not (loop.children or is_convergent(loop.blocks))
    return is_simple and loop.size() <= _MAX_SIZE and bool(_checked(loop))


class _Ends:
    """The first and last values of expressions that are linear in a loop's counter, if `condition` holds."""

    def __init__(self, build: Builder, loop: Loop) -> None:
        self.build = build
        self.condition: Value = TRUE
        self._inside = {value for block in loop.blocks for value in block.values()}
        self._known: dict[Value, tuple[Value, Value] | None] = {}
        self._moving: set[Value] = set()

    @classmethod
    def of(cls, kernel: Kernel, loop: Loop) -> "_Ends | None":
        """For `while (counter < end)` with a counter that goes up by a constant."""
        header, ends = loop.header, cls(kernel.builder(Block()), loop)
        test = (
            header.operands[0] if [succ in loop.members for succ in header.succs] == [True, False] else None
        )
        if test is None or test.op != "icmp" or test.attr not in ("slt", "ult"):
            return None
        counter, end = test.args
        step = step_of(counter, loop) if isinstance(counter, Phi) and counter in header.phis else None
        if (
            not (isinstance(counter, Phi) and isinstance(step, Const) and step.signed > 0)
            or end in ends._inside
            or bits(counter.type) > 64
        ):
            return None
        build = ends.build
        first, stop = (
            build.resize(each, "i64", signed=True) for each in (counter.incoming[loop.preheader], end)
        )
        most = min(intervals.everything(counter.type)[1] - step.signed, _FAR)
        ends._require_within((first, stop), 0, most)
        ends._require(
            build.compare("sle", build.binary("sub", stop, first), MAX_UNPOLLED // loop.size() * step.signed)
        )
        ends._known[counter] = first, build.binary("llvm.smax", first, build.binary("add", stop, -1))
        ends._moving.add(counter)
        return ends

    def _require(self, condition: Value) -> None:
        self.condition = self.build.binary("and", self.condition, condition)

    def _require_within(self, values: tuple[Value, ...], low: int, high: int) -> None:
        for value in values:
            self._require(self.build.compare("ule", self.build.binary("sub", value, low), high - low))

    def require_inside(self, access: Instr) -> bool:
        before = self.condition, dict(self._known)
        offsets = self._at_ends(access.args[1])
        if offsets is None:
            self.condition, self._known = before
            return False
        limit = offset_limit(self.build, accessible_bytes(self.build, access), access_bytes(access))
        for offset in offsets:
            self._require(self.build.compare("ult", offset, limit))
        return True

    def _at_ends(self, value: Value) -> tuple[Value, Value] | None:
        if value not in self._known:
            self._known[value] = self._compute(value)
        return self._known[value]

    def _compute(self, value: Value) -> tuple[Value, Value] | None:
        build, op = self.build, value.op
        if op == "launch" or value not in self._inside:
            invariant = build.launch(value.attr, value.type) if value in self._inside else value
            return (wide := build.resize(invariant, "i64", signed=True)), wide
        if op not in ("add", "sub", "mul", "sext", "zext"):
            return None
        operands = [ends for ends in map(self._at_ends, value.args) if ends]
        moving = sum(arg in self._moving for arg in value.args)
        if len(operands) < len(value.args) or (op == "mul" and moving > 1):
            return None
        self._moving.update([value] * moving)
        if op in ("sext", "zext"):
            self._require_within(operands[0] if op == "zext" else (), 0, _FAR)
            return operands[0]
        for arg, ends in zip(value.args, operands, strict=True):
            if (
                bits(arg.args[0].type if arg.op == "sext" else arg.type) > 32
            ):  # small enough that 64 bits cannot overflow
                self._require_within(ends, *intervals.everything("i32" if op == "mul" else "i48"))
        first, last = (build.binary(op, *pair) for pair in zip(*operands, strict=True))
        if bits(value.type) < 64:
            self._require_within((first, last), *intervals.everything(value.type))
        return first, last


def _add_unchecked_copy(loop: Loop, condition: Value, settled: set[Instr]) -> None:
    header, (latch,), before = loop.header, loop.latches, loop.preheader
    phis = {phi: Phi(phi.type, {before: phi.incoming[before]}) for phi in header.phis}
    values: dict[Value, Value] = dict(phis.items())
    blocks = copy_iteration(loop, values)
    blocks[header].phis = list(phis.values())
    blocks[header].instrs.append(Instr("short", "void", ()))
    blocks[latch].jump(blocks[header])
    for phi, copy in phis.items():
        copy.incoming[blocks[latch]] = values.get(phi.incoming[latch], phi.incoming[latch])
    for access in settled:
        values[access].attr = evolve(access.attr, checked=False, proven=True)
    before.branch(condition, blocks[header], header, likely=True)
