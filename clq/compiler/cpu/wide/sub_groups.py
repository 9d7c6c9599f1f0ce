"""A sub-group's operations as vector instructions. Assumes that the packs together are one sub-group."""

from collections.abc import Sequence
from functools import reduce

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.packs import Packs, Wide, compress
from clq.compiler.cpu.wide.permutes import Permutes
from clq.compiler.cpu.wide.shuffles import concatenate, regroup
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.operations import unhandled
from clq.compiler.ir.sub_groups import SCANS, distances, identity
from clq.compiler.ir.values import Const, Instr, Value, const, element_type, size_of


class SubGroup:
    def __init__(self, packs: Packs, target: CpuTarget) -> None:
        self._packs, self._lanes, self._build, self._target = packs, packs.lanes, packs.build, target
        self._width, self._size = packs.lanes.width, packs.lanes.width * packs.count

    def perform(self, instr: Instr, args: Sequence[Wide], mask: Wide) -> Wide:
        if instr.op == "sub_group.ballot":
            return (self._ballot(self._packs.both(mask, args[0])),)
        absent = identity(instr.attr, instr.type) if instr.attr else const(instr.type, 0)
        values = list(self._packs.each(self._packs.select(mask, args[0], (absent,))))
        if instr.op == "sub_group.shuffle":
            return self._shuffle(values, args[1])
        if instr.op == "sub_group.reduce":
            return self._reduce(instr.attr, values, args[1])
        if instr.op not in SCANS:
            raise unhandled(instr, "a sub-group")
        totals = self._scan(instr.attr, values, absent)
        if instr.op == "sub_group.scan":
            return compress(totals)
        return self._pick([*totals, absent], [self._size, *range(self._size - 1)])

    def _ballot(self, mask: Wide) -> Value:
        build, words = self._build, []
        for pack, each in enumerate(self._packs.each(mask)):
            if known := self._lanes.constants(each):
                word: Value = const("i64", sum(bit.value << lane for lane, bit in enumerate(known)))
            else:
                word = build.resize(build.cast("bitcast", self._lanes.vector(each), f"i{self._width}"), "i64")
            words.append(build.binary("shl", word, pack * self._width))
        return reduce(lambda a, b: build.binary("or", a, b), words)

    def _reduce(self, op: str, values: list[Lane], cluster: Wide) -> Wide:
        """A butterfly. Packs that get the same sums share them."""
        lanes, packs, width = self._lanes, self._packs, self._width
        for distance in reversed(distances(self._size)):
            if apart := distance // width:
                pairs = [(values[pack & ~apart], values[pack | apart]) for pack in range(packs.count)]
            else:
                partners = [lane ^ distance for lane in range(width)]
                pairs = [(each, lanes.shuffle(each, each, partners)) for each in map(lanes.vector, values)]
            is_inside = packs.apply("icmp", "i1", (cluster, (const("i32", distance),)), "ugt")
            combined = tuple(lanes.binary(op, *pair) for pair in pairs)
            values = list(packs.each(packs.select(is_inside, combined, tuple(values))))
        is_whole = len(cluster) == 1 and isinstance(cluster[0], Const) and cluster[0].value >= self._size
        return (self._lane(values, 0),) if is_whole else compress(values)

    def _scan(self, op: str, values: list[Lane], absent: Const) -> list[Lane]:
        lanes, width = self._lanes, self._width
        for distance in distances(width):
            sources = [(lane & -distance) - 1 if lane & distance else width for lane in range(width)]
            values = [
                lanes.binary(op, lanes.shuffle(lanes.vector(each), lanes.vector(absent), sources), each)
                for each in values
            ]
        for apart in distances(len(values)):
            values = [
                lanes.binary(op, self._lane(values, (pack & -apart) * width - 1), each)
                if pack & apart
                else each
                for pack, each in enumerate(values)
            ]
        return values

    def _lane(self, values: Sequence[Lane], lane: int) -> Value:
        vector = self._lanes.vector(values[lane // self._width])
        return self._build.emit(
            "extract", element_type(vector.type), (vector, const("i32", lane % self._width))
        )

    def _pick(self, values: Sequence[Lane], sources: Sequence[int]) -> Wide:
        if len(set(sources)) == 1:
            return (self._lane(values, sources[0]),)
        picks = [divmod(source, self._width) for source in sources]
        outputs = [picks[start : start + self._width] for start in range(0, self._size, self._width)]
        return compress(regroup(self._lanes, list(map(self._lanes.vector, values)), outputs))

    def _shuffle(self, values: list[Lane], indices: Wide) -> Wide:
        lanes, last = self._lanes, self._size - 1
        known = [lanes.constants(each) for each in self._packs.each(indices)]
        if all(known):
            return self._pick(values, [each.value & last for column in known for each in column or ()])
        vectors = list(map(lanes.vector, values))
        indices = self._packs.apply("and", "i32", (indices, (const("i32", last),)))
        if not all(map(is_uniform, indices)) and (permutes := Permutes.of(lanes, self._target)):
            return compress([permutes.look_up(vectors, lanes.vector(each)) for each in indices])
        return self._through_memory(vectors, indices)

    def _through_memory(self, vectors: list[Value], indices: Wide) -> Wide:
        lanes, build, type = self._lanes, self._build, element_type(vectors[0].type)
        size = size_of(type)
        table = build.stack(self._size * size)
        for pack, vector in enumerate(vectors):
            lanes.spill(vector, size, build.advance(table, pack * self._width * size))

        def read(index: Value) -> Value:
            offset = build.binary("mul", build.resize(index, "i64"), size)
            return build.emit("read", type, (build.advance(table, offset),), Raw(size))

        def look_up(index: Lane) -> Value:
            if isinstance(index, Value) and is_uniform(index):
                return read(index)
            return concatenate(lanes, [read(self._lane([index], lane)) for lane in range(self._width)])[0]

        return self._packs.map(look_up, indices)
