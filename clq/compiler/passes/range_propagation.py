"""Drops the bounds checks, comparisons and clamps that the ranges of values settle."""

from attrs import evolve

from clq.compiler.analysis import intervals
from clq.compiler.analysis.ranges import Ranges
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import Kernel, access_bytes, accessible_bytes
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.values import Block, Const, Instr, Value, const
from clq.compiler.passes.loop_simplify import loop_simplify

_KEEPS_FIRST = {"llvm.smin": "sle", "llvm.smax": "sge", "llvm.umin": "ule", "llvm.umax": "uge"}
_IF_NOT_NEGATIVE = {"sdiv": "udiv", "srem": "urem", "ashr": "lshr"}


def propagate_ranges(kernel: Kernel) -> bool:
    """Returns whether it replaced any value."""
    function = kernel.function
    loop_simplify(function)
    ranges = Ranges(kernel, Loops(function))
    build = kernel.builder(Block())
    for block in function.blocks:
        for instr in block.instrs:
            if instr.op not in ACCESSES:
                instr.replacement = _settled(instr, block, ranges)
            elif instr.attr.checked and isinstance(size := accessible_bytes(build, instr), Const):
                low, high = ranges.of(instr.args[1], block)
                if low >= 0 and high + access_bytes(instr) <= size.value:
                    instr.attr = evolve(instr.attr, checked=False, proven=True)
    changed = any(instr.replacement for instr in function.instructions())
    function.resolve()
    return changed


def _settled(instr: Instr, block: Block, ranges: Ranges) -> Value | None:
    op = instr.op
    if op == "zext" and instr.args[0].type != "i1" and ranges.of(instr.args[0], block)[0] >= 0:
        # Lanes that are switched off often hold a small negative index, which only `sext` keeps adjacent.
        instr.op = "sext"
    if not (op in ("icmp", "urem") or op in _KEEPS_FIRST or op in _IF_NOT_NEGATIVE):
        return None
    first, second = instr.args
    a, b = ranges.of(first, block), ranges.of(second, block)
    if op == "icmp":
        outcome = intervals.decide(instr.attr, a, b, first.type)
        return None if outcome is None else const("i1", outcome)
    if op in _KEEPS_FIRST:
        if intervals.decide(_KEEPS_FIRST[op], a, b, first.type):
            return first
        return second if intervals.decide(_KEEPS_FIRST[op], b, a, first.type) else None
    if min(a[0], b[0]) >= 0:
        instr.op = _IF_NOT_NEGATIVE.get(op, op)
        return first if instr.op == "urem" and a[1] < b[0] else None
    return None
