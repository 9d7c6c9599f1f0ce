"""Accesses at addresses that follow no pattern."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from clq.compiler.cpu.lowering.machine import Chunk
from clq.compiler.cpu.target import is_zen_with_avx2
from clq.compiler.cpu.wide.lanes import Lane, Lanes
from clq.compiler.cpu.wide.shuffles import concatenate, piece_type, regroup
from clq.compiler.ir.kernel import offset_limit
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import TRUE, Const, Value, bits, const, element_type, size_of, vector_type

_MAX_SCALARIZED = 256  # in one function, with those on rare paths: each is a long run of code
_MAX_IN_A_BLOCK = 16  # LLVM's time grows far faster than a block's volatile accesses


@frozen
class Indexed:
    """Byte offsets as `start + index * scale`. Hardware gathers twice as many lanes with a 32-bit index."""

    start: Value
    index: Value
    scale: int
    is_unsigned: bool = False  # a 32-bit index that is right only while its top bit is clear

    def narrowed(self, lanes: Lanes) -> Value:
        """The offsets' low 32 bits."""
        index = lanes.build.cast("trunc", self.index, vector_type(lanes.width, "i32"))
        scaled = lanes.binary("mul", index, self.scale) if self.scale > 1 else index
        return lanes.vector(lanes.binary("add", scaled, lanes.build.resize(self.start, "i32")))


def decompose(lanes: Lanes, offsets: Value) -> Indexed:
    """Exact for every lane, since it only takes apart arithmetic at 64 bits, which wraps as addresses do."""
    build, index, scale = lanes.build, offsets, 1
    start: Value = const("i64", 0)
    while index.op in ("add", "mul"):
        uniform = [position for position, arg in enumerate(index.args) if arg in lanes.splatted]
        if not uniform:
            break
        operand = lanes.splatted[index.args[uniform[0]]]
        if index.op == "add":
            start = build.binary("add", start, build.binary("mul", operand, scale))
        elif isinstance(operand, Const) and 0 < operand.signed * scale < 1 << 16:
            scale *= operand.signed
        else:
            break
        index = index.args[1 - uniform[0]]
    if index.op in ("sext", "zext") and (width := bits(element_type(index.args[0].type))) <= 32:
        narrow = build.cast(index.op, index.args[0], vector_type(lanes.width, "i32"))
        return Indexed(start, narrow, scale, is_unsigned=index.op == "zext" and width == 32)
    return Indexed(start, index, scale)


def outside(lanes: Lanes, offsets: Value, size: Value, span: int) -> Lane:
    """The lanes in which `span` bytes at the offset may not fit in `size`."""
    build, indexed = lanes.build, decompose(lanes, offsets)
    start = indexed.start
    if element_type(indexed.index.type) == "i32" and isinstance(start, Const) and start.value < indexed.scale:
        limit = offset_limit(build, size, start.value + span)
        count = build.binary("udiv", build.binary("add", limit, indexed.scale - 1), indexed.scale)
        return lanes.apply(
            "icmp",
            "i1",
            (indexed.index, build.resize(build.binary("llvm.umin", count, 1 << 31), "i32")),
            "uge",
        )
    return lanes.apply("icmp", "i1", (offsets, offset_limit(build, size, span)), "uge")


