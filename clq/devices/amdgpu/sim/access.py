"""Loads, stores and atomics in each address space, for all active lanes at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from clq.devices.amdgpu.sim.memory import Array, Piece, SimulatorFault
from clq.devices.amdgpu.sim.waves import LANES, LOCAL_APERTURE, SCRATCH_APERTURE, Waves

# Finds the bytes behind the active lanes' addresses. Gets the size of one access.
Space = Callable[[Waves, Array, int], Iterable[Piece]]
# Applies an atomic operation to an array, at indices that may repeat. Returns what each lane saw.
Update = Callable[..., Array]
_ALL = slice(None)


def global_space(waves: Waves, addresses: Array, size: int) -> Iterable[Piece]:
    return waves.memory.locate(addresses, size) if len(addresses) else ()


def local_space(waves: Waves, addresses: Array, size: int, lanes: Array | slice = _ALL) -> Iterator[Piece]:
    """As on the chip, an access outside the group's share reads zero and writes nothing."""
    share = waves.local.shape[1]
    offsets = waves.of_active(waves.numbers[:, None] // waves.per_group * share)[lanes] + addresses
    inside = addresses <= share - size
    if inside.all():
        if len(addresses):
            yield Piece(lanes, waves.local.reshape(-1), offsets)
    elif inside.any():
        which = inside if isinstance(lanes, slice) else lanes[inside]
        yield Piece(which, waves.local.reshape(-1), offsets[inside])


def scratch_space(waves: Waves, addresses: Array, size: int, lanes: Array | slice = _ALL) -> Iterator[Piece]:
    if len(addresses):
        share = waves.scratch.shape[1]
        if (highest := int(addresses.max())) > share - size:
            raise SimulatorFault(f"unmapped scratch address {highest:#x} (a work-item has {share} bytes)")
        owners = waves.of_active(waves.numbers[:, None] * LANES + np.arange(LANES))[lanes]
        yield Piece(lanes, waves.scratch.reshape(-1), owners * share + addresses)


def flat_space(waves: Waves, addresses: Array, size: int) -> Iterator[Piece]:
    aperture, low = addresses >> 32, addresses.astype(np.uint32)
    local, scratch = aperture == LOCAL_APERTURE, aperture == SCRATCH_APERTURE
    yield from local_space(waves, low[local], size, np.flatnonzero(local))
    yield from scratch_space(waves, low[scratch], size, np.flatnonzero(scratch))
    rest = np.flatnonzero(~(local | scratch))
    for which, data, offsets in global_space(waves, addresses[rest], size):
        yield Piece(rest[which], data, offsets)


def _elements(data: Array, offsets: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """An array and indices for these offsets. NumPy indexes an aligned array much faster."""
    size = dtype.itemsize
    if size.bit_count() > 1 or (np.bitwise_or.reduce(offsets) | len(data)) % size:
        # Element n is the value that starts at byte n.
        return np.ndarray(len(data) - size + 1, dtype, data, strides=(1,)), offsets
    return data.view(dtype), offsets >> size.bit_length() - 1


def gather(pieces: Iterable[Piece], count: int, dtype: np.dtype[Any]) -> Array:
    values = np.zeros(count, dtype)
    for which, data, offsets in pieces:
        elements, indices = _elements(data, offsets, dtype)
        found: Array = elements[indices]
        if isinstance(which, slice):
            return found
        values[which] = found
    return values


def load(waves: Waves, space: Space, address: Array, dtype: np.dtype[Any]) -> Array:
    addresses = waves.of_active(address)
    return waves.to_active(gather(space(waves, addresses, dtype.itemsize), len(addresses), dtype))


def store(waves: Waves, space: Space, address: Array, value: Array) -> None:
    values = waves.of_active(value)
    for which, data, offsets in space(waves, waves.of_active(address), value.itemsize):
        elements, indices = _elements(data, offsets, value.dtype)
        elements[indices] = values[which]


def atomic(waves: Waves, space: Space, address: Array, update: Update, *operands: Array) -> Array:
    dtype, addresses = operands[0].dtype, waves.of_active(address)
    if (misaligned := addresses % dtype.itemsize != 0).any():
        raise SimulatorFault(f"misaligned atomic address {int(addresses[misaligned][0]):#x}")
    rows = [waves.of_active(operand) for operand in operands]
    seen = np.zeros(len(addresses), dtype)
    for which, data, offsets in space(waves, addresses, dtype.itemsize):
        seen[which] = update(*_elements(data, offsets, dtype), *[row[which] for row in rows])
    return waves.to_active(seen)
