"""Widens the calls of subroutines. One call serves a whole chunk, under its mask.

A subroutine has one wide copy, which is emitted after all its callers. Each parameter gets the shape that
all calls have in common, so a uniform argument stays a scalar and a strided one keeps its stride. Until then
a call has the operands of every shape. Results are vectors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from clq.compiler.cpu.wide.lanes import Lane, is_varying
from clq.compiler.cpu.wide.packs import VECTOR, Shape, Wide, compress
from clq.compiler.ir.values import FALSE, TRUE, Function, Instr, Value, const, element_type, vector_type
from clq.compiler.lowering import linkage

if TYPE_CHECKING:
    from clq.compiler.cpu.wide.widener import Widener

_BASE, _GUARD, _VECTOR = range(3)  # a Lane's operands, as `Packs.disassemble` has them


def result_types(callee: Function, width: int, packs: int) -> list[str]:
    return [vector_type(width, type) for type in callee.results for _ in range(packs)]


def emit_call(widener: Widener, instr: Instr, args: list[Wide], mask: Wide) -> list[Wide]:
    """Assumes that some lane is on."""
    chunk, packs = widener.chunk, widener.packs
    lanes = [lane for wide in (mask, *args) for lane in packs.each(wide)]
    operands = [part for lane in lanes for part in _operands(widener, lane)]
    types = result_types(chunk.kernel.subroutines[instr.attr], chunk.plan.width, packs.count)
    call, results = chunk.call(instr.attr, operands, types)
    chunk.calls[instr.attr].append((call, list(map(packs.shape, lanes)), mask == (TRUE,)))
    return [tuple(results[at : at + packs.count]) for at in range(0, len(results), packs.count)]


def _operands(widener: Widener, lane: Lane) -> list[Value]:
    vector = widener.lanes.vector(lane)
    if is_varying(lane):
        return [const(element_type(lane.type), 0), FALSE, vector]
    view = widener.lanes.view(lane)
    return [view.base, view.guard, vector]


def emit_subroutine(widener: Widener, lowered: Function) -> None:
    """Adds to the parameters that `lowered` has, and leaves its calls only the operands for them."""
    packs, source = widener.packs, widener.analysis.function
    calls, shapes, are_full = zip(*widener.chunk.calls[source.name], strict=True)
    fixed, lanes = len(lowered.params), []
    kept = list(range(fixed))
    for index, (shape, *others) in enumerate(zip(*shapes, strict=True)):
        for other in others:
            shape = shape.meet(other)
        places = [fixed + 3 * index + part for part in _parts(shape)]
        params = [Value(calls[0].args[place].type) for place in places]
        lanes.append(packs.assemble(params, shape))
        lowered.params += params
        kept += places
    for call in calls:
        call.args = [call.args[place] for place in kept]
    mask, *args = (compress(lanes[at : at + packs.count]) for at in range(0, len(lanes), packs.count))
    results = widener.function(args, (TRUE,) if all(are_full) else mask)
    linkage.emit_return(
        widener.build, [widener.lanes.vector(lane) for wide in results for lane in packs.each(wide)]
    )


def _parts(shape: Shape) -> list[int]:
    if shape == VECTOR:
        return [_VECTOR]
    return [_BASE, _GUARD, _VECTOR] if shape.guarded else [_BASE]
