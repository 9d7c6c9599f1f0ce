"""Accesses to private arrays, whose lanes are interleaved so that one element of all is one vector.

Assumes that no scalar straddles two granules, which `Storage` sees to. A pack owns all lanes of its arrays,
so it may read those that are off, and write them back.
"""

from collections.abc import Sequence
from functools import partial

from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.gathers import Gather, decompose
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.windows import Windows
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import TRUE, Value, const, size_of, vector_type

_ROWS_PER_GATHER = 0.7  # that can be blended in the time of a gather, for each lane and unit of its cost


def access_private(access: PackAccess) -> Sequence[Value]:
    lanes, offset = access.lanes, access.offset
    if not (isinstance(offset, Value) and is_uniform(offset)):
        offsets = lanes.vector(offset)
        return access.if_in_bounds(offsets, partial(_own_elements, access, offsets))
    inside, fast = access.inside(offset), partial(_same_elements, access, offset)
    if access.checked:
        return access.build.either(inside, fast, access.via_slow_path, likely=True)
    nonempty = inside if inside is TRUE else lanes.any(access.mask)
    return access.build.either(nonempty, fast, lambda: list(map(lanes.vector, access.zeros())))


def _in_first_lane(access: PackAccess, offset: Lane, shift: int) -> Lane:
    lanes, granule = access.lanes, access.granule
    offset = lanes.binary("add", offset, shift)
    if granule >= (access.target.size or 0):
        return offset
    if granule == size_of(access.type):
        return lanes.binary("mul", offset, lanes.width)
    row = lanes.binary("mul", lanes.binary("and", offset, -granule), lanes.width)
    return lanes.binary("add", row, lanes.binary("and", offset, granule - 1))


def _lane_starts(access: PackAccess) -> list[int]:
    return [lane * access.granule for lane in range(access.lanes.width)]


def _same_elements(access: PackAccess, offset: Value) -> list[Value]:
    lanes, build, deltas = access.lanes, access.build, _lane_starts(access)
    mask = TRUE if access.loads else access.mask
    windows = Windows(lanes, access.type, [0], deltas, mask, stores=not access.loads)
    results = []
    for element, shift in enumerate(access.shifts):
        address = build.advance(access.base, lanes.view(_in_first_lane(access, offset, shift)).base)
        if windows.cost > lanes.width * access.chunk.plan.gather_cost:
            results += _gather(access, address, lanes.strided(const("i64", 0), deltas), element)
        elif access.loads:
            (loaded,) = windows.load(address, Raw())
            # A lane that is off may never have written its array.
            results.append(loaded if access.mask is TRUE else build.emit("freeze", loaded.type, (loaded,)))
        else:
            values, is_dense = (
                [lanes.vector(access.operands[element])],
                access.granule == size_of(access.type),
            )
            windows.store(
                address,
                values,
                lambda *operands: build.emit("write", "void", operands, Raw()),
                owned=is_dense,
            )
    return results


def _own_elements(access: PackAccess, offsets: Value) -> list[Value]:
    lanes, results = access.lanes, []
    rows = (access.target.size or 0) // access.granule
    is_short = rows <= lanes.width * access.chunk.plan.gather_cost * _ROWS_PER_GATHER
    if is_short and rows and access.count == 1 and access.granule == size_of(access.type):
        return _among_rows(access, offsets, rows)
    starts = lanes.strided(const("i64", 0), _lane_starts(access))
    for element, shift in enumerate(access.shifts):
        places = lanes.binary("add", _in_first_lane(access, offsets, shift), starts)
        results += _gather(access, access.base, places, element)
    return results


def _among_rows(access: PackAccess, offsets: Value, count: int) -> list[Value]:
    """In a short array, it is faster to go through all elements, each of which is one vector."""
    lanes, build, granule = access.lanes, access.build, access.granule
    places = [build.advance(access.base, row * granule * lanes.width) for row in range(count)]
    type, narrow = vector_type(lanes.width, access.type), decompose(lanes, offsets).narrowed(lanes)
    rows: list[Lane] = [build.emit("read", type, (place,), Raw()) for place in places]
    if not access.loads:
        wanted = lanes.select(access.mask, narrow, const("i32", -1))
        for number, (row, place) in enumerate(zip(rows, places, strict=True)):
            is_hit = lanes.apply("icmp", "i1", (wanted, const("i32", number * granule)), "eq")
            blended = lanes.vector(lanes.select(is_hit, access.operands[0], row))
            build.emit("write", "void", (blended, place), Raw())
        return []
    while len(rows) > 1:
        is_odd = lanes.apply("icmp", "i1", (lanes.binary("and", narrow, granule), const("i32", 0)), "ne")
        pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        rows, granule = [lanes.select(is_odd, odd, even) for even, odd in pairs], 2 * granule
    # A lane that is off may never have written its array.
    return [build.emit("freeze", type, (lanes.vector(rows[0]),))]


def _gather(access: PackAccess, address: Value, offsets: Lane, element: int) -> list[Value]:
    lanes = access.lanes
    gather = Gather(
        access.chunk,
        lanes,
        address,
        lanes.vector(offsets),
        access.mask,
        is_small=True,
        readable=access.granule * (address is access.base),
    )
    if access.loads:
        return gather.load(access.type, 1)
    gather.store([lanes.vector(access.operands[element])])
    return []
