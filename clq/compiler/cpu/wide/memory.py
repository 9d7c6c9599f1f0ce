"""Widens loads, stores and atomics: chooses how each is done, and which are done together."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from clq.compiler.cpu.lowering.builder import split_constant
from clq.compiler.cpu.lowering.machine import Chunk
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.atomics import access_atomically
from clq.compiler.cpu.wide.lanes import Lane, Strided, is_uniform, is_varying
from clq.compiler.cpu.wide.packs import Packs, Wide, compress
from clq.compiler.cpu.wide.private import access_private
from clq.compiler.cpu.wide.records import fit_one_record, gather_records
from clq.compiler.cpu.wide.strided import StridedBatch, stride_class
from clq.compiler.ir.kernel import access_bytes
from clq.compiler.ir.memory import ACCESSES, accessed_type, target_of
from clq.compiler.ir.operations import has_effects
from clq.compiler.ir.values import FALSE, TRUE, Instr, Value, const, undefined

_MAX_DISTANCE = 256  # bytes between accesses that are done together


class Request(NamedTuple):
    instr: Instr
    offset: Wide
    operands: Sequence[Wide]


class Memory:
    """Emits the accesses of all packs for some source accesses that may be done together."""

    def __init__(self, chunk: Chunk, packs: Packs) -> None:
        self._chunk, self._packs = chunk, packs

    def has_gaps(self, request: Request) -> bool:
        """Whether other accesses might fill what it leaves between its lanes, as a struct's fields do."""
        instr = request.instr
        is_plain = instr.op != "atomic" and not (instr.attr.volatile or instr.attr.ordered)
        return (
            is_plain
            and not self._chunk.storage.granule(target_of(instr))
            and (None not in self._stride_classes(request) or self._gathers_records(request))
        )

    def _gathers_records(self, request: Request) -> bool:
        instr, is_scattered = request.instr, all(map(is_varying, request.offset))
        is_worth_it = instr.op == "load" and not self._chunk.plan.is_quick and not target_of(instr).trusted
        return is_scattered and is_worth_it and fit_one_record([instr])

    def can_coalesce(self, earlier: Sequence[Request], other: Request) -> bool:
        first = earlier[0]
        a, b = first.instr, other.instr
        if (a.op, target_of(a), accessed_type(a)) != (b.op, target_of(b), accessed_type(b)):
            return False
        if not self.has_gaps(other) or self._stride_classes(first) != self._stride_classes(other):
            return False
        if self._gathers_records(first) or self._gathers_records(other):
            is_alike = self._gathers_records(first) == self._gathers_records(other)
            return is_alike and fit_one_record([each.instr for each in (*earlier, other)])
        return abs(_start(first.offset[0]) - _start(other.offset[0])) < _MAX_DISTANCE

    def _stride_classes(self, request: Request) -> list[Hashable]:
        return [
            stride_class(offset, access_bytes(request.instr)) for offset in self._packs.each(request.offset)
        ]

    def conflicts(self, access: Instr, other: Instr) -> bool:
        """Whether a plain access must not pass an instruction. Assumes that it stays within its object."""
        if other.op not in ACCESSES or other.op == "atomic" or other.attr.ordered:
            return has_effects(other.op) or other.op in ACCESSES
        may_overlap = self._chunk.kernel.may_overlap(target_of(access), target_of(other))
        return may_overlap and "store" in (access.op, other.op)

    def perform(self, requests: Sequence[Request], mask: Wide) -> list[list[Wide]]:
        """Returns each request's results."""
        by_request = [self._by_pack(request, mask) for request in requests]
        if self._are_records(requests, by_request):
            for column in dict.fromkeys(zip(*by_request, strict=True)):
                if members := list(filter(None, column)):
                    gather_records(members)
        else:
            for members in self._batches(requests, by_request):
                self._emit(members)
        results = []
        for (instr, _, _), accesses in zip(requests, by_request, strict=True):
            unused = [undefined(instr.type)] * (0 if instr.op == "store" else instr.attr.count)
            rows = [access.results if access else unused for access in accesses]
            results.append([compress(column) for column in zip(*rows, strict=True)])
        return results

    def _are_records(self, requests: Sequence[Request], by_request: list[list[PackAccess | None]]) -> bool:
        """Packs may share one field's access and not another's, and their masks then differ."""
        is_several = len(requests) > 1 or any(each.instr.attr.count == 3 for each in requests)
        if not (is_several and self.has_gaps(requests[0]) and self._gathers_records(requests[0])):
            return False
        return len({tuple(each and each.mask for each in accesses) for accesses in by_request}) == 1

    def _batches(
        self, requests: Sequence[Request], by_request: list[list[PackAccess | None]]
    ) -> list[list[PackAccess]]:
        """Groups the accesses that one `StridedBatch` can do, in the order in which to emit them.

        Each pack's stores keep their order: a store joins no batch that precedes an earlier store of a pack
        that it serves. The order between packs is free, since nothing orders different work-items here.
        """
        batches: list[list[PackAccess]] = []
        newest: dict[Hashable, int] = {}  # batch, by key
        last_store = [0] * self._packs.count  # batch, by pack
        for request, accesses in zip(requests, by_request, strict=True):
            coalesces = self.has_gaps(request) and not self._gathers_records(request)
            origin = _start(request.offset[0])
            for access in filter(None, dict.fromkeys(accesses)):
                key: Hashable = access
                if coalesces:
                    window = abs(_start(access.offset) - origin) // _MAX_DISTANCE
                    key = stride_class(access.offset, 1), access.mask, window
                served = [] if access.loads else [at for at, each in enumerate(accesses) if each is access]
                if newest.get(key, -1) < max((last_store[pack] for pack in served), default=0):
                    newest[key] = len(batches)
                    batches.append([])
                batches[newest[key]].append(access)
                for pack in served:
                    last_store[pack] = newest[key]
        return batches

    def _by_pack(self, request: Request, mask: Wide) -> list[PackAccess | None]:
        """Packs that would do the same thing share one access, under the union of their masks.

        Doing it twice must equal doing it once, which rules out atomics and private arrays. A checked vector
        is shared only under equal masks, so that a report names a work-item that made the access.
        """
        packs, instr = self._packs, request.instr
        masks, offsets = packs.each(mask), packs.each(request.offset)
        columns = [packs.each(each) for each in request.operands]
        is_own = instr.op == "atomic" or self._chunk.storage.granule(target_of(instr))
        groups: dict[object, list[int]] = {}
        for pack in (pack for pack in range(packs.count) if masks[pack] is not FALSE):
            own_mask = instr.attr.checked and not is_uniform(offsets[pack]) and masks[pack]
            key = pack if is_own else (offsets[pack], own_mask, *(column[pack] for column in columns))
            groups.setdefault(key, []).append(pack)
        accesses: list[PackAccess | None] = [None] * packs.count
        for group in groups.values():
            pack_masks, first = {masks[pack]: pack for pack in reversed(group)}, group[0]
            operands = [column[first] for column in columns]
            access = PackAccess(self._chunk, packs.lanes, instr, pack_masks, offsets[first], operands)
            if first ^ 1 < packs.count:
                access.partner_mask = masks[first ^ 1]
            for pack in group:
                accesses[pack] = access
        return accesses

    @staticmethod
    def _emit(members: list[PackAccess]) -> None:
        access = members[0]
        if access.instr.op == "atomic" or access.instr.attr.ordered:
            access.results = access_atomically(access)
        elif access.granule:
            access.results = access_private(access)
        elif access.chunk.plan.is_huge and not is_uniform(access.offset):
            for member in members:
                member.results = member.via_slow_path()
        elif isinstance(access.offset, Strided):
            StridedBatch(members).emit()
        elif is_uniform(access.offset):
            access.results = _uniform(access, access.offset)
        else:
            access.results = access.scattered()


