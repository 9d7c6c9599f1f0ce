"""What a device is asked to do, and the memory that it does it in."""

from array import array
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from attrs import define, frozen
from numpy.typing import NDArray

from clq.compiler.abi import Size3
from clq.devices.executable import Executable
from clq.devices.pointers import Table
from clq.system.clock import monotonic_ns


class Allocation:
    """Memory that kernels reach at `address`. It is freed, without blocking, once nothing refers to it."""

    __slots__ = ("__weakref__", "address", "nbytes")

    def __init__(self, address: int, nbytes: int) -> None:
        self.address = address
        self.nbytes = nbytes


class HostMemory(Allocation):
    """Memory of this process, however aligned."""

    __slots__ = ("data", "unset")

    def __init__(self, data: NDArray[np.uint8], address: int = 0) -> None:
        """Give the array's `address` if it is known: NumPy takes 2 us to tell."""
        self.address, self.nbytes, self.data = address or data.ctypes.data, data.nbytes, data
        self.unset: object = None  # its record, if devices/unset.py tracks it


@define(eq=False)
class Launch:
    """`block` is laid out as in compiler/abi.py. The device fills in the printf and variables words."""

    executable: Executable
    block: bytes
    table: Table | None = None  # that the block's trailer refers to, in the host's memory


@frozen(eq=False)
class Span:
    """Where one side of a copy starts, and the distances between its rows and planes, in bytes."""

    memory: Allocation
    offset: int = 0
    row_pitch: int = 0
    plane_pitch: int = 0


@frozen(eq=False)
class Copy:
    """Each side is the device's own memory or HostMemory. They never overlap, and are never empty."""

    dst: Span
    src: Span
    extent: Size3  # bytes in a row, rows, planes

    def rows(self) -> Iterator[tuple[int, int]]:
        """The offset of each row in `dst.memory` and in `src.memory`."""
        dst, src = self.dst, self.src
        for plane in range(self.extent[2]):
            for row in range(self.extent[1]):
                yield (
                    dst.offset + plane * dst.plane_pitch + row * dst.row_pitch,
                    src.offset + plane * src.plane_pitch + row * src.row_pitch,
                )


@frozen(eq=False)
class Fill:
    """`nbytes` is a positive multiple of the pattern's length, which may be any."""

    memory: Allocation
    offset: int
    nbytes: int
    pattern: bytes


class Rounds:
    """How often work is to run, and how often it has. `words` is `struct rounds` of the CPU's ring."""

    _COUNT, _ENDS = 5, 6  # in `words`

    def __init__(self, limit: int, timed: int = 0, flag_address: int = 0, mask: bytes = b"") -> None:
        """It stops early once the flag has a bit of `mask`. The first `timed` rounds' ends are noted."""
        self.limit, self._timed = limit, timed
        head = [limit, flag_address, len(mask), int.from_bytes(mask, "little"), timed, 0]
        self.words = array("Q", head) + array("Q", [0]) * timed

    @property
    def count(self) -> int:
        return self.words[self._COUNT]

    def start(self) -> None:
        self.words[self._COUNT] = 0

    def end_round(self) -> None:
        if self.count < self._timed:
            self.words[self._ENDS + self.count] = monotonic_ns()
        self.words[self._COUNT] += 1

    def ends(self) -> Sequence[int]:
        return self.words[self._ENDS : self._ENDS + self.count]


@frozen(eq=False)
class Batch:
    """Many steps that complete as one, with the error of the earliest that failed.

    `steps` holds for each step the index of its work (None does nothing), the number of earlier
    steps that it depends on, and their indices. A step behind a failed one does not run.
    """

    works: tuple[Launch | Copy | Fill | None, ...]
    steps: "array[int]"
    count: int
    rounds: Rounds | None = None  # if it repeats; a failure ends that


Work: TypeAlias = Launch | Copy | Fill | Batch
