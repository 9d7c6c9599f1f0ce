"""Widens loads, stores and atomics, with their checks.

A strided access is checked once for the whole pack. What fails a quick test goes to the slow path,
which looks at each lane, so the test may be stricter than the rule.
"""

from collections.abc import Sequence
from functools import partial, reduce

from clq.compiler.cpu.machine import COMBINE, Chunk, OneItem
from clq.compiler.cpu.wide.gathers import Gather, outside
from clq.compiler.cpu.wide.lanes import Lane, Lanes, Strided, is_uniform
from clq.compiler.cpu.wide.packs import Packs, Wide, compress
from clq.compiler.cpu.wide.serial import by_lane
from clq.compiler.cpu.wide.windows import Windows
from clq.compiler.ir import intervals
from clq.compiler.ir.kernel import access_bytes, accessible_bytes, object_size, offset_limit
from clq.compiler.ir.memory import accessed_type, target_of
from clq.compiler.ir.printer import Raw
from clq.compiler.ir.values import (
    FALSE,
    TRUE,
    Const,
    Instr,
    Value,
    bits,
    const,
    is_integer,
    size_of,
    undefined,
    vector_type,
)
from clq.compiler.passes.scalar import ScalarLowering


class Memory:
    def __init__(self, chunk: Chunk, packs: Packs) -> None:
        self._chunk, self._packs = chunk, packs

    def access(self, instr: Instr, offset: Wide, operands: Sequence[Wide], mask: Wide) -> list[Wide]:
        """Packs that would do the same thing do it once."""
        packs = self._packs
        masks, offsets, columns = (
            packs.each(mask),
            packs.each(offset),
            [packs.each(each) for each in operands],
        )
        is_own = instr.op == "atomic" or self._chunk.storage.granule(target_of(instr))
        groups: dict[object, list[int]] = {}
        for pack in (pack for pack in range(packs.count) if masks[pack] is not FALSE):
            own_mask = instr.attr.checked and not is_uniform(offsets[pack]) and masks[pack]
            key = pack if is_own else (offsets[pack], own_mask, *(column[pack] for column in columns))
            groups.setdefault(key, []).append(pack)
        count = 0 if instr.op == "store" else instr.attr.count
        results: list[Sequence[Lane]] = [[undefined(instr.type)] * count] * packs.count
        for first, *others in groups.values():
            sharers = {masks[pack]: pack for pack in reversed((first, *others))}
            done = _PackAccess(
                self._chunk, packs.lanes, instr, sharers, [column[first] for column in columns]
            )
            found = done.at(offsets[first])
            for pack in first, *others:
                results[pack] = found
        return [compress(column) for column in zip(*results, strict=True)]


