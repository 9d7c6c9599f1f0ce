"""Rearranges the lanes of several vectors with few two-input shuffles."""

from collections.abc import Callable, Sequence

from clq.compiler.cpu.target import has_avx2_only
from clq.compiler.cpu.wide.lanes import Lanes
from clq.compiler.ir.values import (
    Value,
    bits,
    const,
    element_type,
    is_vector,
    lane_count,
    undefined,
    vector_type,
)

Pick = tuple[int, int] | None  # which vector, and which of its lanes
_Outputs = Sequence[Sequence[Pick]]
_Shuffle = Callable[[Value, Value, Sequence[int]], Value]
_PART_BITS = 128  # AVX2 shuffles fast only within these


def regroup(lanes: Lanes, vectors: Sequence[Value], outputs: _Outputs) -> list[Value]:
    """Each output has a pick for each of its lanes."""
    element = element_type(vectors[0].type)
    if has_avx2_only(lanes.target) and len(vectors) > 1 and element in ("i32", "float", "i64", "double"):
        parts = _Parts(lanes, vectors, _PART_BITS // bits(element))
        if parts.length < lanes.width and (found := parts.moved_first(outputs) or parts.moved_last(outputs)):
            return found
    return _merge(lanes.shuffle, vectors, outputs)


def _merge(shuffle: _Shuffle, vectors: Sequence[Value], outputs: _Outputs) -> list[Value]:
    """Each step halves the vectors that an output draws on, so n vectors transpose in n log n shuffles."""
    used, width = _sources(outputs), len(outputs[0])
    if len(used) <= 2:
        return [_from_two(shuffle, vectors, picks) for picks in outputs]
    pairs = {source: index // 2 for index, source in enumerate(used)}
    needs: list[dict[Pick, None]] = [{} for _ in used[::2]]
    for pick in sorted(pick for picks in outputs for pick in picks if pick):
        needs[pairs[pick[0]]][pick] = None
    if max(map(len, needs)) > width:
        half = len(outputs) // 2
        return _merge(shuffle, vectors, outputs[:half]) + _merge(shuffle, vectors, outputs[half:])
    merged = [_from_two(shuffle, vectors, [*need, *[None] * (width - len(need))]) for need in needs]
    moved: dict[Pick, Pick] = {
        pick: (index, lane) for index, need in enumerate(needs) for lane, pick in enumerate(need)
    }
    return _merge(shuffle, merged, [[moved.get(pick) for pick in picks] for picks in outputs])


def _sources(outputs: _Outputs) -> list[int]:
    return sorted({pick[0] for picks in outputs for pick in picks if pick})


def _from_two(shuffle: _Shuffle, vectors: Sequence[Value], picks: Sequence[Pick]) -> Value:
    sources = _sources([picks]) or [0]
    order = [pick[1] + len(picks) * (pick[0] != sources[0]) if pick else -1 for pick in picks]
    return shuffle(vectors[sources[0]], vectors[sources[-1]], order)


class _Parts:
    """Regroups in two stages: one moves whole parts of `length` lanes, and one shuffles all parts alike.

    A part's position is its index in its vector. Each way returns the outputs, or None if it cannot do them.
    """

    def __init__(self, lanes: Lanes, vectors: Sequence[Value], length: int) -> None:
        self._lanes, self._vectors, self.length = lanes, vectors, length
        self._starts = range(0, lanes.width, length)

    def moved_first(self, outputs: _Outputs) -> list[Value] | None:
        """Works if each position then needs the same shuffles, as in a load of float4."""
        length, sources, patterns = self.length, [], []
        for start in self._starts:
            column = [picks[start : start + length] for picks in outputs]
            used = sorted({(pick[0], pick[1] // length) for picks in column for pick in picks if pick})
            moved: dict[Pick, Pick] = {
                (vector, part * length + lane): (index, lane)
                for index, (vector, part) in enumerate(used)
                for lane in range(length)
            }
            sources.append(used)
            patterns.append([[moved.get(pick) for pick in picks] for picks in column])
        if not sources[0] or any(pattern != patterns[0] for pattern in patterns):
            return None
        joined = [self._join(self._vectors, parts) for parts in zip(*sources, strict=True)]
        return _merge(self._shuffle, joined, patterns[0])

    def moved_last(self, outputs: _Outputs) -> list[Value] | None:
        """Works if each part of an output draws on one position, as in a store of float4."""
        length, count = self.length, len(self._starts)
        patterns: dict[tuple[Pick, ...], int] = {}
        parts = []
        for picks in (picks[start : start + length] for picks in outputs for start in self._starts):
            if len(positions := {pick[1] // length for pick in picks if pick}) != 1:
                return None
            pattern = tuple(pick and (pick[0], pick[1] % length) for pick in picks)
            parts.append((patterns.setdefault(pattern, len(patterns)), positions.pop()))
        if len(patterns) > len(outputs):
            return None
        merged = _merge(self._shuffle, self._vectors, list(patterns))
        # Else LLVM would merge the stages into shuffles across parts.
        merged = [self._lanes.build.emit("freeze", each.type, (each,)) for each in merged]
        return [self._join(merged, parts[at : at + count]) for at in range(0, len(parts), count)]

    def _join(self, vectors: Sequence[Value], parts: Sequence[tuple[int, int]]) -> Value:
        """Each part is a vector's index, and a position in it."""
        lanes, length = self._lanes, self.length
        pieces = [
            lanes.shuffle(vectors[index], vectors[index], range(at * length, (at + 1) * length))
            for index, at in parts
        ]
        return concatenate(lanes, pieces)[0]

    def _shuffle(self, a: Value, b: Value, order: Sequence[int]) -> Value:
        """`order` picks from a part of `a` followed by one of `b`."""
        first = [at if at < self.length else at - self.length + self._lanes.width for at in order]
        return self._lanes.shuffle(
            a, b, [at + start if at >= 0 else -1 for start in self._starts for at in first]
        )


def concatenate(lanes: Lanes, pieces: Sequence[Value]) -> list[Value]:
    """Scalars or short vectors, one after another in whole vectors."""
    build, type = lanes.build, pieces[0].type
    if not is_vector(type):
        vectors: list[Value] = []
        for index, piece in enumerate(pieces):
            lane = index % lanes.width
            vector = vectors.pop() if lane else undefined(vector_type(lanes.width, type))
            vectors.append(build.emit("insert", vector.type, (vector, piece, const("i32", lane))))
        return vectors
    if lane_count(type) == lanes.width:
        return list(pieces)
    padded, order = [*pieces, undefined(type)], range(2 * lane_count(type))
    return concatenate(
        lanes, [lanes.shuffle(a, b, order) for a, b in zip(padded[::2], padded[1::2], strict=False)]
    )


def piece_type(length: int, element: str) -> str:
    return vector_type(length, element) if length > 1 else element
