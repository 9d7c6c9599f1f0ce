"""Pages of memory, and what the system allows with them."""

import ctypes
import mmap
import os
from contextlib import suppress

PAGE_BYTES = mmap.PAGESIZE
HUGE_PAGE_BYTES = 2 << 20


def map_pages(nbytes: int) -> mmap.mmap:
    """Zeros, which take memory only once they are touched. Raises OSError."""
    return mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)


def prefer_huge_pages(pages: mmap.mmap, start: int, nbytes: int) -> None:
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # The kernel may have been built without them.
            pages.madvise(mmap.MADV_HUGEPAGE, start, nbytes)


def check_executable() -> None:
    """Raises OSError if memory that was written cannot be made executable, as a JIT linker must."""
    with map_pages(PAGE_BYTES) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        protect = ctypes.CDLL(None, use_errno=True).mprotect
        if protect(address, ctypes.c_size_t(PAGE_BYTES), mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
