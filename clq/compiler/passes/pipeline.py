"""The order of the target-neutral passes."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from attrs import evolve

from clq.compiler import abi, runner
from clq.compiler.analysis.mistakes import find_mistakes
from clq.compiler.analysis.points_to import escaped_at_start
from clq.compiler.findings import Legend
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import Space
from clq.compiler.ir.values import Instr
from clq.compiler.lowering.copies import expand_copies
from clq.compiler.lowering.escaping_pointers import name_pointers
from clq.compiler.lowering.integer_pointers import trace_integers
from clq.compiler.lowering.objects import dispatch_accesses
from clq.compiler.lowering.polls import insert_polls
from clq.compiler.lowering.printf import lower_printf
from clq.compiler.lowering.warps import synchronize_warps
from clq.compiler.passes.arguments import propagate_arguments
from clq.compiler.passes.constant_copies import forward_constant_copies
from clq.compiler.passes.if_convert import if_convert
from clq.compiler.passes.licm import licm
from clq.compiler.passes.load_cse import load_cse
from clq.compiler.passes.loop_versioning import version_loops
from clq.compiler.passes.mem2reg import mem2reg
from clq.compiler.passes.precondition import assume_precondition
from clq.compiler.passes.promote_fields import promote_fields
from clq.compiler.passes.range_propagation import propagate_ranges
from clq.compiler.passes.simplify import simplify
from clq.compiler.passes.split_pointer_phis import split_pointer_phis
from clq.compiler.passes.unroll import unroll
from clq.compiler.reader.linker import read_kernel
from clq.compiler.request import CodegenRequest
from clq.compiler.runner import run

_MAX_INDIRECTIONS = 3  # structs that point to structs, whose fields subroutines get as arguments


def prepare(
    request: CodegenRequest,
    words: dict[int, int],
    *,
    fused: bool,
    thorough: bool,
    disjoint: bool = False,
    example: dict[int, int] | None = None,
    reshape: Callable[[Kernel], bool] | None = None,
) -> Kernel:
    """Functions of scalars, in which each access names its object and says whether it needs a check.

    LLVM has optimized none of it, so no fault is hidden and nothing is undefined.
    With the words of an `example` launch, the build may get a precondition that such launches meet.
    `reshape` runs a back end's own passes, and says whether they changed any loop.
    """
    required = request.signature.required_local_size or ()
    words = words | {abi.LOCAL_SIZE + 8 * axis: size for axis, size in enumerate(required)}
    kernel = read_kernel(request, words, fused=fused, thorough=thorough)  # inlines, and fixes roundings
    kernel.disjoint = disjoint
    kernel.escaped = escaped_at_start(kernel)
    runner.start(kernel, "specialized" if thorough else "quick")
    optimize(
        kernel,
        thorough=thorough,
        reshape=reshape,
        escape=request.pointers_escape,
        example=example,
        legend=request.legend,
    )
    runner.show(kernel, "neutral")
    return kernel


def optimize(
    kernel: Kernel,
    *,
    thorough: bool,
    reshape: Callable[[Kernel], bool] | None = None,
    escape: bool | None = None,
    example: dict[int, int] | None = None,
    legend: Legend | None = None,
) -> None:
    for level in range(_MAX_INDIRECTIONS + 1):
        if level and not (kernel.subroutines and run(promote_fields, kernel)):
            break
        for each in _top_down(kernel):
            _promote_variables(each)
    _lower_pointers(kernel, escape)  # after promotion, which reveals most pointers' objects
    run(synchronize_warps, kernel)  # before the passes that take a kernel to be free of races
    if not thorough:
        kernel.mistakes = tuple(find_mistakes(kernel))
    if kernel.options.sanitize:
        from clq.compiler.sanitizer.instrument import instrument

        run(instrument, kernel, legend or Legend())
        run(simplify, kernel)
    for each in _top_down(kernel):
        if kernel.subroutines:  # whose parameters have changed
            run(simplify, each)
        _optimize_function(each, example if each is kernel else None, thorough=thorough, reshape=reshape)


def _top_down(kernel: Kernel) -> Iterator[Kernel]:
    """The kernel's views, each once its callers have been worked on. Drops what they no longer call."""
    calls: dict[str, list[Instr]] = defaultdict(list)
    for view in kernel.views():
        if view is not kernel:
            if view.function.name not in calls:
                del kernel.subroutines[view.function.name]
                continue
            run(propagate_arguments, view, calls[view.function.name])
        yield view
        for instr in view.function.instructions() if kernel.subroutines else ():
            if instr.op == "invoke":
                calls[instr.attr].append(instr)


def _optimize_function(
    kernel: Kernel,
    example: dict[int, int] | None,
    *,
    thorough: bool,
    reshape: Callable[[Kernel], bool] | None,
) -> None:
    has_arrays = any(each.space is Space.PRIVATE for each in kernel.objects())
    while (thorough or has_arrays) and run(unroll, kernel, thorough=thorough):
        run(simplify, kernel)
        _then_simplify(mem2reg, kernel)  # arrays whose indices have become constant
    if thorough:
        run(licm, kernel)  # so that loops' bounds are plain to the passes below
    if reshape and reshape(kernel):
        run(simplify, kernel)
    if thorough:
        _then_simplify(load_cse, kernel)
    # Before `if_convert`, while each branch still tells what holds under it.
    if run(propagate_ranges, kernel) or len(kernel.function.blocks) > 1:
        run(simplify, kernel)
    if example and run(assume_precondition, kernel, example):
        run(simplify, kernel)
    if thorough:
        _then_simplify(version_loops, kernel)  # for the checks that no proof removed
    while _then_simplify(if_convert, kernel):
        pass
    run(insert_polls, kernel)  # last: it leaves the loops in normal form


def _then_simplify(pass_: Callable[[Kernel], bool], kernel: Kernel) -> bool:
    if changed := run(pass_, kernel):
        run(simplify, kernel)
    return changed


def _promote_variables(kernel: Kernel) -> None:
    """A variable can be promoted only once those that held its address have been."""
    run(mem2reg, kernel)
    while True:
        run(split_pointer_phis, kernel)
        run(simplify, kernel)
        if has_copies := kernel.uses("copy", "fill"):
            run(forward_constant_copies, kernel)
        expanded = has_copies and run(expand_copies, kernel, wait_for_objects=True)
        if run(mem2reg, kernel) or expanded:
            continue
        if not (has_copies and run(expand_copies, kernel, wait_for_objects=False)):
            return


def _lower_pointers(kernel: Kernel, escape: bool | None) -> None:
    run(lower_printf, kernel)  # its strings are read through ordinary, checked pointers
    for each in kernel.views():
        run(trace_integers, each)
    if run(name_pointers, kernel, escape) | run(dispatch_accesses, kernel) or kernel.prints:
        run(simplify, kernel)
    for callee in kernel.functions.values():
        run(simplify, evolve(kernel, function=callee, whole=kernel))
