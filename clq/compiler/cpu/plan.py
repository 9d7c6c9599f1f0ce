"""How a kernel's work-items are laid over vectors."""

from collections.abc import Mapping

from attrs import Factory, frozen

from clq.compiler.abi import Size3
from clq.compiler.ir.memory import MemoryObject
from clq.compiler.ir.values import Block, Instr, Value


@frozen
class Prefetch:
    """An access whose address grows by `step * slope` bytes in each iteration of its loop."""

    step: Value  # of the loop's counter: a constant, or arithmetic on the launch's words
    slope: int


@frozen
class Plan:
    """A pack is one vector of work-items, and a chunk is the packs that run interleaved."""

    lanes: tuple[int, int] = (1, 1)  # work-items of a pack, along x and y
    packs: tuple[int, int] = (1, 1)  # packs of a chunk, along x and y
    grouped: bool = True  # else the kernel cannot tell its groups, and chunks tile the whole range
    whole_group: bool = False  # one chunk is a whole group, so barriers need no code
    flat: bool = False  # a group is one row, whose chunks may hold work-items of several of its real rows
    yields: bool = False  # a work-item that waits lets the others of its group run
    column_major: bool = False  # successive tasks go along y, where that reuses the cache
    versions_full_chunks: bool = False  # full chunks get code of their own, without masks
    is_quick: bool = True  # short code matters more than fast code
    is_huge: bool = False  # so much more that checks are calls, and LLVM does not optimize
    unrolls_atomics: bool = False  # a full pack does its atomics in straight code
    gather_cost: float = 0.7  # of one lane, in plain loads
    streamed: frozenset[Value] = frozenset()  # outputs too large to keep in the cache
    indirect: frozenset[Instr] = frozenset()  # accesses at addresses that each work-item has from memory
    prefetches: Mapping[Instr, Prefetch] = Factory(dict)
    broadcast: tuple[MemoryObject, ...] = ()  # __local arrays that are best left in memory
    serial_loops: frozenset[Block] = frozenset()  # the headers of loops that run a lane at a time
    # If it has sub-groups and is not widened: the result of `meeting_places`.
    meeting_places: Mapping[Instr, bool] | None = None

    @property
    def width(self) -> int:
        return self.lanes[0] * self.lanes[1]

    @property
    def pack_count(self) -> int:
        return self.packs[0] * self.packs[1]

    @property
    def chunk(self) -> Size3:
        return self.lanes[0] * self.packs[0], self.lanes[1] * self.packs[1], 1

    def pack_origin(self, pack: int) -> Size3:
        return pack % self.packs[0] * self.lanes[0], pack // self.packs[0] * self.lanes[1], 0

    def lane_offsets(self, axis: int) -> tuple[int, ...]:
        return tuple((lane % self.lanes[0], lane // self.lanes[0], 0)[axis] for lane in range(self.width))