class Gather:
    """A gather or a scatter at `base` plus each lane's offset.

    Assumes that the lanes that are on are in bounds. The address of one that is off is never used.
    """

    def __init__(
        self,
        chunk: Chunk,
        lanes: Lanes,
        base: Value,
        offsets: Value,
        mask: Lane,
        *,
        is_small: bool,
        readable: int = 0,
    ) -> None:
        """`is_small`: the offsets of lanes that are on are below 2**31. `readable` bytes are at `base`."""
        self._chunk, self._is_full = chunk, mask is TRUE
        self._lanes, self._build, self._mask = lanes, lanes.build, lanes.vector(mask)
        self._pointers = vector_type(lanes.width, "ptr")
        indexed = decompose(lanes, offsets)
        is_narrow = element_type(indexed.index.type) == "i32" and not indexed.is_unsigned
        if is_small and not (is_narrow and indexed.scale in (1, 2, 4, 8)):
            indexed = Indexed(const("i64", 0), indexed.narrowed(lanes), 1)
        elif indexed.is_unsigned:
            indexed = Indexed(const("i64", 0), offsets, 1)
        self._readable = readable - indexed.start.value if isinstance(indexed.start, Const) else 0
        self._base, self._index, self._scale = (
            self._build.advance(base, indexed.start),
            indexed.index,
            indexed.scale,
        )

    def _addresses(self, offset: int) -> Value:
        base = self._build.advance(self._base, offset)
        return self._build.emit("advance", self._pointers, (base, self._index), self._scale)

    def _or_scratch(self, addresses: Value) -> Value:
        return self._build.select(self._mask, addresses, self._lanes.vector(self._chunk.slow.data))

    def _is_better_by_lane(self, count: int) -> bool:
        plan, is_one_piece = self._chunk.plan, count.bit_count() == 1 and count <= self._lanes.width
        is_faster = is_one_piece and not plan.is_huge and count * plan.gather_cost > 2
        so_far = self._build.scalarized
        return is_faster and so_far.total() < _MAX_SCALARIZED and so_far[self._build.block] < _MAX_IN_A_BLOCK

    def load(self, type: str, count: int) -> list[Value]:
        if self._is_better_by_lane(count):
            return self._scalarized_load(type, count)
        if type == "i8" and self._scale == 1:
            return [self._byte(element) for element in range(count)]
        return [self._gather(type, self._addresses(element * size_of(type))) for element in range(count)]

    def _lane_addresses(self, *, may_use_start: bool) -> Iterator[Value]:
        """A lane that is off gets that of index 0 if it may, or else scratch memory."""
        lanes, build = self._lanes, self._build
        build.scalarized[build.block] += 1
        places, is_indexed = self._index, self._is_full or may_use_start
        if is_indexed and not self._is_full:
            places = build.select(self._mask, places, lanes.vector(const(element_type(places.type), 0)))
        elif not is_indexed:
            places = self._or_scratch(self._addresses(0))
        place_type = element_type(places.type)
        size = 4 if place_type == "i32" else 8
        spill = build.scratch("places", size * lanes.width)
        lanes.spill(places, size, spill)
        for lane in range(lanes.width):
            # Volatile keeps the detour through memory, which is faster than extracting lanes.
            place = build.emit(
                "read", place_type, (build.advance(spill, size * lane),), Raw(size, volatile=True)
            )
            yield build.emit("advance", "ptr", (self._base, place), self._scale) if is_indexed else place

    def _scalarized_load(self, type: str, count: int) -> list[Value]:
        lanes = self._lanes
        addresses = self._lane_addresses(may_use_start=self._readable >= count * size_of(type))
        pieces = [self._build.emit("read", piece_type(count, type), (each,), Raw()) for each in addresses]
        picks = [
            [divmod(lane * count + element, lanes.width) for lane in range(lanes.width)]
            for element in range(count)
        ]
        return regroup(lanes, concatenate(lanes, pieces), picks)

    def _gather(self, type: str, addresses: Value) -> Value:
        zeros, mask = self._lanes.vector(const(type, 0)), self._mask
        if not self._is_full and is_zen_with_avx2(self._chunk.target):  # A mask would cost a branch a lane.
            addresses, mask = self._or_scratch(addresses), self._lanes.vector(TRUE)
        return self._build.emit("fetch", zeros.type, (addresses, mask, zeros), "llvm.masked.gather")

    def _byte(self, offset: int) -> Value:
        """No hardware gathers bytes. The aligned word round a byte is in the same page."""
        lanes, build = self._lanes, self._build
        base = build.advance(self._base, offset)
        skew = build.binary("and", build.cast("ptrtoint", base, "i64"), 3)
        aligned = build.advance(base, build.binary("sub", const("i64", 0), skew))
        # Not the index plus the skew, which could wrap.
        within = lanes.binary(
            "add", lanes.binary("and", self._index, 3), build.resize(skew, element_type(self._index.type))
        )
        word = lanes.binary("add", lanes.binary("ashr", self._index, 2), lanes.binary("lshr", within, 2))
        words = self._gather("i32", build.emit("advance", self._pointers, (aligned, lanes.vector(word)), 4))
        shift = build.cast(
            "trunc", lanes.vector(lanes.binary("mul", lanes.binary("and", within, 3), 8)), words.type
        )
        return lanes.on_vectors("trunc", "i8", (lanes.binary("lshr", words, shift),))

    def _scalarized_store(self, values: Sequence[Value]) -> None:
        lanes, build, count, type = self._lanes, self._build, len(values), element_type(values[0].type)
        cells = [(element, lane) for lane in range(lanes.width) for element in range(count)]
        picks = [cells[at : at + lanes.width] for at in range(0, len(cells), lanes.width)]
        size = size_of(type)
        spill = build.scratch("values", size * len(cells))
        for number, vector in enumerate(regroup(lanes, values, picks)):
            lanes.spill(vector, size, build.advance(spill, number * size * lanes.width))
        for lane, address in enumerate(self._lane_addresses(may_use_start=False)):
            place = build.advance(spill, lane * count * size)
            piece = build.emit("read", piece_type(count, type), (place,), Raw(volatile=True))
            build.emit("write", "void", (piece, address), Raw())

    def store(self, values: Sequence[Value]) -> None:
        if self._is_better_by_lane(len(values)):
            self._scalarized_store(values)
            return
        for element, value in enumerate(values):
            addresses = self._addresses(element * size_of(element_type(value.type)))
            self._build.emit("effect", "void", (value, addresses, self._mask), "llvm.masked.scatter")
