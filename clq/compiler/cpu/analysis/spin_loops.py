"""The loops in which the lanes of a vector would contend, or wait for each other."""

from clq.compiler.analysis.spin_loops import is_cas
from clq.compiler.cpu.analysis.divergence import Analysis, instructions_in
from clq.compiler.ir.cfg import Loop


def is_cas_loop(loop: Loop) -> bool:
    """Whether it retries a compare-and-swap, so that lanes would only defeat each other."""
    instrs = [] if loop.children else instructions_in(loop.blocks)
    return any(map(is_cas, instrs)) and all(instr.op != "barrier" for instr in instrs)


def may_spin(analysis: Analysis, loop: Loop) -> bool:
    return analysis.spins.may_spin(loop)
