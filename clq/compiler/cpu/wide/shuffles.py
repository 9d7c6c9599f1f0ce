"""Rearranges the lanes of several vectors with few two-input shuffles."""

from collections.abc import Sequence

from clq.compiler.cpu.wide.lanes import Lanes
from clq.compiler.ir.values import Value, const, is_vector, lane_count, undefined, vector_type

Pick = tuple[int, int] | None  # which vector, and which of its lanes


def regroup(lanes: Lanes, vectors: Sequence[Value], outputs: Sequence[Sequence[Pick]]) -> list[Value]:
    """Each step halves the vectors that an output draws on, so n vectors transpose in n log n shuffles."""
    used = _sources(outputs)
    if len(used) <= 2:
        return [_shuffle(lanes, vectors, picks) for picks in outputs]
    pairs = {source: index // 2 for index, source in enumerate(used)}
    needs: list[dict[Pick, None]] = [{} for _ in used[::2]]
    for pick in sorted(pick for picks in outputs for pick in picks if pick):
        needs[pairs[pick[0]]][pick] = None
    if max(map(len, needs)) > lanes.width:
        half = len(outputs) // 2
        return regroup(lanes, vectors, outputs[:half]) + regroup(lanes, vectors, outputs[half:])
    merged = [_shuffle(lanes, vectors, [*need, *[None] * (lanes.width - len(need))]) for need in needs]
    moved: dict[Pick, Pick] = {
        pick: (index, lane) for index, need in enumerate(needs) for lane, pick in enumerate(need)
    }
    return regroup(lanes, merged, [[moved.get(pick) for pick in picks] for picks in outputs])


def _sources(outputs: Sequence[Sequence[Pick]]) -> list[int]:
    return sorted({pick[0] for picks in outputs for pick in picks if pick})


def _shuffle(lanes: Lanes, vectors: Sequence[Value], picks: Sequence[Pick]) -> Value:
    sources = _sources([picks]) or [0]
    order = [pick[1] + lanes.width * (pick[0] != sources[0]) if pick else -1 for pick in picks]
    return lanes.shuffle(vectors[sources[0]], vectors[sources[-1]], order)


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