class _PackAccess:
    def __init__(
        self, chunk: Chunk, lanes: Lanes, instr: Instr, sharers: dict[Lane, int], operands: list[Lane]
    ) -> None:
        """`sharers` has the mask of each pack that it serves."""
        self.chunk, self.lanes, self.build = chunk, lanes, chunk.build
        self.instr, self.operands, self.sharers = instr, operands, sharers
        self.pack = min(sharers.values())
        self.mask = reduce(partial(lanes.binary, "or"), sorted(sharers, key=sharers.__getitem__))
        self.target, self.type, self.count = target_of(instr), accessed_type(instr), instr.attr.count
        self.granule = chunk.storage.granule(self.target)
        self.base = chunk.storage.base(self.target, self.pack)
        self.size = accessible_bytes(self.build, instr)
        self.raw = Raw(volatile=instr.attr.volatile)

    def at(self, offset: Lane) -> Sequence[Lane]:
        if self.instr.op == "atomic" or self.instr.attr.ordered:
            return self._atomic(offset)
        if isinstance(offset, Value) and is_uniform(offset):
            return self._own_copies(offset) if self.granule else self._uniform(offset)
        if isinstance(offset, Strided) and not self.granule:
            if not offset.hopeful:
                return self._strided(offset)
            steady = Strided(offset.base, offset.deltas)
            scattered = lambda: self._scattered(self.lanes.vector(offset))  # noqa: E731
            return self.build.either(offset.guard, lambda: self._strided(steady), scattered)
        return self._scattered(self.lanes.vector(offset))

    def _inside(self, start: Value, spread: int = 0) -> Value:
        return self.build.compare(
            "ult", start, offset_limit(self.build, self.size, spread + access_bytes(self.instr))
        )

    def _scalar(self, lane: Value | None = None) -> ScalarLowering:
        return ScalarLowering(self.build, OneItem(self.chunk, self.pack, lane))

    def _nothing(self, type: str) -> list[Value]:
        return (
            []
            if self.instr.op == "store"
            else [self.lanes.vector(const(self.type, 0)) if type != self.type else const(type, 0)]
            * self.count
        )

    def _uniform(self, offset: Value) -> Sequence[Value]:
        build, lanes, instr = self.build, self.lanes, self.instr
        inside, occupied = self._inside(offset), lanes.any(self.mask)

        def touch() -> list[Value]:
            return self._scalar().touch(instr, offset, [self._of_last_lane(each) for each in self.operands])

        def touch_if_occupied() -> Sequence[Value]:
            return build.either(occupied, touch, partial(self._nothing, self.type))

        def report() -> list[Value]:
            for mask, pack in self.sharers.items():
                self.chunk.slow.run(instr, pack, offset, (0,), lanes.bit_mask(mask), moves=False)
            return self._nothing(self.type)

        may_speculate = instr.op == "load" and (instr.attr.checked or inside is TRUE)
        quick = touch if may_speculate else touch_if_occupied
        return build.either(inside, quick, report, likely=True) if instr.attr.checked else quick()

    def _of_last_lane(self, value: Lane) -> Value:
        if isinstance(value, Value) and is_uniform(value):
            return value
        build = self.build
        leading = build.emit("llvm.ctlz", "i32", (self.lanes.bit_mask(self.mask),), ", i1 false")
        return build.emit(
            "extract", self.type, (self.lanes.vector(value), build.binary("sub", const("i32", 31), leading))
        )

    def _strided(self, offset: Strided) -> Sequence[Value]:
        build, lanes = self.build, self.lanes
        known = lanes.constants(self.mask)
        deltas = [delta for lane, delta in enumerate(offset.deltas) if not known or known[lane] is TRUE]
        if max(deltas) - min(deltas) >= 1 << 40:
            return self._scattered(lanes.vector(offset))
        inside = self._inside(build.binary("add", offset.base, min(deltas)), max(deltas) - min(deltas))
        is_checked = self.instr.attr.checked
        exact = self.instr.op == "store" or not (is_checked or known or inside is TRUE)
        quick = partial(self._move, build.advance(self.base, offset.base), offset.deltas, exact)

        def slow() -> list[Value]:
            if offset.guard is TRUE:
                return self._slowly(offset.base, offset.deltas)
            return self._slowly(const("i64", 0), lanes.vector(offset))

        return build.either(
            build.binary("and", offset.guard, inside if is_checked else TRUE), quick, slow, likely=True
        )

    def _move(self, address: Value, deltas: Sequence[int], exact: bool) -> list[Value]:
        lanes, words = self.lanes, _Words(self.lanes, self.type, self.count)
        if any(delta % size_of(words.type) for delta in deltas):
            words = _Words(lanes, self.type, 1, self.count)
        windows = Windows(lanes, words.type, words.count, deltas, self.mask)
        if not windows.beats_gather(exact=exact):
            offsets = lanes.vector(lanes.strided(const("i64", 0), deltas))
            return self._gather(address, offsets, is_small=min(deltas) >= 0 and max(deltas) < 1 << 30)
        if self.instr.op == "load":
            return words.split(windows.load(address, self.raw, exact=exact))
        windows.store(address, words.join(self.operands), self.raw)
        return []

    def _gather(self, address: Value, offsets: Value, *, is_small: bool) -> list[Value]:
        gather, words = (
            Gather(self.lanes, address, offsets, self.mask, is_small=is_small),
            _Words(self.lanes, self.type, self.count),
        )
        if self.instr.op == "load":
            return words.split(gather.load(words.type, words.count))
        gather.store(words.join(self.operands))
        return []

    def _scattered(self, offsets: Value) -> Sequence[Value]:
        lanes, size = self.lanes, object_size(self.build, self.target)
        quick = partial(
            self._gather, self.base, offsets, is_small=isinstance(size, Const) and size.value < 1 << 31
        )
        if self.granule:
            quick = partial(self._own_gather, offsets)  # type: ignore[arg-type]
        if not self.instr.attr.checked:
            return quick()
        strays = lanes.binary("and", self.mask, outside(lanes, offsets, self.size, access_bytes(self.instr)))
        return self.build.either(
            lanes.any(strays), partial(self._slowly, const("i64", 0), offsets), quick, likely=False
        )

    def _interleaved(self, offset: Lane, element: int) -> Lane:
        """Where the first lane's copy of an element of a private array is."""
        lanes, granule = self.lanes, self.granule
        offset = lanes.binary("add", offset, element * size_of(self.type))
        if granule >= (self.target.size or 0):
            return offset
        if granule == size_of(self.type):
            return lanes.binary("mul", offset, lanes.width)
        row = lanes.binary("mul", lanes.binary("and", offset, -granule), lanes.width)
        return lanes.binary("add", row, lanes.binary("and", offset, granule - 1))

    def _own_copies(self, offset: Value) -> Sequence[Value]:
        """The same element of every lane's private array."""
        build, lanes = self.build, self.lanes
        deltas = [lane * self.granule for lane in range(lanes.width)]
        is_dense = self.granule == size_of(self.type)

        def quick() -> list[Value]:
            results = []
            for element in range(self.count):
                address = build.advance(self.base, lanes.view(self._interleaved(offset, element)).base)
                windows = Windows(lanes, self.type, 1, deltas, TRUE if self.instr.op == "load" else self.mask)
                if not windows.beats_gather(exact=False):
                    results += self._own_gather_one(address, lanes.strided(const("i64", 0), deltas), element)
                elif self.instr.op == "load":
                    results += windows.load(address, Raw(), exact=False)
                else:
                    windows.store(address, [lanes.vector(self.operands[element])], Raw(), owned=is_dense)
            return results

        inside = self._inside(offset)
        if self.instr.attr.checked:
            return build.either(inside, quick, partial(self._slowly, offset, (0,)), likely=True)
        return build.either(
            inside if inside is TRUE else lanes.any(self.mask), quick, partial(self._nothing, "")
        )

    def _own_gather(self, offsets: Value) -> list[Value]:
        lanes = self.lanes
        steps = lanes.strided(const("i64", 0), [lane * self.granule for lane in range(lanes.width)])
        places = (
            lanes.binary("add", self._interleaved(offsets, element), steps) for element in range(self.count)
        )
        return [
            result
            for element, place in enumerate(places)
            for result in self._own_gather_one(self.base, place, element)
        ]

    def _own_gather_one(self, address: Value, offsets: Lane, element: int) -> list[Value]:
        gather = Gather(self.lanes, address, self.lanes.vector(offsets), self.mask, is_small=True)
        if self.instr.op == "load":
            return gather.load(self.type, 1)
        gather.store([self.lanes.vector(self.operands[element])])
        return []

    def _slowly(self, start: Value, offsets: Sequence[int] | Value) -> list[Value]:
        build, lanes, slow = self.build, self.lanes, self.chunk.slow
        places = [
            build.advance(slow.data, element * lanes.width * size_of(self.type))
            for element in range(self.count)
        ]
        for value, place in zip(self.operands, places, strict=False):
            build.emit("write", "void", (lanes.vector(value), place), Raw())
        slow.run(self.instr, self.pack, start, offsets, lanes.bit_mask(self.mask), moves=True)
        vector = vector_type(lanes.width, self.type)
        return [build.emit("read", vector, (place,), Raw()) for place in places if self.instr.op == "load"]

    def _atomic(self, offset: Lane) -> Sequence[Lane]:
        instr = self.instr
        combines = instr.attr.operation in COMBINE and is_integer(self.type)
        if isinstance(offset, Value) and is_uniform(offset) and combines and not self.granule:
            return [self._combined_atomic(offset)]
        return by_lane(
            self.lanes,
            self.mask,
            [offset, *self.operands],
            [self.type] * (instr.op != "store"),
            lambda lane, scalars: self._scalar(lane).access(instr, scalars[0], scalars[1:]),
        )

    def _combined_atomic(self, offset: Value) -> Lane:
        """One atomic for the whole pack; each lane gets what it would have seen in its turn."""
        build, lanes, width = self.build, self.lanes, self.lanes.width
        op = COMBINE[self.instr.attr.operation]
        total_op = "add" if op == "sub" else op
        least, most = intervals.everything(self.type)
        neutral = lanes.vector(
            const(self.type, {"and": -1, "llvm.umin": -1, "llvm.smin": most, "llvm.smax": least}.get(op, 0))
        )

        def shifted(vector: Value, by: int) -> Value:
            return lanes.shuffle(
                vector, neutral, [lane - by if lane >= by else width for lane in range(width)]
            )

        sums = lanes.vector(lanes.select(self.mask, self.operands[0], neutral))
        for step in range((width - 1).bit_length()):
            sums = build.binary(total_op, sums, shifted(sums, 1 << step))

        def update() -> Sequence[Value]:
            first = build.resize(
                build.emit("llvm.cttz", "i32", (lanes.bit_mask(self.mask),), ", i1 false"), "i64"
            )
            total = build.emit("extract", self.type, (sums, const("i32", width - 1)))
            return self._scalar(first).access(self.instr, offset, [total])

        (old,) = build.either(lanes.any(self.mask), update, partial(self._nothing, self.type))
        return lanes.binary(op, old, shifted(sums, 1))


