"""Drops the bounds checks, comparisons and clamps that the ranges of values settle."""

from attrs import evolve

from clq.compiler.analysis import intervals
from clq.compiler.analysis.intervals import Interval
from clq.compiler.analysis.ranges import Ranges
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.fuel import Fuel
from clq.compiler.ir.kernel import Kernel, access_bytes, accessible_bytes
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.values import Block, Const, Instr, Value, const
from clq.compiler.passes.loop_simplify import loop_simplify

_KEEPS_FIRST = {"llvm.smin": "sle", "llvm.smax": "sge", "llvm.umin": "ule", "llvm.umax": "uge"}
_IF_NOT_NEGATIVE = {"sdiv": "udiv", "srem": "urem", "ashr": "lshr"}


def propagate_ranges(kernel: Kernel) -> bool:
    """Returns whether it replaced any value.

    Assumes that an instruction runs only where the branches that lead to its block hold. A back end that
    runs it elsewhere, in a lane that is off or in a prologue, must keep it from trapping or touching memory.
    """
    function = kernel.function
    loop_simplify(function)
    ranges = Ranges(kernel, Loops(function))
    build = kernel.builder(Block())
    for block in function.blocks:
        for instr in block.instrs:
            if instr.op not in ACCESSES:
                instr.replacement = _settled(instr, block, ranges, kernel.fuel)
            elif instr.attr.checked and isinstance(size := accessible_bytes(build, instr), Const):
                low, high = ranges.of(instr.args[1], block)
                if (
                    low >= 0
                    and high + access_bytes(instr) <= size.value
                    and kernel.fuel.take("drops the check of", instr)
                ):
                    instr.attr = evolve(instr.attr, checked=False, proven=True)
    changed = any(instr.replacement for instr in function.instructions())
    function.resolve()
    return changed


def _settled(instr: Instr, block: Block, ranges: Ranges, fuel: Fuel) -> Value | None:
    """The value that replaces it. It may instead become a cheaper operation."""
    op = instr.op
    if op == "zext":
        # Lanes that are switched off often hold a small negative index, which only `sext` keeps adjacent.
        is_positive = instr.args[0].type != "i1" and ranges.of(instr.args[0], block)[0] >= 0
        if is_positive and fuel.take("finds no negative operand in", instr):
            instr.op = "sext"
    elif op in ("icmp", "urem") or op in _KEEPS_FIRST or op in _IF_NOT_NEGATIVE:
        a, b = (ranges.of(arg, block) for arg in instr.args)
        if value := _outcome(instr, a, b):
            return value if fuel.take("settles", instr) else None
        if (
            op in _IF_NOT_NEGATIVE
            and min(a[0], b[0]) >= 0
            and fuel.take("finds no negative operand in", instr)
        ):
            instr.op = _IF_NOT_NEGATIVE[op]
    return None


def _outcome(instr: Instr, a: Interval, b: Interval) -> Value | None:
    op, (first, second) = instr.op, instr.args
    if op == "icmp":
        outcome = intervals.decide(instr.attr, a, b, first.type)
        return None if outcome is None else const("i1", outcome)
    if op in _KEEPS_FIRST:
        if intervals.decide(_KEEPS_FIRST[op], a, b, first.type):
            return first
        return second if intervals.decide(_KEEPS_FIRST[op], b, a, first.type) else None
    return first if op in ("urem", "srem") and a[0] >= 0 and a[1] < b[0] else None
