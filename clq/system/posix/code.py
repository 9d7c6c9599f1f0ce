"""Loads code with LLVM's JIT linker."""

import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence

import llvmlite.binding as llvm
from llvmlite.binding import common, ffi

from clq.system import fork, memory
from clq.system.process import code_not_loaded

# An engine keeps a little of every library that it has ever linked, so it is replaced now and then.
_LINKS_PER_ENGINE = 128
_HEADROOM_BYTES, _HEADROOM_PER_OBJECT_BYTE = 8 << 20, 4

# Numba, say, may be inside LLVM when another thread forks. llvmlite has no public name for its lock.
fork.hold_during_forks(ffi.lib._lock._lock)
# A last launch may import this during the exit, too late for the hook that stops llvmlite's finalizers.
if not threading.main_thread().is_alive():
    common._at_shutdown()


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


class Code:
    """The exports stay at `addresses` until nothing refers to this. The next load then unloads them."""

    def __init__(self, object_file: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        with fork.postponed(), _lock:
            while _unused:
                _unload(*_unused.popleft())
            _check_memory(_HEADROOM_PER_OBJECT_BYTE * len(object_file))
            builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
            for name, address in imports.items():
                if name.encode() in object_file:  # Each import stays in the engine for good.
                    builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            engine = _current_engine()
            engine.links += 1
            try:
                tracker = builder.link(engine.jit, f"kernel{engine.links}")
            except RuntimeError as error:
                raise code_not_loaded(str(error)) from None
            self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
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
        raise code_not_loaded(memory.explain_refusal(refusal)) from None
