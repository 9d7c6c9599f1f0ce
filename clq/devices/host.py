"""Host memory for buffers, laid out for kernels."""

import mmap
import weakref
from collections import deque
from contextlib import suppress
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from clq.devices.work import HostMemory
from clq.errors import Error, ErrorCode
from clq.system.machine import PHYSICAL_BYTES, usable_memory
from clq.system.memory import HUGE_PAGE_BYTES, PAGE_BYTES, map_pages, prefer_huge_pages
from clq.system.shortage import Shortage

ALIGNMENT = 128
MAX_SPARE_BYTES = 64 << 20
_MAPPED_BYTES = 128 << 10  # from this size on, a buffer has pages of its own
# Large buffers start at different distances into their pages. Otherwise the same index in each of them
# would fall into the same set of every cache.
_STAGGERS = range(0, 16 * (4096 + 256), 4096 + 256)


class Heap:
    """One context's allocator of host memory.

    It keeps some freed mappings, because a fresh page costs more to touch than to fill.
    """

    def __init__(self) -> None:
        # Finalizers add to this at any time and in any thread, so each use is one atomic step.
        self._spare: deque[mmap.mmap] = deque(maxlen=64)
        self._staggers = cycle(_STAGGERS)
        # The system would grant more than a cgroup's limit, and kill the process once it is touched.
        self._max_bytes = PHYSICAL_BYTES
        with suppress(Shortage):
            self._max_bytes = usable_memory()

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> HostMemory:
        with suppress(MemoryError, OSError):
            if nbytes < _MAPPED_BYTES:
                return aligned(nbytes)
            if nbytes <= self._max_bytes:
                return HostMemory(self._mapped(nbytes, zeroed))
        raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, f"there is no memory for {nbytes} bytes")

    def close(self) -> None:
        self._spare.clear()
        self._spare = deque(maxlen=0)

    def _mapped(self, nbytes: int, zeroed: bool) -> NDArray[np.uint8]:
        page = HUGE_PAGE_BYTES if nbytes >= HUGE_PAGE_BYTES else PAGE_BYTES
        size = _size_class(nbytes + _STAGGERS.stop + page)
        pages = None if zeroed else self._reuse(size)
        if pages is None:
            pages = map_pages(size)
        whole = np.frombuffer(pages, np.uint8)
        if size <= MAX_SPARE_BYTES:
            # Every view of the memory, a user's included, refers to `whole`.
            weakref.finalize(whole, self._keep, pages).atexit = False
        start, stagger = -whole.ctypes.data % page, next(self._staggers)
        if page == HUGE_PAGE_BYTES:
            prefer_huge_pages(pages, start, (stagger + nbytes) // page * page)
        return whole[start + stagger :][:nbytes]

    def _reuse(self, size: int) -> mmap.mmap | None:
        for pages in reversed(list(self._spare)):
            if len(pages) == size:
                with suppress(ValueError, IndexError):
                    self._spare.remove(pages)
                    return pages
        return None

    def _keep(self, pages: mmap.mmap) -> None:
        self._spare.append(pages)
        with suppress(IndexError):
            while sum(map(len, list(self._spare))) > MAX_SPARE_BYTES:
                self._spare.popleft()


def aligned(nbytes: int) -> HostMemory:
    """A small block of zeros."""
    whole = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -whole.ctypes.data % ALIGNMENT
    return HostMemory(whole[start : start + nbytes])


def _size_class(nbytes: int) -> int:
    """Rounds up by at most an eighth, so that buffers of similar size can take each other's place."""
    step = 1 << nbytes.bit_length() - 4
    return -(-nbytes // step) * step
