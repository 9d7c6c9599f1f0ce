"""The simulated GPU's virtual memory."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_PAGE = 4096
# Far enough apart that no 32-bit index strays from one allocation into the next.
_SPACING = 1 << 38
_SLOTS = (1 << 22) - 1  # they end where the apertures start


class SimulatorFault(Exception):
    """The code did what would stop a GPU, or what the simulator cannot do."""


class Piece(NamedTuple):
    """Those of some addresses that lie in one array of bytes."""

    which: Array | slice
    data: Array
    offsets: Array


class Memory:
    """Maps addresses to arrays of bytes. Any thread, and any finalizer, may allocate and free at any time."""

    def __init__(self) -> None:
        self._slots: dict[int, Array] = {}
        self._allocations = count()

    def allocate(self, nbytes: int) -> int:
        data = np.zeros(-(-max(nbytes, 1) // _PAGE) * _PAGE, np.uint8)
        for number in islice(self._allocations, _SLOTS):
            slot = 1 + number % _SLOTS
            if self._slots.setdefault(slot, data) is data:
                return slot * _SPACING
        raise MemoryError

    def free(self, address: int) -> None:
        del self._slots[address // _SPACING]

    def view(self, address: int, nbytes: int) -> Array:
        start, data = self.region(address, nbytes)
        return data[address - start : address - start + nbytes]

    def region(self, address: int, nbytes: int) -> tuple[int, Array]:
        """The start and the bytes of the allocation that holds this range."""
        slot, offset = divmod(address, _SPACING)
        data = self._slots.get(slot)
        if data is None or offset + nbytes > len(data):
            raise SimulatorFault(f"unmapped address {address:#x} ({nbytes} bytes)")
        return address - offset, data

    def locate(self, addresses: Array, nbytes: int) -> Iterator[Piece]:
        left: Array | slice = slice(None)
        while True:
            start, data = self.region(int(addresses[0]), nbytes)
            offsets = addresses - np.uint64(start)
            if offsets.max() <= len(data) - nbytes:
                yield Piece(left, data, offsets.view(np.int64))
                return
            inside = offsets <= len(data) - nbytes
            left = np.arange(len(addresses)) if isinstance(left, slice) else left
            yield Piece(left[inside], data, offsets[inside].view(np.int64))
            left, addresses = left[~inside], addresses[~inside]
