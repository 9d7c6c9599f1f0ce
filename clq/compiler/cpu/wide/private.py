"""Accesses to private arrays, whose lanes are interleaved so that one element of all is one vector.

Assumes that no scalar straddles two granules, which `Storage` sees to. A pack owns all lanes of its arrays,
so it may read those that are off, and write them back.
"""

from collections.abc import Sequence
from functools import partial

from clq.compiler.cpu.wide.access import PackAccess
from clq.compiler.cpu.wide.gathers import Gather
from clq.compiler.cpu.wide.lanes import Lane, is_uniform
from clq.compiler.cpu.wide.windows import Windows
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import TRUE, Value, const, size_of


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
    starts = lanes.strided(const("i64", 0), _lane_starts(access))
    for element, shift in enumerate(access.shifts):
        places = lanes.binary("add", _in_first_lane(access, offsets, shift), starts)
        results += _gather(access, access.base, places, element)
    return results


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
