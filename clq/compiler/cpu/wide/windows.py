"""Accesses at constant distances, as a few whole vectors and shuffles."""

from collections.abc import Sequence

from clq.compiler.cpu.wide.lanes import Lane, Lanes, is_uniform
from clq.compiler.ir.printer import Raw
from clq.compiler.ir.values import FALSE, TRUE, Value, const, size_of, vector_type

Pick = tuple[int, int] | None  # which vector, and which of its lanes


def permute(lanes: Lanes, vectors: Sequence[Value], picks: Sequence[Pick]) -> Value:
    """A vector made of lanes of others, by a tree of two-input shuffles."""
    sources = sorted({pick[0] for pick in picks if pick})
    width = lanes.width
    if len(sources) <= 2:
        first, last = (vectors[sources[end]] if sources else vectors[0] for end in (0, -1))
        return lanes.shuffle(
            first, last, [pick[1] + width * (pick[0] != sources[0]) if pick else -1 for pick in picks]
        )
    middle = sources[len(sources) // 2]
    halves = [
        permute(lanes, vectors, [pick if pick and (pick[0] >= middle) == upper else None for pick in picks])
        for upper in (False, True)
    ]
    return permute(
        lanes, halves, [pick and (int(pick[0] >= middle), lane) for lane, pick in enumerate(picks)]
    )


class Windows:
    """The vectors of memory that hold `count` elements at each lane's distance from an address."""

    def __init__(self, lanes: Lanes, type: str, count: int, deltas: Sequence[int], mask: Lane) -> None:
        self._lanes, self._build, self._type, self._count, self._mask = lanes, lanes.build, type, count, mask
        self._size, self._width = size_of(type), lanes.width
        self._known = lanes.constants(mask)
        wanted = [lane for lane in range(lanes.width) if not self._known or self._known[lane] is TRUE]
        self._aligned = not any(deltas[lane] % self._size for lane in wanted)
        # The place of each element of each lane, counted in elements.
        self._places = {
            (element, lane): deltas[lane] // self._size + element
            for element in range(count)
            for lane in wanted
        }
        self._owners = {place: cell for cell, place in self._places.items()}
        self._starts: list[int] = []
        for place in sorted(self._owners):
            if not self._starts or place >= self._starts[-1] + lanes.width:
                self._starts.append(place)

    def beats_gather(self, *, exact: bool) -> bool:
        """`exact`: whether only the elements of lanes that are on may be touched."""
        shared = len(self._owners) < len(self._places)
        if not self._aligned or (shared and exact and not self._known and not is_uniform(self._mask)):
            return False
        return len(self._starts) <= max(self._count, self._width // 2)

    def load(self, address: Value, raw: Raw, *, exact: bool) -> list[Value]:
        last, vector = max(self._owners), vector_type(self._width, self._type)
        is_short = last - self._starts[0] + 1 < self._width
        if not exact and not is_short:  # so that no window reaches past the last element
            self._starts[-1] = last + 1 - self._width
        loaded = []
        for start in self._starts:
            at = self._build.advance(address, start * self._size)
            mask = self._window_mask(start, every_lane=not exact) if exact or is_short else TRUE
            if mask is TRUE:
                loaded.append(self._build.emit("read", vector, (at,), raw))
            else:
                zeros = self._lanes.vector(const(self._type, 0))
                loaded.append(self._build.emit("fetch", vector, (at, mask, zeros), "llvm.masked.load"))
        return [
            permute(
                self._lanes,
                loaded,
                [self._find(self._places.get((element, lane))) for lane in range(self._width)],
            )
            for element in range(self._count)
        ]

    def store(self, address: Value, values: Sequence[Value], raw: Raw, *, owned: bool = False) -> None:
        """`owned`: no other thread can touch the windows, so lanes that are off may be written back."""
        build = self._build
        for start in self._starts:
            at, mask = build.advance(address, start * self._size), self._window_mask(start)
            value = permute(
                self._lanes, values, [self._owners.get(start + lane) for lane in range(self._width)]
            )
            if mask is not TRUE and owned:
                value, mask = build.select(mask, value, build.emit("read", value.type, (at,), raw)), TRUE
            if mask is TRUE:
                build.emit("write", "void", (value, at), raw)
            else:
                build.emit("effect", "void", (value, at, mask), "llvm.masked.store")

    def _find(self, place: int | None) -> Pick:
        if place is None:
            return None
        return next(
            (index, place - start) for index, start in enumerate(self._starts) if place < start + self._width
        )

    def _window_mask(self, start: int, *, every_lane: bool = False) -> Value:
        lanes = self._lanes
        owners = [self._owners.get(start + lane) for lane in range(self._width)]
        if self._known or every_lane:
            return TRUE if all(owners) else lanes.literal([TRUE if owner else FALSE for owner in owners])
        picks = [owner[1] if owner else self._width for owner in owners]
        return lanes.shuffle(lanes.vector(self._mask), lanes.vector(FALSE), picks)
