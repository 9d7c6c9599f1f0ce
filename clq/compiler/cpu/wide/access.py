"""One access of one pack."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from clq.compiler.cpu.lowering.machine import Chunk, ScalarMachine
from clq.compiler.cpu.wide.gathers import Gather, outside
from clq.compiler.cpu.wide.lanes import Lane, Lanes, Strided
from clq.compiler.cpu.wide.lookups import Lookup
from clq.compiler.cpu.wide.permutes import Permutes
from clq.compiler.cpu.wide.words import Words
from clq.compiler.ir.kernel import access_bytes, accessible_bytes, object_size, offset_limit
from clq.compiler.ir.memory import Raw, Space, accessed_type, target_of
from clq.compiler.ir.values import FALSE, TRUE, Const, Instr, Value, const, size_of, vector_type
from clq.compiler.lowering.scalar import ScalarLowering


class PackAccess:
    """A load, store or atomic, with its offset and operands in one pack. Its `results` are set once it is
    emitted.
    """

    def __init__(
        self,
        chunk: Chunk,
        lanes: Lanes,
        instr: Instr,
        pack_masks: dict[Lane, int],
        offset: Lane,
        operands: list[Lane],
    ) -> None:
        """`pack_masks` has the mask of each pack that it serves."""
        self.chunk, self.lanes, self.build = chunk, lanes, chunk.build
        self.instr, self.pack_masks, self.offset, self.operands = instr, pack_masks, offset, operands
        self.pack = min(pack_masks.values())
        self.mask = reduce(partial(lanes.binary, "or"), sorted(pack_masks, key=pack_masks.__getitem__))
        self.target, self.type, self.count = target_of(instr), accessed_type(instr), instr.attr.count
        self.loads, self.checked = instr.op == "load", instr.attr.checked
        self.shifts = range(0, access_bytes(instr), size_of(self.type))
        self.granule = chunk.storage.granule(self.target)
        self.base = chunk.storage.base(self.target, self.pack)
        self.size = accessible_bytes(self.build, instr)
        self.results: Sequence[Lane] = ()
        self.partner_mask: Lane = FALSE  # of the other pack of its pair, in which the even one comes first

    def inside(self, start: Value, span: int | None = None) -> Value:
        return self.build.compare(
            "ult", start, offset_limit(self.build, self.size, span or access_bytes(self.instr))
        )

    def scalar(self, lane: Value | None = None) -> ScalarLowering:
        return ScalarLowering(self.build, ScalarMachine(self.chunk, self.pack, lane))

    def zeros(self) -> list[Value]:
        return [] if self.instr.op == "store" else [const(self.type, 0)] * self.count

    def gather(self, address: Value, offsets: Value, *, is_small: bool, readable: int = 0) -> list[Value]:
        gather = Gather(
            self.chunk, self.lanes, address, offsets, self.mask, is_small=is_small, readable=readable
        )
        words = Words(self.lanes, self.type, self.shifts)
        if self.loads:
            return words.split(gather.load(words.type, len(words.shifts)))
        gather.store(words.join(self.operands))
        return []

    def scattered(self) -> Sequence[Value]:
        if not (isinstance(self.offset, Strided) and self.offset.speculative):
            self.chunk.gathers[self.instr] = None
        return self.checked_gather()

    def checked_gather(self) -> Sequence[Value]:
        size = object_size(self.build, self.target)
        known = size.value if isinstance(size, Const) else 0
        offsets = self.lanes.vector(self.offset)
        gather = partial(self.gather, self.base, offsets, is_small=0 < known < 1 << 31, readable=known)
        by_gather = partial(self.if_in_bounds, offsets, gather)
        permutes, plan = Permutes.of(self.lanes, self.chunk.target), self.chunk.plan
        is_simple = self.loads and self.count == 1 and self.instr.attr.is_plain
        if not (permutes and is_simple) or self.target.space is Space.GROUP_SCRATCH:
            return by_gather()
        lookup = Lookup(self.lanes, permutes, self.base, size, offsets)
        if lookup.suits_whole_table(self.type, plan):
            return self.if_in_bounds(offsets, partial(lookup.in_whole_table, self.type))
        if lookup.may_be_near(self.type, plan) and self.instr not in plan.indirect:
            return lookup.if_near(self.type, self.mask, by_gather)
        return by_gather()

    def if_in_bounds(self, offsets: Value, fast: Callable[[], list[Value]]) -> Sequence[Value]:
        if not self.checked:
            return fast()
        lanes = self.lanes
        out_of_bounds = lanes.binary(
            "and", self.mask, outside(lanes, offsets, self.size, access_bytes(self.instr))
        )
        return self.build.either(lanes.any(out_of_bounds), self.via_slow_path, fast, likely=False)

    def via_slow_path(self) -> list[Value]:
        """Checks and moves each lane out of line. It is right for any offsets, whatever a stride's guard
        says.
        """
        build, lanes, slow = self.build, self.lanes, self.chunk.slow
        places = [build.advance(slow.data, shift * lanes.width) for shift in self.shifts]
        for value, place in zip(self.operands, places, strict=False):
            build.emit("write", "void", (lanes.vector(value), place), Raw())
        bits, offset = lanes.bit_mask(self.mask), self.offset
        if isinstance(offset, Strided) and (offset.guard is TRUE or offset.index_scale):
            slow.run(
                self.instr,
                self.pack,
                offset.base,
                offset.deltas,
                bits,
                moves=True,
                index_scale=offset.index_scale,
            )
        else:
            slow.run(self.instr, self.pack, const("i64", 0), lanes.vector(offset), bits, moves=True)
        vector = vector_type(lanes.width, self.type)
        return [build.emit("read", vector, (place,), Raw()) for place in places if self.loads]
