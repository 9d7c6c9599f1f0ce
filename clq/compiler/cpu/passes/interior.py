"""Gives a stencil a copy for the chunks that are far from both ends of a row, where no edge needs a test."""

from clq.compiler import abi
from clq.compiler.cpu.analysis.locality import along
from clq.compiler.cpu.lowering.builder import split_constant
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.fold import SWAPPED
from clq.compiler.ir.kernel import IDS, Kernel
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import FALSE, TRUE, Block, Const, Instr, Value, const
from clq.compiler.passes.cloning import copy_iteration

_MIN_TESTS, _MAX_SIZE, _MAX_CONDITIONS = 4, 900, 8
_MIN_WIDTH = 256  # In a shorter row, too many chunks are at an end.
_EDGE = 64  # A smaller constant marks the start of a row, and any other bound its end.
_NEAR, _FAR = 1 << 16, 1 << 30  # An index below _FAR does not wrap if less than _NEAR is added.
_MAX_DEPTH = 6
_SIMPLE = frozenset({"add", "sub", "mul", "trunc", "sext", "zext"})
_HOLDS_BELOW = {"lt": TRUE, "le": TRUE, "ne": TRUE, "gt": FALSE, "ge": FALSE, "eq": FALSE}
_HOLDS_ABOVE = {"lt": FALSE, "le": FALSE, "ne": TRUE, "gt": TRUE, "ge": TRUE, "eq": FALSE}


def version_interior(kernel: Kernel) -> bool:
    """In the copy, each comparison, clamp or remainder of `index + constant` with an end is settled.

    Conditions at the kernel's start imply those outcomes, so what the passes have proved still holds.
    Work-items that take different copies would not meet, so it must have no barrier.
    """
    function = kernel.function
    is_plain = not (kernel.subroutines or is_convergent(function.blocks) or kernel.uses("wait", "probe"))
    is_wide = kernel.words.get(abi.GLOBAL_SIZE, _MIN_WIDTH) >= _MIN_WIDTH
    if not (is_plain and is_wide and function.size() <= _MAX_SIZE):
        return False
    interior = _Interior(kernel)
    if len(interior.settled) < _MIN_TESTS or len(interior.below) + len(interior.above) > _MAX_CONDITIONS:
        return False
    if not kernel.fuel.take("copies the kernel without", next(iter(interior.settled))):
        return False
    values: dict[Value, Value] = {}
    edge, start = function.entry, Block()
    blocks = copy_iteration(Loop(edge, [], function.blocks), values)
    for instr, outcome in interior.settled.items():
        values[instr].replacement = values.get(outcome, outcome)
    start.branch(interior.condition(Builder(start)), blocks[edge], edge, likely=True)
    function.entry = start
    function.reorder()
    function.resolve()
    return True


class _Interior:
    """The outcomes of tests in the middle of a row, and for each index and end the addend that is nearest."""

    def __init__(self, kernel: Kernel) -> None:
        self._across = along(kernel, 0)
        self.settled: dict[Instr, Value] = {}
        self.below: dict[tuple[Value, Value], int] = {}  # index + addend < end
        self.above: dict[Value, int] = {}  # index >= this
        for instr in kernel.function.instructions():
            if len(instr.args) == 2 and (outcome := self._outcome(instr)):
                self.settled[instr] = outcome

    def _outcome(self, instr: Instr) -> Value | None:
        op, test = instr.op, instr.attr
        is_remainder = op in ("urem", "srem")
        if not (is_remainder or op in ("icmp", "llvm.smin", "llvm.smax", "llvm.umin")):
            return None
        moving, end = (self.settled.get(arg, arg) if isinstance(arg, Instr) else arg for arg in instr.args)
        if not is_remainder and self._across[end]:
            moving, end, test = end, moving, test and SWAPPED[test]
        index, addend = split_constant(moving)
        if not (self._is_index(index) and abs(addend) < _NEAR and _leaves(end) <= {"launch"}):
            return None
        if isinstance(end, Const) and end.signed < _EDGE:
            if not (op == "llvm.smax" or (op == "icmp" and (test[0] != "u" or end.signed >= 0))):
                return None
            if end.signed <= -_NEAR:
                return None
            self._require_at_least(index, end.signed + 1 - addend)
            return _HOLDS_ABOVE[test[-2:]] if op == "icmp" else moving
        if op == "llvm.smax" or (is_remainder and isinstance(end, Const) and end.signed < _MIN_WIDTH):
            return None
        self._require_at_least(index, -addend)  # so that signed and unsigned agree
        self.below[index, end] = max(addend, self.below.get((index, end), addend))
        return _HOLDS_BELOW[test[-2:]] if op == "icmp" else moving

    def _is_index(self, value: Value) -> bool:
        if value.type not in ("i32", "i64") or self._across[value] != 1:
            return False
        leaves = _leaves(value)
        return leaves <= {"launch", *IDS} and not leaves.isdisjoint(("global_index", "group_id"))

    def _require_at_least(self, index: Value, least: int) -> None:
        self.above[index] = max(least, self.above.get(index, 0))

    def condition(self, build: Builder) -> Value:
        tests: list[tuple[str, Value, int, Value]] = []
        for index, least in self.above.items():
            tests += [("sge", index, 0, const(index.type, least)), ("slt", index, 0, const(index.type, _FAR))]
        tests += [("slt", index, addend, end) for (index, end), addend in self.below.items()]
        holds: Value = TRUE
        for test, index, addend, end in tests:
            own = build.compare(test, build.binary("add", _again(build, index), addend), _again(build, end))
            holds = build.binary("and", holds, build.emit("unanimous", "i1", (own,)))
        return holds


def _leaves(value: Value, depth: int = 0) -> set[str]:
    """The operations that simple arithmetic makes it from."""
    if isinstance(value, Const):
        return set()
    if value.op not in _SIMPLE or depth == _MAX_DEPTH:
        return {value.op}
    return set().union(*(_leaves(arg, depth + 1) for arg in value.args))


def _again(build: Builder, value: Value) -> Value:
    """Without what a pass has proved of it under a branch."""
    if isinstance(value, Const):
        return value
    attr = None if value.op in _SIMPLE else value.attr
    return build.emit(value.op, value.type, [_again(build, arg) for arg in value.args], attr)
