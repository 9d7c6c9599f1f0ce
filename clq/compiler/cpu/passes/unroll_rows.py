"""Helps kernels in which each work-item walks along its own row of memory.

Across work-items such an access is a gather. So the loop is unrolled until each work-item reads a whole
cache line, and the lines are transposed.
"""

from functools import partial
from operator import is_

from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.analysis.slopes import Slopes, slopes, steps
from clq.compiler.analysis.uses import first_access
from clq.compiler.cpu.analysis.locality import along, is_non_contiguous
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import Const, Instr
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.unroll import unroll_partly

_LINE = 64
_BUDGET = 400  # instructions of the unrolled loop


def unroll_row_walks(kernel: Kernel, axis: int, width: int) -> bool:
    """Unrolls such loops in part. The old loop runs the iterations that are left.

    Assumes `while (counter < end)` as the only exit, an invariant end, a constant step, and that neither is
    negative. Then one test shows that all copies would run.
    """
    function = kernel.function
    loop_simplify(function)
    loops = Loops(function)
    candidates = [loop for loop in loops.all() if len(loop.blocks) == 2 and 2 * loop.size() <= _BUDGET]
    candidates = [loop for loop in candidates if not is_convergent(loop.blocks)]
    if not loops.reducible or not candidates:
        return False
    across, ranges = along(kernel, axis), Ranges(kernel, loops)
    chosen = {loop: copies for loop in candidates if (copies := _copies(loop, across, ranges, width)) > 2}
    chosen = {loop: n for loop, n in chosen.items() if kernel.fuel.take("unrolls round", first_access(loop))}
    for loop, copies in chosen.items():
        unroll_partly(loop, copies)
    function.reorder()
    return bool(chosen)


def walks(loop: Loop, accesses: list[Instr]) -> bool:
    """Whether one of the accesses goes through a cache line, in this loop or one inside it."""
    is_own = any(step < _LINE for step in steps(loop, accesses))
    return is_own or any(walks(child, accesses) for child in loop.children)


def _copies(loop: Loop, across: Slopes, ranges: Ranges, width: int) -> int:
    header, body = loop.blocks
    test = (
        header.operands[0] if header.succs[0] is body and len(loop.exits()) == len(body.succs) == 1 else None
    )
    if (
        test is None
        or test.op != "icmp"
        or test.attr not in ("slt", "ult")
        or test.args[0] not in header.phis
    ):
        return 0
    counter, end = test.args
    step = next(step_of(phi, loop) for phi in header.phis if phi is counter)
    is_invariant = end not in {*header.values(), *body.values()} and ranges.of(end, header)[0] >= 0
    if (
        not isinstance(step, Const)
        or not 0 < step.signed <= _LINE
        or not is_invariant
        or ranges.of(counter, header)[0] < 0
    ):
        return 0
    per_count = slopes(loop.blocks, partial(is_, counter))
    strides = [
        (per_count[instr.args[1]] or 0) * step.signed
        for instr in body.instrs
        if instr.op in ("load", "store") and across[instr.args[1]] and is_non_contiguous(instr, across)
    ]
    stride = min((each for each in strides if 0 < each < _LINE), default=_LINE)
    return (
        1 << min(_LINE // stride, width, _BUDGET // loop.size(), ranges.trips(loop) or width).bit_length() - 1
    )
