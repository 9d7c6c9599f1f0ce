"""Interprocedural constant propagation."""

from collections.abc import Sequence

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.values import Const, Instr


def propagate_arguments(kernel: Kernel, calls: Sequence[Instr]) -> bool:
    """Drops each parameter of a subroutine that is the same constant in all its `calls`.

    Most often that is a pointer's offset, and then the checks of a struct's fields can be proven. Assumes
    that `calls` are all of its calls, which holds since no function's address can be taken.
    """
    function, kept = kernel.function, []
    for index, param in enumerate(function.params):
        first = calls[0].args[index]
        is_fixed = isinstance(first, Const) and all(call.args[index] is first for call in calls)
        if is_fixed and kernel.fuel.take(f"finds a constant for parameter {index}"):
            param.replacement = first
        else:
            kept.append(index)
    if len(kept) == len(function.params):
        return False
    function.params = [function.params[index] for index in kept]
    for call in calls:
        call.args = [call.args[index] for index in kept]
    function.resolve()
    return True