class _Words:
    """Moves the small elements of a vector, such as uchar4, as whole 32-bit words."""

    def __init__(self, lanes: Lanes, type: str, count: int, separate: int = 0) -> None:
        self._lanes, self._element = lanes, type
        self._per_word = 4 // size_of(type) if size_of(type) < 4 and count * size_of(type) % 4 == 0 else 1
        self.type = "i32" if self._per_word > 1 else type
        self.count = separate or count // self._per_word

    def split(self, words: list[Value]) -> list[Value]:
        if self._per_word == 1:
            return words
        lanes, width = self._lanes, bits(self._element)
        shifted = [
            lanes.binary("lshr", word, width * index) for word in words for index in range(self._per_word)
        ]
        return [
            self._cast("bitcast", self._cast("trunc", each, f"i{width}"), self._element) for each in shifted
        ]

    def join(self, elements: Sequence[Lane]) -> list[Value]:
        lanes, width, step = self._lanes, bits(self._element), self._per_word
        if step == 1:
            return [lanes.vector(element) for element in elements]
        wide = [
            self._cast("zext", self._cast("bitcast", element, f"i{width}"), "i32") for element in elements
        ]
        placed = [lanes.binary("shl", each, width * (index % step)) for index, each in enumerate(wide)]
        return [
            lanes.vector(reduce(partial(lanes.binary, "or"), placed[at : at + step]))
            for at in range(0, len(placed), step)
        ]

    def _cast(self, op: str, value: Lane, type: str) -> Value:
        return self._lanes.build.cast(op, self._lanes.vector(value), vector_type(self._lanes.width, type))
