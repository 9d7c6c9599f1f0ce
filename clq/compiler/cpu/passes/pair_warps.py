"""Runs 64 work-items in step where a kernel cannot tell, since code for AMD's GPUs counts on as many."""

from math import prod

from attrs import evolve

from clq.compiler.abi import LOCAL_SIZE
from clq.compiler.cpu.analysis.divergence import Analysis
from clq.compiler.cpu.analysis.spin_loops import may_spin
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.sub_groups import SUB_GROUP_IDS, SUB_GROUP_OPS

_WAVE_SIZE = 64


def pair_warps(kernel: Kernel) -> None:
    """What counts on 32 holds among 64 too, unless one warp spins until the other acts."""
    signature, group = kernel.signature, kernel.known_sizes(LOCAL_SIZE)
    if signature.required_sub_group_size or (group and prod(group) <= signature.sub_group_size):
        return
    if kernel.uses(*SUB_GROUP_IDS, *SUB_GROUP_OPS - {"sub_group.barrier"}):
        return
    analysis = Analysis(kernel)
    analyses = [analysis, *analysis.of_subroutines]
    if all(
        each.loops.reducible and not any(may_spin(each, loop) for loop in each.loops.all())
        for each in analyses
    ):
        kernel.signature = evolve(signature, required_sub_group_size=_WAVE_SIZE)
