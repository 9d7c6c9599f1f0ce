"""How lowered code calls a subroutine, on every back end.

A subroutine returns a struct: whether it ran to its end, and then its results. One that finds the launch
stopped returns all zeros, and so in turn does each caller.
"""

from collections.abc import Sequence

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import TRUE, Block, Instr, Literal, Value


def returned_type(results: Sequence[str]) -> str:
    return f"{{ {', '.join(['i1', *results])} }}"


def stopped(results: Sequence[str]) -> Value:
    return Literal(returned_type(results), "zeroinitializer")


def emit_call(
    build: Builder, name: str, args: Sequence[Value], results: Sequence[str], on_stop: Block
) -> tuple[Instr, list[Value]]:
    """The call, and its results."""
    call = build.append("effect", returned_type(results), args, name)
    has_ended, *values = (
        build.emit("effect", type, (call,), f"extractvalue {{}}, {index}")
        for index, type in enumerate(["i1", *results])
    )
    build.leave_if(build.negate(has_ended), on_stop)
    return call, values


def emit_return(build: Builder, values: Sequence[Value]) -> None:
    whole = stopped([value.type for value in values])
    for index, value in enumerate([TRUE, *values]):
        whole = build.emit("effect", whole.type, (whole, value), f"insertvalue {{}}, {{}}, {index}")
    build.block.operands = [whole]
