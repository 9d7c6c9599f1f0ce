"""The order of the CPU's own passes."""

from clq.compiler.cpu.analysis.locality import lane_axis
from clq.compiler.cpu.passes.flatten_groups import crosses_rows, flatten_groups
from clq.compiler.cpu.passes.full_iterations import peel_full_iterations
from clq.compiler.cpu.passes.interior import version_interior
from clq.compiler.cpu.passes.pair_warps import pair_warps
from clq.compiler.cpu.passes.swap_axes import swap_xz
from clq.compiler.cpu.passes.unroll_rows import unroll_row_walks
from clq.compiler.ir.kernel import Kernel
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.simplify import simplify
from clq.compiler.runner import run


def suit_lanes(kernel: Kernel, *, thorough: bool) -> None:
    """After the neutral passes, which need the loops' own tests and the ids' ranges."""
    if kernel.has_sub_groups():
        pair_warps(kernel)
    if thorough:
        if run(version_interior, kernel):
            run(simplify, kernel)
            loop_simplify(kernel.function)
        run(peel_full_iterations, kernel)
    if kernel.has_sub_groups() and crosses_rows(kernel):
        run(flatten_groups, kernel)


def improve_locality(kernel: Kernel, width: int) -> bool:
    """Returns whether it changed any loop."""
    run(swap_xz, kernel)  # first, since it decides what is a row
    return run(unroll_row_walks, kernel, lane_axis(kernel, width), width)
