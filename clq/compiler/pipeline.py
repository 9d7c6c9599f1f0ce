"""The order of the target-neutral passes."""

from collections.abc import Callable

from clq.compiler.analysis.points_to import escaped_at_start
from clq.compiler.ir.kernel import Kernel
from clq.compiler.job import Job
from clq.compiler.lowering.copies import expand_copies, forward_constant_copies
from clq.compiler.lowering.integer_pointers import trace_integers
from clq.compiler.lowering.objects import dispatch_accesses
from clq.compiler.lowering.polls import insert_polls
from clq.compiler.lowering.printf import lower_printf
from clq.compiler.passes.if_convert import if_convert
from clq.compiler.passes.licm import licm
from clq.compiler.passes.load_cse import load_cse
from clq.compiler.passes.loop_versioning import version_loops
from clq.compiler.passes.mem2reg import mem2reg
from clq.compiler.passes.range_propagation import propagate_ranges
from clq.compiler.passes.simplify import simplify
from clq.compiler.passes.split_pointer_phis import split_pointer_phis
from clq.compiler.passes.unroll import unroll
from clq.compiler.reader.linker import read_kernel


def prepare(
    job: Job,
    words: dict[int, int],
    *,
    fused: bool,
    thorough: bool,
    disjoint: bool = False,
    reshape: Callable[[Kernel], bool] | None = None,
) -> Kernel:
    """One function of scalars, in which each access names its object and says whether it needs a check.

    LLVM has optimized none of it, so no fault is hidden and nothing is undefined.
    `reshape` is a back end's own pass, which says whether it changed any loop.
    """
    kernel = read_kernel(job, words, fused=fused, thorough=thorough)  # inlines, and fixes roundings
    function, kernel.disjoint = kernel.function, disjoint
    kernel.escaped = escaped_at_start(kernel)
    _leave_memory(kernel)
    kernel.prints = lower_printf(kernel)  # its strings are read through ordinary, checked pointers
    trace_integers(kernel)
    for each in (function, *kernel.functions.values()):
        # After promotion, which reveals most pointers' objects.
        if dispatch_accesses(kernel, each) or kernel.prints or each is not function:
            simplify(each, words)
    while thorough and unroll(kernel):
        simplify(function, words)
        if mem2reg(function):  # arrays whose indices have become constant
            simplify(function, words)
    if thorough:
        licm(kernel)  # so that loops' bounds are plain to the passes below
    if reshape and reshape(kernel):
        simplify(function, words)
    if thorough and load_cse(kernel):
        simplify(function, words)
    if (
        propagate_ranges(kernel) or len(function.blocks) > 1
    ):  # while each branch still tells what holds under it
        simplify(function, words)
    if thorough and version_loops(kernel):  # those that no proof removed
        simplify(function, words)
    while if_convert(function):
        simplify(function, words)
    insert_polls(kernel)  # last: it leaves the loops in normal form
    return kernel


def _leave_memory(kernel: Kernel) -> None:
    """A variable can be promoted only once those that held its address have been."""
    function = kernel.function
    mem2reg(function)
    while True:
        split_pointer_phis(function)
        simplify(function, kernel.words)
        forward_constant_copies(kernel)
        expanded = expand_copies(kernel, wait_for_objects=True)
        if not (mem2reg(function) or expanded or expand_copies(kernel, wait_for_objects=False)):
            return
