"""Accesses at constant distances, as runs of memory and shuffles."""

from collections.abc import Callable, Sequence
from math import inf, log2

from clq.compiler.cpu.target import is_zen_with_avx2
from clq.compiler.cpu.wide.lanes import Lane, Lanes, is_uniform
from clq.compiler.cpu.wide.shuffles import Pick, concatenate, piece_type, regroup
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import FALSE, TRUE, Value, const, size_of, vector_type

_MICROCODE_COST = 12  # in plain stores


class Windows:
    """Equal runs of memory that cover an element at each of `shifts` from each lane's delta, in bytes.

    Assumes that the elements of the lanes in the mask are in one object. No window touches memory before the
    first of those or past the last, and a store changes no other byte. `cost` is infinite where windows
    cannot do it: for elements that overlap in part, or that two lanes share under a variable mask.
    """

    def __init__(
        self,
        lanes: Lanes,
        type: str,
        shifts: Sequence[int],
        deltas: Sequence[int],
        mask: Lane,
        *,
        stores: bool,
    ) -> None:
        """Only lanes in `mask` are touched, but under a constant mask a load may read between them."""
        self._lanes, self._build, self._type, self._mask = lanes, lanes.build, type, mask
        self._size, self._count, self._stores = size_of(type), len(shifts), stores
        self._known = lanes.constants(mask)
        wanted = [lane for lane in range(lanes.width) if not self._known or self._known[lane] is TRUE]
        cells = {
            (element, lane): shift + deltas[lane] for element, shift in enumerate(shifts) for lane in wanted
        }
        self._origin = min(cells.values())
        self._places = {cell: (at - self._origin) // self._size for cell, at in cells.items()}
        self._owners = {place: cell for cell, place in self._places.items()}
        is_shared = len(self._owners) < len(cells) and not self._known and not is_uniform(mask)
        is_aligned = not any((at - self._origin) % self._size for at in cells.values())
        lengths = [lanes.width >> step for step in range(lanes.width.bit_length() if self._known else 1)]
        options = [self._cover(length) for length in lengths if is_aligned and not is_shared]
        self.cost, self._length, self._starts = min(
            options, key=lambda option: option[0], default=(inf, 0, [])
        )

    def _cover(self, length: int) -> tuple[float, int, list[int]]:
        starts: list[int] = []
        for place in sorted(self._owners):
            if not starts or place >= starts[-1] + length:
                starts.append(place)
        width, end = self._lanes.width, max(self._owners) + 1
        has_gaps = len(starts) * length > len(self._owners)
        if (length < width and has_gaps and self._stores) or (
            end < length and self._known and not self._stores
        ):
            return inf, length, starts
        if self._known and not self._stores:  # so that no window reaches past the last element
            starts[-1] = end - length
        vectors = -(-len(starts) * length // width)
        shuffles = max(vectors, self._count) * log2(min(vectors, self._count)) + abs(vectors - self._count)
        masking = _MICROCODE_COST if is_zen_with_avx2(self._lanes.target) and self._known else 1
        each = 1 + masking * (has_gaps and self._stores) + (2 if not self._known and len(starts) > 1 else 0)
        return each * len(starts) + shuffles, length, starts

    def load(self, address: Value, raw: Raw) -> list[Value]:
        lanes, build, length = self._lanes, self._build, self._length
        pieces, type = [], piece_type(length, self._type)
        for start in self._starts:
            at = self._address(address, start)
            if self._known:
                pieces.append(build.emit("read", type, (at,), raw))
            else:
                operands = at, self._window_mask(start), lanes.vector(const(self._type, 0))
                pieces.append(build.emit("fetch", type, operands, "llvm.masked.load"))
        found: dict[int | None, Pick] = {
            start + step: divmod(index * length + step, lanes.width)
            for index, start in reversed(list(enumerate(self._starts)))
            for step in range(length)
        }
        picks = [
            [found.get(self._places.get((element, lane))) for lane in range(lanes.width)]
            for element in range(self._count)
        ]
        vectors = regroup(lanes, concatenate(lanes, pieces), picks)
        # A lane that is not picked is poison, which no mask could switch off in a later condition.
        return [build.emit("freeze", each.type, (each,)) for each in vectors] if None in picks[0] else vectors

    def store(
        self,
        address: Value,
        values: Sequence[Value],
        write: Callable[[Value, Value], object],
        *,
        owned: bool = False,
    ) -> None:
        """`owned`: all lanes' elements are in one object that no other thread can touch, so what lies between
        the first and the last may be written back.
        """
        lanes, build, length, width = self._lanes, self._build, self._length, self._lanes.width
        cells = [self._owners.get(start + step) for start in self._starts for step in range(length)]
        cells += [None] * (-len(cells) % width)
        vectors = regroup(lanes, values, [cells[at : at + width] for at in range(0, len(cells), width)])
        for index, start in enumerate(self._starts):
            at, (which, first) = self._address(address, start), divmod(index * length, width)
            value, mask = vectors[which], self._window_mask(start)
            if length == 1:
                value = build.emit("extract", self._type, (value, const("i32", first)))
            else:
                value = lanes.shuffle(value, value, range(first, first + length))
            if mask is TRUE:
                write(value, at)
            elif owned and not self._known and start + length <= max(self._owners) + 1:
                old = build.emit("read", vector_type(width, self._type), (at,), Raw())
                write(build.select(mask, value, old), at)
            else:
                build.emit("effect", "void", (value, at, mask), "llvm.masked.store")

    def _address(self, address: Value, start: int) -> Value:
        return self._build.advance(address, self._origin + start * self._size)

    def _window_mask(self, start: int) -> Value:
        lanes = self._lanes
        owners = [self._owners.get(start + step) for step in range(self._length)]
        if self._known:
            return TRUE if all(owners) else lanes.literal([TRUE if owner else FALSE for owner in owners])
        picks = [owner[1] if owner else lanes.width for owner in owners]
        return lanes.shuffle(lanes.vector(self._mask), lanes.vector(FALSE), picks)
