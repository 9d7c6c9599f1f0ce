"""Writes whole cache lines of a large output past the cache.

The writing thread sees them in order. Others do after a fence, and the kernel ends with one.
"""

from collections.abc import Sequence
from functools import cached_property

from clq.compiler.cpu.target import has_avx2_only
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.words import Words
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import FALSE, Value, is_vector, lane_count, size_of

CACHE_LINE = 64
_NON_TEMPORAL = ", !nontemporal !{i32 1}"


class Writer:
    """Writes the vectors of one pack's strided store, which must come in the order of their addresses."""

    def __init__(self, access: PackAccess, words: Words, deltas: Sequence[int]) -> None:
        self._access, self._words, self._deltas = access, words, deltas
        self._written = 0  # vectors

    def write(self, value: Value, address: Value) -> None:
        access, build = self._access, self._access.build

        def write(raw: Raw) -> list[Value]:
            build.emit("write", "void", (value, address), raw)
            return []

        size = size_of(self._words.type) * (lane_count(value.type) if is_vector(value.type) else 1)
        is_streamed = access.target in access.chunk.plan.streamed
        fills_line = self._fills_line(address, size) if is_streamed else FALSE
        self._written += 1
        if fills_line is FALSE:
            write(Raw(volatile=access.instr.attr.volatile))
        else:
            streaming = Raw(min(size, CACHE_LINE), metadata=_NON_TEMPORAL)
            # Volatile, or LLVM would merge the two stores into a plain one.
            build.either(fills_line, lambda: write(streaming), lambda: write(Raw(volatile=True)))

    def _fills_line(self, address: Value, size: int) -> Value:
        """Whether the next vector is whole lines or, with AVX2, one of two halves that come in a row.

        The halves are one pack's, or those of a pair along x whose lanes are all on.
        """
        if size >= CACHE_LINE:
            return self._starts_at(address, 0)
        access, plan = self._access, self._access.chunk.plan
        if not (
            2 * size == CACHE_LINE and has_avx2_only(access.chunk.target) and (total := self._dense_bytes)
        ):
            return FALSE
        number = access.pack * (total // size) + self._written
        is_in_place = self._starts_at(address, number % 2 * size)
        if not total % CACHE_LINE:
            return is_in_place
        if plan.lanes[1] > 1 or plan.packs[0] % 2:
            return FALSE
        return access.build.binary("and", is_in_place, access.lanes.all(access.partner_mask))

    @cached_property
    def _dense_bytes(self) -> int:
        """How many the pack writes, or 0 if it leaves gaps."""
        places = {delta + shift for delta in self._deltas for shift in self._words.shifts}
        step = size_of(self._words.type)
        return len(places) * step if max(places) - min(places) == (len(places) - 1) * step else 0

    def _starts_at(self, address: Value, byte: int) -> Value:
        build = self._access.build
        return build.compare(
            "eq", build.binary("and", build.cast("ptrtoint", address, "i64"), CACHE_LINE - 1), byte
        )
