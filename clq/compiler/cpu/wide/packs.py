"""A value across all packs of a chunk, and how such values meet in phis."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from clq.compiler.cpu.wide.budget import Budget
from clq.compiler.cpu.wide.lanes import Lane, Lanes, Strided, is_varying
from clq.compiler.ir.values import FALSE, TRUE, Block, Value, element_type, undefined, vector_type

# One Lane for each pack, or just one if all have the same.
Wide = tuple[Lane, ...]
Key = TypeVar("Key", bound=Hashable)


@frozen
class Shape:
    """What a phi must carry for a Lane."""

    deltas: tuple[int, ...] | None  # None for a vector
    guarded: bool = False
    speculative: bool = False

    def meet(self, other: "Shape") -> "Shape":
        if self.deltas is None or self.deltas != other.deltas:
            return VECTOR
        return Shape(self.deltas, self.guarded or other.guarded, self.speculative or other.speculative)


VECTOR = Shape(None)


def compress(lanes: Sequence[Lane]) -> Wide:
    first = lanes[0]
    return (first,) if all(lane is first for lane in lanes) else tuple(lanes)


class Packs:
    """Computes with Wides, once for all packs that have the same operands."""

    def __init__(self, lanes: Lanes, count: int, budget: Budget) -> None:
        self.lanes, self.count, self.build, self.budget = lanes, count, lanes.build, budget

    def each(self, wide: Wide) -> Wide:
        return wide * self.count if len(wide) == 1 else wide

    def map(self, function: Callable[..., Lane], *wides: Wide) -> Wide:
        if all(len(wide) == 1 for wide in wides):
            return (function(*(wide[0] for wide in wides)),)
        return compress([function(*lanes) for lanes in zip(*map(self.each, wides), strict=True)])

    def apply(self, op: str, type: str, args: Sequence[Wide], attr: Any = None) -> Wide:
        return self.map(lambda *lanes: self.lanes.apply(op, type, lanes, attr), *args)

    def both(self, a: Wide, b: Wide) -> Wide:
        return self.apply("and", "i1", (a, b))

    def either(self, a: Wide, b: Wide) -> Wide:
        return self.apply("or", "i1", (a, b))

    def negate(self, mask: Wide) -> Wide:
        return self.apply("xor", "i1", (mask, (TRUE,)))

    def select(self, mask: Wide, yes: Wide, no: Wide) -> Wide:
        return self.map(self.lanes.select, mask, yes, no)

    def any(self, mask: Wide) -> Value:
        return self.lanes.any(*dict.fromkeys(mask))

    def assume_nonempty(self, mask: Wide) -> None:
        """Until the builder's scope ends."""
        self.lanes.assume(self.any(mask))
        self.build.known["nonempty", mask] = True

    def is_nonempty(self, mask: Wide) -> bool:
        """Whether some lane is surely on. It emits nothing."""
        is_constant = any(lane is not FALSE and self.lanes.constants(lane) for lane in mask)
        return is_constant or ("nonempty", mask) in self.build.known

    def shape(self, lane: Lane) -> Shape:
        if is_varying(lane):
            return VECTOR
        view = self.lanes.view(lane)
        return Shape(view.deltas, view.guard is not TRUE, view.speculative)

    def disassemble(self, lane: Lane | None, shape: Shape, type: str) -> list[Value]:
        """The values that carry a Lane of this shape. None is a Lane that does not matter."""
        lanes = self.lanes
        if lane is None:
            whole = undefined(vector_type(lanes.width, type))
            return (
                [whole]
                if shape.deltas is None
                else [undefined(type), TRUE, whole][: 3 if shape.guarded else 1]
            )
        if shape.deltas is None:
            return [lanes.vector(lane)]
        view = lanes.view(lane)
        return [view.base, view.guard, lanes.vector(lane)] if shape.guarded else [view.base]

    def assemble(self, parts: Sequence[Value], shape: Shape) -> Lane:
        if shape.deltas is None or not (shape.guarded or any(shape.deltas)):
            return parts[0]
        lane = self.lanes.strided(parts[0], shape.deltas)
        return (
            self.lanes.guarded(lane, parts[1], shape.speculative, lambda: parts[2]) if shape.guarded else lane
        )

    def join(self, arms: Sequence[tuple[Block, dict[Key, Wide]]], mark: int) -> dict[Key, Wide]:
        """Continues after the arms of a branch that began when `sequence` had `mark` entries.

        An arm may lack a key, whose value then does not matter after it.
        """
        build = self.build
        keys = list(dict.fromkeys(key for _, values in arms for key in values))
        self.budget.spend(len(keys))
        columns: dict[Key, list[tuple[Lane | None, ...]]] = {}
        for key in keys:
            wides = [values.get(key) for _, values in arms]
            count = max(len(wide) for wide in wides if wide)
            columns[key] = [tuple(wide and wide[pack % len(wide)] for wide in wides) for pack in range(count)]  # type: ignore[misc]
        merged: dict[tuple[Lane | None, ...], Lane] = {}
        shapes: dict[tuple[Lane | None, ...], tuple[Shape, str]] = {}
        for column in (column for key in keys for column in columns[key]):
            first, *rest = dict.fromkeys(lane for lane in column if lane is not None)
            if not rest and self._defined_before(first, mark):
                merged[column] = first
            else:
                shape = self.shape(first)
                for other in rest:
                    shape = shape.meet(self.shape(other))
                shapes[column] = shape, element_type(first.type)
        parts: dict[Block, list[list[Value]]] = {}
        join = Block()
        for index, (build.block, _) in enumerate(arms):
            with build.scope():
                found = [self.disassemble(column[index], *shape) for column, shape in shapes.items()]
            parts[build.block] = found
            build.block.jump(join)
        build.block = join
        for (column, (shape, _)), *incoming in zip(shapes.items(), *parts.values(), strict=True):
            phis = [
                build.merge(dict(zip(parts, values, strict=True))) for values in zip(*incoming, strict=True)
            ]
            merged[column] = self.assemble(phis, shape)
        return {key: compress([merged[column] for column in columns[key]]) for key in keys}

    def _defined_before(self, lane: Lane, mark: int) -> bool:
        if isinstance(lane, Strided) and lane.guard is TRUE:
            lane = lane.base
        return self.build.sequence.get(lane, -1) < mark
