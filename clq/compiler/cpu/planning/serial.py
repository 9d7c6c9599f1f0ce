"""Which loops of a widened kernel run a lane at a time."""

from collections.abc import Callable
from functools import cache

from clq.compiler.analysis.ranges import step_of
from clq.compiler.analysis.slopes import Slopes
from clq.compiler.cpu.analysis.divergence import DATA, Analysis, X, instructions_in
from clq.compiler.cpu.analysis.locality import along, is_non_contiguous
from clq.compiler.cpu.analysis.spin_loops import is_cas_loop
from clq.compiler.cpu.passes.unroll_rows import walks
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.memory import ACCESSES, Space, accessed_type, target_of
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import Block, Instr, size_of

_GATHER_COST = 8  # in instructions, for each element
_NARROW_GATHER_COST = 16  # of bytes or shorts


def serial_loops(analysis: Analysis) -> frozenset[Block]:
    """Their headers."""
    across = cache(lambda: along(analysis.kernel, 0))
    return frozenset(loop.header for loop in analysis.loops.all() if _is_serial(analysis, loop, across))


def _is_serial(analysis: Analysis, loop: Loop, across: Callable[[], Slopes]) -> bool:
    """A loop whose length is each work-item's own, and that does little but gather, only idles lanes.

    Unless it jumps about, as a search does: then one lane alone would mostly wait and mispredict.
    """
    instrs = instructions_in(loop.blocks)
    if not loop.exits() or is_convergent(loop.blocks) or any(instr.op == "invoke" for instr in instrs):
        return False
    if is_cas_loop(loop):
        return True
    if not analysis.diverges(loop) or any(instr.op == "call" for instr in instrs):
        return False
    accesses = [instr for instr in instrs if instr.op in ACCESSES]
    if not any(analysis.axes[source.operands[0]] & DATA for source, _ in loop.exits()):
        return _only_scatters(analysis, loop, accesses)
    gathers = [each for each in accesses if analysis.is_indirect(each) or is_non_contiguous(each, across())]
    if sum(map(_cost, gathers)) < len(instrs):
        return False
    return any(target_of(each).space is Space.PRIVATE for each in gathers) or walks(loop, gathers)


def _only_scatters(analysis: Analysis, loop: Loop, accesses: list[Instr]) -> bool:
    """As a sieve does, in which each work-item has a step of its own."""
    counters = [phi for phi in loop.header.phis if analysis.axes[phi] & X]
    has_own_step = any(step_of(phi, loop) and not analysis.keeps_stride(phi, loop) for phi in counters)
    are_stores = all(each.op == "store" and target_of(each).space is Space.BUFFER for each in accesses)
    return has_own_step and are_stores and sum(map(_cost, accesses)) >= loop.size()


def _cost(access: Instr) -> int:
    is_narrow = size_of(accessed_type(access)) < 4
    return int(access.attr.count) * (_NARROW_GATHER_COST if is_narrow else _GATHER_COST)