def _start(offset: Lane) -> int:
    return split_constant(offset.base)[1] if isinstance(offset, Strided) else 0


def _uniform(access: PackAccess, offset: Value) -> Sequence[Value]:
    """One scalar access for all lanes. Of racing stores the last lane's wins.

    Only a load that is surely in bounds may be done with no lane on.
    """
    build, lanes = access.build, access.lanes

    def touch() -> list[Value]:
        return access.scalar().touch(
            access.instr, offset, [_of_last_lane(access, each) for each in access.operands]
        )

    def touch_if_nonempty() -> Sequence[Value]:
        return build.either(lanes.any(access.mask), touch, access.zeros)

    def report() -> list[Value]:
        for mask, pack in access.pack_masks.items():
            access.chunk.slow.run(access.instr, pack, offset, (0,), lanes.bit_mask(mask), moves=False)
        return access.chunk.slow.skipped(access.instr)

    inside = access.inside(offset)
    fast = touch if access.loads and (access.checked or inside is TRUE) else touch_if_nonempty
    return build.either(inside, fast, report, likely=True) if access.checked else fast()


def _of_last_lane(access: PackAccess, value: Lane) -> Value:
    if isinstance(value, Value) and is_uniform(value):
        return value
    build, lanes = access.build, access.lanes
    leading = build.emit("llvm.ctlz", "i32", (lanes.bit_mask(access.mask),), ", i1 false")
    return build.emit(
        "extract", access.type, (lanes.vector(value), build.binary("sub", const("i32", 31), leading))
    )
