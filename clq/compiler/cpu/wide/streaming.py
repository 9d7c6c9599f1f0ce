"""Writes whole cache lines of a large output past the cache.

The writing thread sees them in order. Others do after a fence, and the kernel ends with one.
"""

from collections.abc import Sequence

from clq.compiler.cpu.target import has_avx2_only
from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.words import Words
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import Value, is_vector, lane_count, size_of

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
        place = self._place_in_line(size) if access.target in access.chunk.plan.streamed else None
        self._written += 1
        if place is None:
            write(Raw(volatile=access.instr.attr.volatile))
            return
        skew = build.binary("and", build.cast("ptrtoint", address, "i64"), CACHE_LINE - 1)
        streaming = Raw(min(size, CACHE_LINE), metadata=_NON_TEMPORAL)
        # Volatile, or LLVM would merge the two stores into a plain one.
        build.either(
            build.compare("eq", skew, place), lambda: write(streaming), lambda: write(Raw(volatile=True))
        )

    def _place_in_line(self, size: int) -> int | None:
        """Where the next vector must start to fill a line, if it can.

        With AVX2 that takes two in a row: from one pack, or from a pack and the next.
        """
        if size >= CACHE_LINE:
            return 0
        chunk, step = self._access.chunk, size_of(self._words.type)
        if 2 * size != CACHE_LINE or not has_avx2_only(chunk.target):
            return None
        places = {delta + shift for delta in self._deltas for shift in self._words.shifts}
        total = len(places) * step
        is_dense = max(places) - min(places) + step == total
        is_paired = not total % CACHE_LINE or (chunk.plan.lanes[1] == 1 and not chunk.plan.packs[0] % 2)
        number = self._access.pack * (total // size) + self._written
        return number % 2 * size if is_dense and is_paired else None
