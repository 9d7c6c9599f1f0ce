"""Moves the small elements of a vector, such as uchar4, as whole 32-bit words."""

from collections.abc import Sequence
from functools import partial, reduce

from clq.compiler.cpu.wide.lanes import Lane, Lanes
from clq.compiler.ir.values import Value, bits, size_of, vector_type


class Words:
    """The 32-bit words that make up some elements, or the elements themselves if they fill no whole words.

    Assumes a little-endian target.
    """

    def __init__(self, lanes: Lanes, type: str, shifts: Sequence[int], deltas: Sequence[int] = ()) -> None:
        """The elements are at `shifts` from each lane's delta. `type` and `shifts` say how they are moved."""
        self._lanes, self._element, size = lanes, type, size_of(type)
        step = max(4 // size, 1)
        whole = [start + size * index for start in shifts[::step] for index in range(step)] == list(shifts)
        starts = [*deltas, *(shift - shifts[0] for shift in shifts[::step])]
        self._per_word = step if whole and not any(start % 4 for start in starts) else 1
        self.type = "i32" if self._per_word > 1 else type
        self.shifts = shifts[:: self._per_word]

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
        either = partial(lanes.binary, "or")
        return [lanes.vector(reduce(either, placed[at : at + step])) for at in range(0, len(placed), step)]

    def _cast(self, op: str, value: Lane, type: str) -> Value:
        return self._lanes.build.cast(op, self._lanes.vector(value), vector_type(self._lanes.width, type))
