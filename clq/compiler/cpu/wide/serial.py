"""Runs scalar code for each lane that is on: atomics, and loops that would gain nothing from vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from clq.compiler.cpu.lowering.machine import ScalarMachine
from clq.compiler.cpu.wide.flows import Flows
from clq.compiler.cpu.wide.lanes import Lane, Lanes, is_uniform
from clq.compiler.cpu.wide.packs import Wide
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import (
    TRUE,
    Block,
    Value,
    const,
    element_type,
    operands_of,
    size_of,
    undefined,
    vector_type,
)
from clq.compiler.lowering.scalar import ScalarLowering

if TYPE_CHECKING:
    from clq.compiler.cpu.wide.widener import Widener


class _Spill:
    """A vector in memory, where a lane can be picked by a variable."""

    def __init__(self, lanes: Lanes, type: str) -> None:
        self._lanes, self._build, self._type = lanes, lanes.build, type
        self._stored = f"i{8 * size_of(type)}" if type[0] == "i" else type
        self._address = self._build.stack(lanes.width * size_of(type))

    def write(self, value: Value, lane: Value | None = None) -> None:
        stored = self._build.cast("zext", value, self._of(self._stored, lane))
        if lane:
            self._build.emit("write", "void", (stored, self._at(lane)), Raw())
        else:
            self._lanes.spill(stored, size_of(self._type), self._address)

    def read(self, lane: Value | None = None) -> Value:
        stored = self._build.emit("read", self._of(self._stored, lane), (self._at(lane),), Raw())
        return self._build.cast("trunc", stored, self._of(self._type, lane))

    def _of(self, type: str, lane: Value | None) -> str:
        return type if lane else vector_type(self._lanes.width, type)

    def _at(self, lane: Value | None) -> Value:
        return self._build.advance(
            self._address, self._build.binary("mul", lane, size_of(self._type)) if lane else 0
        )


def for_each_lane(
    lanes: Lanes,
    mask: Lane,
    inputs: Sequence[Lane],
    result_types: Sequence[str],
    body: Callable[[Value, list[Value]], Sequence[Value]],
) -> list[Value]:
    """`body` gets the lane's number and its inputs, and returns its results."""
    spills = {each: _Spill(lanes, element_type(each.type)) for each in inputs if not is_uniform(each)}
    results = [_Spill(lanes, type) for type in result_types]

    def run() -> list[Value]:
        for each, spill in spills.items():
            spill.write(lanes.vector(each))
        with _active_lanes(lanes, mask) as lane:
            scalars = [
                spills[each].read(lane) if each in spills else lanes.view(each).base for each in inputs
            ]
            for spill, value in zip(results, body(lane, scalars), strict=True):
                spill.write(value, lane)
        return []

    with lanes.build.scope():
        lanes.build.either(lanes.any(mask), run)
    # Nothing was written for the lanes that are off.
    return [
        lanes.vector(lanes.select(mask, spill.read(), const(type, 0)))
        for spill, type in zip(results, result_types, strict=True)
    ]


@contextmanager
def _active_lanes(lanes: Lanes, mask: Lane) -> Iterator[Value]:
    build = lanes.build
    if mask is TRUE:
        with build.counting(const("i64", 0), const("i64", lanes.width)) as lane:
            yield lane
        return
    bits = lanes.bit_mask(mask)
    before, header = build.block, Block()
    before.jump(header)
    build.block = header
    left = build.phi("i32", {before: bits})
    yield build.resize(build.emit("llvm.cttz", "i32", (left,), ", i1 false"), "i64")
    rest = left.incoming[build.block] = build.binary("and", left, build.binary("add", left, -1))
    build.block.branch(build.compare("ne", rest, 0), header, after := Block())
    build.block = after


def scalarize_loop(widener: Widener, loop: Loop, mask: Wide) -> Flows:
    """Runs a whole loop for one lane after another, and returns the flows that leave it.

    Assumes that it has an exit and no barrier, and that no lane waits in it for another.
    """
    analysis, build, packs = widener.analysis, widener.build, widener.packs
    inside = {value for block in loop.blocks for value in block.values()}
    used = [value for block in loop.blocks for value in block.operands]
    used += [operand for block in loop.blocks for value in block.values() for operand in operands_of(value)]
    inputs = [
        *loop.header.phis,
        *dict.fromkeys(value for value in used if value not in inside and value in widener.values),
    ]
    outputs, exits = analysis.live_outs[loop], loop.exits()

    packs.budget.spend(len(outputs) * len(exits))

    def run(pack: int, lane: Value, scalars: list[Value]) -> list[Value]:
        lowering = ScalarLowering(build, ScalarMachine(widener.chunk, pack, lane))
        lowering.values.update(zip(inputs, scalars, strict=True))
        landings = {target: Block() for _, target in exits}
        lowering.blocks(analysis.dominators, loop.blocks, landings)
        build.block = Block()
        rows = {}
        for number, (source, target) in enumerate(exits):
            landings[target].jump(build.block)
            rows[landings[target]] = [const("i32", number)] + [
                lowering.values[value]
                if analysis.dominators.dominates(home, source)
                else undefined(value.type)
                for value, home in outputs.items()
            ]
        return [
            build.merge(dict(zip(rows, column, strict=True))) for column in zip(*rows.values(), strict=True)
        ]

    types = ["i32", *(value.type for value in outputs)]
    by_pack = [
        for_each_lane(
            widener.lanes,
            packs.each(mask)[pack],
            [packs.each(widener.values[value])[pack] for value in inputs],
            types,
            partial(run, pack),
        )
        for pack in range(packs.count)
    ]
    taken, *results = map(tuple, zip(*by_pack, strict=True))
    widener.values.update(zip(outputs, results, strict=True))
    flows = {}
    for number, (source, target) in enumerate(exits):
        leaving = packs.both(mask, packs.apply("icmp", "i1", (taken, (const("i32", number),)), "eq"))
        flows[target] = widener.edge(source, target, leaving)
    return flows
