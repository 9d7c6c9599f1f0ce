"""Finds the accesses that stream through memory in steps which no hardware prefetcher follows."""

from functools import partial
from operator import is_

from clq.compiler import abi
from clq.compiler.analysis.ranges import step_of
from clq.compiler.analysis.slopes import FAR_STEP, slopes
from clq.compiler.cpu.analysis.divergence import Analysis, instructions_in
from clq.compiler.cpu.analysis.locality import along, is_in_large_buffer, is_non_contiguous
from clq.compiler.cpu.plan import Prefetch
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.values import Const, Instr, Value

_MAX_STREAMS = 8
_MAX_DEPTH = 4


def find_prefetches(analysis: Analysis) -> dict[Instr, Prefetch]:
    """As in a loop whose step is the global size, or in a walk down the columns of a matrix."""
    kernel, found = analysis.kernel, dict[Instr, Prefetch]()
    for loop in analysis.loops.all():
        if not loop.parent and not loop.children:
            streams = _streams(kernel, loop)
            found |= streams if len(streams) <= _MAX_STREAMS else {}
    if not found:
        return found
    across, down = along(kernel, 0), along(kernel, 1)
    has_rows = kernel.words.get(abi.GLOBAL_SIZE + 8) != 1 and any(down.values())
    return {
        access: prefetch
        for access, prefetch in found.items()
        # What the rows share, as in a matrix product, stays in the cache.
        if across[access.args[1]]
        and not is_non_contiguous(access, across)
        and (not has_rows or down[access.args[1]] != 0)
    }


def _streams(kernel: Kernel, loop: Loop) -> dict[Instr, Prefetch]:
    accesses = [each for each in instructions_in(loop.blocks) if is_in_large_buffer(kernel, each)]
    found = {}
    for phi in loop.header.phis[:_MAX_STREAMS] if accesses else ():
        step = step_of(phi, loop)
        if step and _is_a_size(step):
            onward = slopes(loop.blocks, partial(is_, phi))
            for access in accesses:
                slope = onward[access.args[1]]
                if slope and not (isinstance(step, Const) and abs(slope * step.signed) < FAR_STEP):
                    found[access] = Prefetch(step, slope)
    return found


def _is_a_size(value: Value, depth: int = 0) -> bool:
    """Whether it is computed from the launch's sizes or scalars alone."""
    if value.op == "launch" or isinstance(value, Const):
        return True
    is_simple = value.op in ("trunc", "sext", "zext", "mul", "udiv", "add") and depth < _MAX_DEPTH
    return is_simple and all(_is_a_size(arg, depth + 1) for arg in value.args)
