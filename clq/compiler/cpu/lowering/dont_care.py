"""Gives a value to what does not matter, so that LLVM never sees `undef` in a computation.

The widener leaves `undef` in lanes that are off, and folds it away where it can. What is left still flows
into conditions, divisors and shifts, where LLVM would make it poison, which no mask switches off.
"""

from clq.compiler.ir.printer import constant_vector
from clq.compiler.ir.values import (
    Function,
    Instr,
    Value,
    const,
    element_type,
    is_vector,
    lane_count,
    undefined,
)


def zero_dont_cares(function: Function) -> None:
    for block in function.blocks:
        for phi in block.phis:
            phi.incoming = {pred: _defined(value) for pred, value in phi.incoming.items()}
        for instr in block.instrs:
            if any(map(_is_undefined, instr.args)):
                kept = _filler(instr)
                instr.args = [arg if at == kept else _defined(arg) for at, arg in enumerate(instr.args)]
        block.operands = list(map(_defined, block.operands))


def _filler(instr: Instr) -> int | None:
    """The operand that only stands for the lanes of a vector that is being put together."""
    if instr.op == "insert":
        return 0
    return 1 if instr.op == "shuffle" and max(instr.attr) < lane_count(instr.args[0].type) else None


def _is_undefined(value: Value) -> bool:
    return value is undefined(value.type)


def _defined(value: Value) -> Value:
    if not _is_undefined(value):
        return value
    zero = const(element_type(value.type), 0)
    return constant_vector([zero] * lane_count(value.type)) if is_vector(value.type) else zero
