"""Atomic operations of many lanes at once, with the result of some order of one at a time."""

from collections.abc import Callable

import numpy as np

from clq.devices.amdgpu.sim.access import Update
from clq.devices.amdgpu.sim.memory import Array

Combine = Callable[[Array, Array], Array]


def _queues(indices: Array) -> tuple[Array, Array]:
    """An order that puts lanes with the same index together, and each one's place in its queue."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    return order, np.arange(len(order)) - np.searchsorted(ordered, ordered)


def _associative(combine: Combine) -> Update:
    def update(memory: Array, indices: Array, operand: Array) -> Array:
        order, place = _queues(indices)
        indices, total = indices[order], operand[order]
        distance = 1
        while (behind := np.flatnonzero(place >= distance)).size:
            total[behind] = combine(total[behind - distance], total[behind])
            distance *= 2
        before = memory[indices]
        after = combine(before, total)
        last = np.roll(place, -1) == 0
        memory[indices[last]] = after[last]
        seen = np.empty_like(before)
        seen[order] = np.where(place == 0, before, np.roll(after, 1))
        return seen

    return update


def _in_turn(combine: Combine) -> Update:
    def update(memory: Array, indices: Array, operand: Array) -> Array:
        order, place = _queues(indices)
        seen = np.empty_like(operand)
        for lanes in np.split(order[np.argsort(place)], np.cumsum(np.bincount(place))[:-1]):
            seen[lanes] = memory[indices[lanes]]
            memory[indices[lanes]] = combine(seen[lanes], operand[lanes])
        return seen

    return update


def compare_and_swap(memory: Array, indices: Array, new: Array, expected: Array) -> Array:
    # Lanes that change nothing go first. Of the others one wins, and the rest see what it wrote.
    before = memory[indices]
    contenders = np.flatnonzero((before == expected) & (new != expected))
    winners = contenders[np.unique(indices[contenders], return_index=True)[1]]
    memory[indices[winners]] = new[winners]
    seen: Array = before.copy()
    seen[contenders] = memory[indices[contenders]]
    seen[winners] = before[winners]
    return seen


add = _associative(np.add)
minimum = _associative(np.minimum)
maximum = _associative(np.maximum)
bitwise_and = _associative(np.bitwise_and)
bitwise_or = _associative(np.bitwise_or)
bitwise_xor = _associative(np.bitwise_xor)
swap = _associative(lambda old, new: new)
increment = _in_turn(lambda old, limit: np.where(old >= limit, 0, old + 1))
decrement = _in_turn(lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1))
float_add = _in_turn(np.add)
float_minimum = _associative(np.fmin)
float_maximum = _associative(np.fmax)


def subtract(memory: Array, indices: Array, operand: Array) -> Array:
    return add(memory, indices, -operand)
