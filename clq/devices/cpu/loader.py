"""Puts a kernel's object file into this process."""

import ctypes
import threading
import weakref
from functools import cache

import llvmlite.binding as llvm

from clq.compiler.cpu.code import ENTRY, IMPORTS
from clq.devices.cpu import library
from clq.errors import BuildError

# An engine keeps a little of every library that it has ever linked, so it is replaced now and then.
_LINKS_PER_ENGINE = 128


class Engine:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # The default linker maps code and constants apart, and aborts once they are 2 GiB from each other.
        self.jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self.links = 0
        self.lock = threading.Lock()


@cache
def engine() -> Engine:
    return Engine()


class LoadedCode:
    """The code stays at `entry` until nothing refers to this."""

    def __init__(self, object_file: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
        for name in IMPORTS:
            builder.import_symbol(name, ctypes.cast(getattr(library.load(), name), ctypes.c_void_p).value)
        owner = engine()
        with owner.lock:
            owner.links += 1
            if owner.links == _LINKS_PER_ENGINE:
                engine.cache_clear()
            try:
                tracker = builder.export_symbol(ENTRY).link(owner.jit, f"kernel{owner.links}")
            except RuntimeError as error:
                raise BuildError(f"error: the kernel's code could not be loaded: {error}") from None
        self.entry: int = tracker[ENTRY]
        # The collector finalizes a cycle's members in any order, and the engine must go last.
        weakref.finalize(self, _unload, tracker, owner).atexit = False


def _unload(tracker: llvm.ResourceTracker, owner: Engine) -> None:
    tracker.close()
