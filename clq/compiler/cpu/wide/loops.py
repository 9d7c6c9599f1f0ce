"""Widens loops. One runs while any lane is in it, and is entered only if one is.

The header's phis start with the best shapes that their first values allow. If an iteration does not keep
those, or drops lanes, the loop is emitted again with more general ones. So no shape is assumed: each is
checked against the back edge. Shapes only become more general, which ends the attempts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import define

from clq.compiler.cpu.analysis.divergence import DATA, X, Y
from clq.compiler.cpu.wide.flows import Flow, Flows, add_flows, lanes_of
from clq.compiler.cpu.wide.lanes import Lane
from clq.compiler.cpu.wide.packs import VECTOR, Shape, Wide, compress
from clq.compiler.cpu.wide.serial import scalarize_loop
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.values import (
    FALSE,
    TRUE,
    Block,
    Phi,
    Value,
    element_type,
    is_integer,
    undefined,
    vector_type,
)

if TYPE_CHECKING:
    from clq.compiler.cpu.wide.widener import Widener

_PATIENCE = 5  # attempts

# For each pack: the first pack that always has the same value, and the shape.
Layout = tuple[tuple[int, Shape], ...]


@define
class _Carried:
    """The phis of one wide value."""

    layout: Layout
    phis: dict[int, list[Phi]]
    value: Wide


@define
class _OpenLoop:
    """A loop that still lacks its back edge, and what its phis will get from there."""

    before: Block
    header: Block
    updates: dict[Phi, Value]


class _LosesLanes(Exception):
    """Ends an attempt that took the innermost loop to keep all its lanes."""


class LoopWidener:
    def __init__(self, widener: Widener) -> None:
        self._widener, self._packs, self._build = widener, widener.packs, widener.build
        self._analysis = widener.analysis
        self._layouts: dict[Phi | Loop, Layout] = {}  # a Loop's is that of its mask, if it loses lanes

    def forget_layouts(self) -> None:
        self._layouts.clear()

    def note_divergence(self, block: Block, condition: Wide) -> None:
        """Of the branch at its end. If lanes leave a loop there, the rest of an attempt may be in vain."""
        loop = self._analysis.loops.innermost.get(block)
        if loop and loop not in self._layouts and not loop.members.issuperset(block.succs):
            self._generalize(loop, condition)
            raise _LosesLanes

    def emit(self, loop: Loop, mask: Wide) -> Flows:
        """Returns the flows that leave it, and sets the values that outlast it."""
        widener, build = self._widener, self._build
        if loop.header in widener.chunk.plan.serial_loops:
            return scalarize_loop(widener, loop, mask)
        initial: dict[Phi | Loop, Wide] = {phi: widener.values[phi] for phi in loop.header.phis}
        for phi in loop.header.phis:
            self._layouts.setdefault(phi, self._guess(phi))
        start, mark = build.block, len(build.known)
        attempts = 0
        while True:
            if loop in self._layouts:
                initial[loop] = mask
            for key, value in initial.items():
                self._generalize(key, value)
            build.block = Block()
            start.jump(build.block)
            with suppress(_LosesLanes):
                if (flows := self._attempt(loop, mask, initial)) is not None:
                    return flows
            build.forget_since(mark)
            self._packs.budget.spend(loop.size())
            if (attempts := attempts + 1) == _PATIENCE:
                self._give_up_shapes(loop)

    def _give_up_shapes(self, loop: Loop) -> None:
        """Phis that feed each other in a chain would lose their shapes one attempt at a time."""
        for phi in loop.header.phis:
            if self._analysis.axes[phi] and not self._analysis.keeps_stride(phi, loop):
                self._layouts[phi] = tuple((pack, VECTOR) for pack in range(self._packs.count))

    def _guess(self, phi: Phi) -> Layout:
        """Saves attempts: a float or a loaded value that depends on an id will vary."""
        plan, axes = self._widener.chunk.plan, self._analysis.axes[phi]
        if not axes or (is_integer(phi.type) and not axes & DATA):
            return ()
        shape = VECTOR if axes & X or plan.lanes[1] > 1 else Shape((0,) * plan.width)
        origins = [plan.pack_origin(pack) for pack in range(plan.pack_count)]
        return _layout(
            [(x * bool(axes & X), y * bool(axes & Y)) for x, y, _ in origins], [shape] * len(origins)
        )

    def _generalize(self, key: Phi | Loop, value: Wide) -> bool:
        """Makes room in a layout for this value too, and says whether that changed it."""
        lanes, old = self._packs.each(value), self._layouts.get(key)
        shapes = [self._packs.shape(lane) for lane in lanes]
        if isinstance(key, Loop):
            shapes = [VECTOR] * len(lanes)
        if not old:
            self._layouts[key] = _layout(lanes, shapes)
        else:
            classes = [(first, lane) for (first, _), lane in zip(old, lanes, strict=True)]
            self._layouts[key] = _layout(classes, [a.meet(b) for (_, a), b in zip(old, shapes, strict=True)])
        return self._layouts[key] != old

    def _attempt(self, loop: Loop, mask: Wide, initial: dict[Phi | Loop, Wide]) -> Flows | None:
        widener, build, packs = self._widener, self._build, self._packs
        starts = {key: self._parts(value, self._layouts[key]) for key, value in initial.items()}
        before, header = build.block, Block()
        before.jump(header)
        build.block = header
        carried = {key: self._carry(before, starts[key], self._layouts[key]) for key in initial}
        active = carried[loop].value if loop in carried else mask
        for phi in loop.header.phis:
            self._bound(phi, loop, carried[phi], active == (TRUE,))
        packs.assume_nonempty(active)
        phis: dict[Value, Wide] = {phi: carried[phi].value for phi in loop.header.phis}
        flows = widener.region(loop.header, Flow(TRUE, active, phis), is_iteration=True)
        back = flows.pop(loop.header, None) or Flow(FALSE, active, phis)
        following: dict[Phi | Loop, Wide] = {phi: back.values[phi] for phi in loop.header.phis}
        if loop in carried or back.mask != active:
            following[loop] = back.mask
        if sum(self._generalize(key, value) for key, value in following.items()):
            return None
        open_loop = _OpenLoop(before, header, {})
        if loop in carried:
            flows = self._collect(loop, flows, active, open_loop)
        else:
            self._take_last_values(loop, flows)
        again = back.when if back.nonempty else build.binary("and", back.when, packs.any(back.mask))
        for key, each in carried.items():
            for first, parts in self._parts(following[key], each.layout).items():
                open_loop.updates.update(zip(each.phis[first], parts, strict=True))
        for phi, part in open_loop.updates.items():
            phi.incoming[build.block] = part
        build.block.branch(again, header, after := Block())
        build.block = after
        return flows

    def _parts(self, value: Wide, layout: Layout) -> dict[int, list[Value]]:
        lanes, type = self._packs.each(value), element_type(value[0].type)
        return {
            first: self._packs.disassemble(lanes[first], shape, type) for first, shape in dict(layout).items()
        }

    def _carry(self, before: Block, starts: dict[int, list[Value]], layout: Layout) -> _Carried:
        phis = {
            first: [self._build.phi(part.type, {before: part}) for part in parts]
            for first, parts in starts.items()
        }
        lanes = {first: self._packs.assemble(phis[first], shape) for first, shape in dict(layout).items()}
        return _Carried(layout, phis, compress([lanes[first] for first, _ in layout]))

    def _bound(self, phi: Phi, loop: Loop, carried: _Carried, all_active: bool) -> None:
        """Hands a phi's range in the source to the builder, if its scalar is that of a lane that is on."""
        for first, shape in dict(carried.layout).items():
            if shape.deltas is None or shape.guarded or not is_integer(phi.type) or phi.type == "i1":
                continue
            if all_active or (len(carried.phis) == 1 and not any(shape.deltas)):
                self._build.intervals[carried.phis[first][0]] = self._analysis.ranges.of(phi, loop.header)

    def _take_last_values(self, loop: Loop, flows: Flows) -> None:
        """All lanes leave in the same iteration."""
        together: Flows = {}
        for flow in flows.values():
            add_flows(self._packs, together, {loop.header: flow})
        for flow in together.values():
            self._widener.values |= flow.values

    def _collect(self, loop: Loop, flows: Flows, active: Wide, open_loop: _OpenLoop) -> Flows:
        """Lanes leave in different iterations, so each exit gathers its own, and the values that they had.

        Even a value that is uniform in each iteration is a vector after such a loop.
        """
        packs, widener = self._packs, self._widener
        in_header = {value for value, home in self._analysis.live_outs[loop].items() if home is loop.header}
        values: dict[Value, Wide] = {}
        brought: dict[Value, list[tuple[Wide, Wide]]] = defaultdict(list)
        for flow in flows.values():
            # A flow that also leaves an outer loop carries values from before this one, which do not change.
            for value in filter(self._analysis.live_outs[loop].__contains__, flow.values):
                brought[value].append((lanes_of(packs, flow), flow.values[value]))
        for value, updates in brought.items():
            if value in in_header:  # one blend serves all exits
                updates = [(active, widener.values[value])]
            values[value] = self._accumulate(
                undefined(vector_type(widener.lanes.width, value.type)), updates, open_loop
            )
        widener.values |= values
        no_lanes = widener.lanes.vector(FALSE)
        return {
            target: Flow(
                TRUE,
                self._accumulate(no_lanes, [(lanes_of(packs, flow), (TRUE,))], open_loop),
                {key: widener.values[key] for key in flow.values},
            )
            for target, flow in flows.items()
        }

    def _accumulate(self, start: Value, updates: list[tuple[Wide, Wide]], open_loop: _OpenLoop) -> Wide:
        lanes, results = self._widener.lanes, []
        for pack in range(self._packs.count):
            phi = Phi(start.type, {open_loop.before: start})
            open_loop.header.phis.append(phi)
            self._build.number(phi)
            total: Lane = phi
            for mask, value in updates:
                where, new = mask[pack % len(mask)], value[pack % len(value)]
                total = lanes.binary("or", total, where) if new is TRUE else lanes.select(where, new, total)
            results.append(lanes.vector(total))
            open_loop.updates[phi] = results[-1]
        return tuple(results)


def _layout(classes: Sequence[Hashable], shapes: Sequence[Shape]) -> Layout:
    return tuple((classes.index(each), shape) for each, shape in zip(classes, shapes, strict=True))
