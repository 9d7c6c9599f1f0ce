"""Tells a subroutine what holds for its arguments in all its calls."""

from collections.abc import Sequence

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import NULL, OBJECT
from clq.compiler.ir.values import Const, Instr, Value, const, operands_of

_NULL = NULL, const("i64", 0)


def propagate_arguments(kernel: Kernel, calls: Sequence[Instr]) -> bool:
    """Drops a parameter that is unused or always one constant, and splits one that is a packed pointer.

    Most often the constant is a pointer's offset, and then the checks of a struct's fields can be proven.
    An unused one may be a local id, for whose sake the groups would be kept apart.
    Assumes that `calls` are all its calls, and that the integer 0 is the null pointer.
    """
    function, fuel = kernel.function, kernel.fuel
    before = fuel.used
    columns = {param: [call.args[index] for call in calls] for index, param in enumerate(function.params)}
    used = {value for block in function.blocks for value in block.operands}
    used.update(*(operands_of(value) for block in function.blocks for value in block.values()))
    for param in function.params:
        if param not in used and fuel.take("drops a parameter"):
            del columns[param]
    for param, args in list(columns.items()):
        packs = [arg for arg in args if arg is not const(arg.type, 0)]
        if packs and all(arg.op == "pointer.pack" for arg in packs) and fuel.take("splits a parameter"):
            del columns[param]
            halves = Value(OBJECT), Value("i64")
            for index, half in enumerate(halves):
                columns[half] = [(arg.args or _NULL)[index] for arg in args]
            param.replacement = packed = Instr("pointer.pack", param.type, halves)
            function.entry.instrs.insert(0, packed)
    for param, (first, *others) in list(columns.items()):
        is_fixed = isinstance(first, Const) and all(arg is first for arg in others)
        if is_fixed and fuel.take("finds a constant for a parameter"):
            del columns[param]
            param.replacement = first
    if fuel.used == before:
        return False
    function.params = list(columns)
    for index, call in enumerate(calls):
        call.args = [args[index] for args in columns.values()]
    function.resolve()
    return True
