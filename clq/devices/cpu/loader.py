"""Puts a kernel's object file into this process.

Only worker threads call LLVM. On the main thread, a signal's handler could raise with llvmlite's lock held.
"""

import ctypes
import threading
import weakref
from collections import deque

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from clq.compiler.cpu.code import ADMITS, ENTRY, IMPORTS
from clq.devices.cpu import library
from clq.errors import Error
from clq.system import fork, memory
from clq.system.process import CompilerDied

# An engine keeps a little of every library that it has ever linked, so it is replaced now and then.
_LINKS_PER_ENGINE = 128
_HEADROOM_BYTES, _HEADROOM_PER_OBJECT_BYTE = 8 << 20, 4

# Numba, say, may be inside LLVM when another thread forks. llvmlite has no public name for its lock.
fork.hold_during_forks(ffi.lib._lock._lock)


class _Engine:
    """LLVM's JIT linker. It must outlive the code that it has linked."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # The default linker maps code and constants apart, and aborts once they are 2 GiB from each other.
        self.jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self.links = 0


_lock = threading.Lock()
_engine: _Engine | None = None
_unused: deque[tuple[llvm.ResourceTracker, _Engine]] = deque()


class LoadedCode:
    """Machine code, which stays at `entry` until nothing refers to this. The next load then unloads it."""

    def __init__(self, object_file: bytes, *, has_precondition: bool) -> None:
        native = library.load()
        with fork.postponed(), _lock:
            while _unused:
                _unload(*_unused.popleft())
            _check_memory(_HEADROOM_PER_OBJECT_BYTE * len(object_file))
            builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
            for name in IMPORTS:
                builder.import_symbol(name, ctypes.cast(getattr(native, name), ctypes.c_void_p).value)
            if has_precondition:
                builder.export_symbol(ADMITS)
            engine = _current_engine()
            engine.links += 1
            try:
                tracker = builder.export_symbol(ENTRY).link(engine.jit, f"kernel{engine.links}")
            except RuntimeError as error:
                raise _not_loaded(str(error)) from None
            self.entry: int = tracker[ENTRY]
            self.admits: int = tracker[ADMITS] if has_precondition else 0
        weakref.finalize(self, _unused.append, (tracker, engine)).atexit = False


def prepare() -> None:
    """Does the slow part of a first load."""
    with fork.postponed(), _lock:
        _check_memory(0)
        _current_engine()


def _current_engine() -> _Engine:
    global _engine
    if _engine is None or _engine.links == _LINKS_PER_ENGINE:
        _engine = _Engine()
    return _engine


def _unload(tracker: llvm.ResourceTracker, engine: _Engine) -> None:
    tracker.close()


def _check_memory(nbytes: int) -> None:
    """LLVM aborts the process where malloc or mprotect fails, so both are tried before it is called."""
    memory.map_pages(_HEADROOM_BYTES + nbytes).close()
    try:
        memory.check_executable()
    except PermissionError as refusal:
        raise _not_loaded(
            f"this process may not make memory executable (mprotect: {refusal.strerror}); look for"
            " systemd's MemoryDenyWriteExecute, SELinux's execmem or a seccomp filter"
        ) from None


def _not_loaded(cause: str) -> Error:
    return CompilerDied(f"error: the kernel's code could not be loaded: {cause}")
