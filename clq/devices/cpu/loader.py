"""Puts a kernel's object file into this process.

Only worker threads call LLVM. On the main thread, a signal's handler could raise with llvmlite's lock held.
"""

import ctypes

from clq.compiler.cpu.code import ADMITS, ENTRY, IMPORTS
from clq.devices.cpu import library
from clq.system import fork, native
from clq.system.code import Code, prepare

__all__ = ["LoadedCode", "prepare"]


class LoadedCode:
    """Machine code, which stays at `entry` until nothing refers to this."""

    def __init__(self, object_file: bytes, *, has_precondition: bool) -> None:
        self._code = Code(object_file, _imports(), [ENTRY, *[ADMITS] * has_precondition])
        self.entry, self.admits = self._code.addresses[ENTRY], self._code.addresses.get(ADMITS, 0)


@fork.once
def _imports() -> dict[str, int]:
    support = library.load()
    own = {name: ctypes.cast(support[name], ctypes.c_void_p).value or 0 for name in IMPORTS}
    return own | native.kernel_imports(support)
