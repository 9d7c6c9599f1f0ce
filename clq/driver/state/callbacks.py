"""Calls the host's functions, never under the graph's lock: they may call the API again, or block."""

import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int32, c_size_t, c_void_p
from functools import partial
from queue import SimpleQueue

from clq.events.loop.base import here
from clq.system import fork

OBJECT_CALLBACK = CFUNCTYPE(None, c_void_p, c_void_p)  # of a build, and of a destructor
EVENT_CALLBACK = CFUNCTYPE(None, c_void_p, c_int32, c_void_p)
ERROR_CALLBACK = CFUNCTYPE(None, c_char_p, c_void_p, c_size_t, c_void_p)

THREAD_NAME = "clq callbacks"
_STOP_PATIENCE_SECONDS = 1


class _Caller:
    """The thread that makes the calls that no thread of the host can, in the order that they came."""

    def __init__(self) -> None:
        # Finalizers add to it, so it must be reentrant.
        self.calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._serve, name=THREAD_NAME, daemon=True)

    def _serve(self) -> None:
        while call := self.calls.get():
            _make(call)
            del call  # which keeps its event alive


class _Local(threading.local):
    is_calling = False


_caller, _local = _Caller(), _Local()


def start() -> None:
    if _caller.thread.ident is None:
        _caller.thread.start()


def later(call: Callable[[], object]) -> None:
    _caller.calls.put(call)


def soon(call: Callable[[], object]) -> None:
    """At once, if this thread may. Callbacks that each set the next must not nest, and fill the stack."""
    if here.loop or here.trio_entry or _local.is_calling:
        later(call)
    else:
        _make(call)


def _make(call: Callable[[], object]) -> None:
    _local.is_calling = True
    try:
        call()
    finally:
        _local.is_calling = False


def destroyed(handle: int, destructors: list[tuple[int, int]]) -> None:
    """The one that was registered last is called first."""
    for callback, user_data in reversed(destructors):
        soon(partial(OBJECT_CALLBACK(callback), handle, user_data))


def stop() -> None:
    """Lets the calls that are due be made. One of them may be what is ending the process."""
    if _caller.thread.is_alive():
        _caller.calls.put(None)
        _caller.thread.join(_STOP_PATIENCE_SECONDS)


def _forget_the_parent() -> None:
    global _caller
    _caller = _Caller()


fork.in_child(_forget_the_parent)
