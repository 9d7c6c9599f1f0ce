"""The simulated GPU's virtual memory."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PAGE = 4096
# Far enough apart that no 32-bit index strays from one allocation into the next.
_SPACING = 1 << 36
_FIRST, _END = 1 << 40, 1 << 56


class SimulatorFault(Exception):
    """The code did what would stop a GPU, or what the simulator cannot do."""


class Piece(NamedTuple):
    """Those of some addresses that lie in one array of bytes."""

    which: Array | slice
    data: Array
    offsets: Array


class Memory:
    """Maps addresses to arrays of bytes. Any thread may map and unmap while a kernel runs."""

    def __init__(self) -> None:
        self._regions: dict[int, Array] = {}
        self._starts: list[int] = []
        self._next = _FIRST
        self._lock = threading.RLock()  # a finalizer may unmap at any time

    def allocate(self, nbytes: int) -> int:
        data = np.zeros(-(-max(nbytes, 1) // PAGE) * PAGE, np.uint8)
        with self._lock:
            while self._next in self._regions:
                self._next = self._next + _SPACING if self._next < _END else _FIRST
            self.map(address := self._next, data)
            self._next += _SPACING * (1 + len(data) // _SPACING)
        return address

    def map(self, address: int, data: Array) -> None:
        with self._lock:
            if address not in self._regions:
                self._starts.insert(bisect_right(self._starts, address), address)
            self._regions[address] = data

    def unmap(self, address: int) -> None:
        with self._lock:
            del self._starts[bisect_right(self._starts, address) - 1]
            del self._regions[address]

    def view(self, address: int, nbytes: int) -> Array:
        start, data = self.region(address, nbytes)
        return data[address - start : address - start + nbytes]

    def region(self, address: int, nbytes: int) -> tuple[int, Array]:
        """The start and the bytes of the mapping that holds this range."""
        with self._lock:
            if index := bisect_right(self._starts, address):
                start = self._starts[index - 1]
                if address + nbytes <= start + len(data := self._regions[start]):
                    return start, data
        raise SimulatorFault(f"unmapped address {address:#x} ({nbytes} bytes)")

    def locate(self, addresses: Array, nbytes: int) -> Iterator[Piece]:
        left: Array | slice = slice(None)
        while True:
            start, data = self.region(int(addresses[0]), nbytes)
            offsets = addresses - np.uint64(start)
            inside = offsets <= len(data) - nbytes
            if inside.all():
                yield Piece(left, data, offsets.view(np.int64))
                return
            left = np.arange(len(addresses)) if isinstance(left, slice) else left
            yield Piece(left[inside], data, offsets[inside].view(np.int64))
            left, addresses = left[~inside], addresses[~inside]
