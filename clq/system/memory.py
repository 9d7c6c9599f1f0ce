"""Pages of memory, and what the system allows with them."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress

PAGE_BYTES = mmap.PAGESIZE
HUGE_PAGE_BYTES = 2 << 20
# What may keep a process from making memory executable.
_EXECUTION_GUARDS = {
    "win32": "the exploit protection named Arbitrary Code Guard",
    "darwin": "a hardened runtime without the entitlement allow-unsigned-executable-memory",
}.get(sys.platform, "systemd's MemoryDenyWriteExecute, SELinux's execmem or a seccomp filter")


def map_pages(nbytes: int) -> mmap.mmap:
    """Zeros, which take memory only once they are touched. Raises OSError."""
    if sys.platform == "win32":
        return mmap.mmap(-1, nbytes)
    return mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)


def prefer_huge_pages(pages: mmap.mmap, start: int, nbytes: int) -> None:
    if sys.platform == "linux" and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # The kernel may have been built without them.
            pages.madvise(mmap.MADV_HUGEPAGE, start, nbytes)


def check_executable() -> None:
    """Raises PermissionError if written memory cannot be made executable, as LLVM's linker needs."""
    if sys.platform != "win32":
        with map_pages(PAGE_BYTES) as page:
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
            protect = ctypes.CDLL(None, use_errno=True).mprotect
            if protect(address, ctypes.c_size_t(PAGE_BYTES), mmap.PROT_READ | mmap.PROT_EXEC):
                raise OSError(ctypes.get_errno(), f"mprotect: {os.strerror(ctypes.get_errno())}")


def explain_refusal(refusal: PermissionError) -> str:
    return f"this process may not make memory executable ({refusal.strerror}); look for {_EXECUTION_GUARDS}"
