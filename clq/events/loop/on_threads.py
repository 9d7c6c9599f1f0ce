"""Users' code in plain threads, for clq.blocking.

Handing each call to trio's thread would cost ten times what a launch does. So a caller steps the async
API's coroutine itself, under a lock that trio's thread holds too whenever it is not waiting for I/O.
"""

import os
import signal
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import trio

from clq.events.loop.base import Caller, Loop, Wakers, here

T = TypeVar("T")

# One for all contexts, since a thread may wait for the events of several.
_lock = threading.RLock()


class _Thread(Caller):
    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self.calls = 0  # under way; a signal handler can make one while another waits
        self.interruption: BaseException | None = None  # to be raised at its next wait
        self._alarm = threading.Lock()  # which is unlocked to wake it

    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def wake(self) -> None:
        with suppress(RuntimeError):
            self._alarm.release()

    def pause(self, sleeps: bool, deadline: float | None) -> BaseException | None:
        """Between two steps of a call. Returns what interrupts it, if anything."""
        try:
            if sleeps and not self.interruption:
                seconds = (
                    -1 if deadline is None else min(max(deadline - monotonic(), 0), threading.TIMEOUT_MAX)
                )
                if self._alarm.acquire(timeout=seconds):
                    deadline = None  # What it waits for may have come in time.
        except BaseException as interruption:
            return interruption
        if deadline is not None and monotonic() >= deadline:
            return TimeoutError("the wait timed out")
        return self._take_interruption()

    def after_call(self) -> None:
        if self.calls:
            self.wake()  # This call may have taken the alarm that was meant for the other.
        elif self.interruption and (interruption := self._take_interruption()):
            raise interruption

    def _take_interruption(self) -> BaseException | None:
        interruption, self.interruption = self.interruption, None
        return interruption


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread = _Thread()


_local = _Local()


def call(function: Callable[..., T], /, *args: Any) -> T:
    """Makes a call that touches a graph, and that Ctrl-C must not cut short."""
    if here.loop or here.trio_entry:
        return function(*args)
    thread = _local.thread
    thread.calls += 1
    try:
        return _step(function, *args)
    finally:
        thread.calls -= 1
        thread.after_call()


def run(coroutine: Coroutine[bool, None, T], timeout: float | None = None) -> T:
    """Runs a coroutine of the async API. Ctrl-C and the timeout are its cancellation."""
    if here.loop or here.trio_entry:
        coroutine.close()
        raise RuntimeError(
            "clq.blocking cannot wait inside another of its calls, or in an async host function;"
            " a host function that is not async can use it"
        )
    thread, interruption = _local.thread, None
    deadline = None if timeout is None else monotonic() + timeout
    thread.calls += 1
    try:
        while True:
            sleeps = _step(coroutine.throw, interruption) if interruption else _step(coroutine.send, None)
            interruption = thread.pause(sleeps, deadline)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        del interruption  # A cycle through its traceback would keep the caller's buffers.
        thread.calls -= 1
        thread.after_call()


def _step(function: Callable[..., T], /, *args: Any) -> T:
    with _lock:
        try:
            here.loop = THREADS
            return function(*args)
        finally:
            here.loop = None
            del args  # which may be the interruption


@types.coroutine
def _pause(sleeps: bool) -> Generator[bool, None, None]:
    try:
        yield sleeps
    except GeneratorExit:
        raise
    except BaseException as interruption:
        _local.thread.raise_or_defer(interruption)


class _CtrlC:
    """Python's own handler, but for not landing between two steps of a change to the graph."""

    def __call__(self, number: int, frame: types.FrameType | None) -> None:
        thread = _local.thread
        if not thread.calls:
            raise KeyboardInterrupt
        thread.interruption = KeyboardInterrupt()
        thread.wake()

    def __eq__(self, other: object) -> bool:
        # `trio.run` needs a handler of its own, which it puts only in the place of Python's.
        return other is self or other is signal.default_int_handler


_on_ctrl_c = _CtrlC()


def handle_ctrl_c() -> None:
    """Has our handler stand in for Python's while a context is open. An application's own stays."""
    if threading.current_thread() is threading.main_thread():
        handler = signal.getsignal(signal.SIGINT)
        if _services and handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, _on_ctrl_c)
        elif not _services and handler is _on_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class _Service(trio.abc.Instrument):
    """One context's trio thread."""

    def __init__(self, service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        self._service, self._ended = service, ended
        self._calls: list[Callable[[], object]] = []
        self._started: Future[trio.lowlevel.TrioToken] = Future()
        threading.Thread(target=self._run, name="clq context", daemon=True).start()
        self._token = self._started.result()

    def _run(self) -> None:
        here.trio_entry = self._enter
        try:
            trio.run(self._service, instruments=[self])
        except BaseException as error:
            if self._started.done():
                raise
            self._started.set_exception(error)  # trio found no file descriptor, say.

    def before_run(self) -> None:
        self._started.set_result(trio.lowlevel.current_trio_token())
        _lock.acquire()

    def after_run(self) -> None:
        _services.discard(self)
        self._ended()
        _lock.release()

    def before_io_wait(self, timeout: float) -> None:
        _lock.release()

    def after_io_wait(self, timeout: float) -> None:
        _lock.acquire()
        calls, self._calls = self._calls, []
        for function in calls:
            function()

    def _enter(self, function: Callable[..., object], /, *args: Any) -> None:
        if here.trio_entry == self._enter:
            function(*args)
            return
        if not self._calls:
            self._token.run_sync_soon(lambda: None)  # which ends its wait for I/O
        self._calls.append(partial(copy_context().run, function, *args))


_services: set[_Service] = set()


class ThreadLoop(Loop):
    def current_task(self) -> Caller:
        return _local.thread

    async def checkpoint(self) -> None:
        handle_ctrl_c()  # Jupyter puts Python's handler back for each cell.
        await _pause(False)

    def shielded(self) -> AbstractContextManager[None]:
        return _local.thread.shielded()

    async def sleep(self, wakers: Wakers) -> None:
        wake = _local.thread.wake
        wakers[wake] = None
        try:
            await _pause(True)
        finally:
            del wakers[wake]

    def start_service(self, service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        _services.add(_Service(service, ended))
        handle_ctrl_c()

    def home(self) -> Callable[[], bool]:
        return lambda: bool(here.loop or here.trio_entry)


THREADS = ThreadLoop()


def _forget_the_parent() -> None:
    global _lock
    _lock = threading.RLock()
    _services.clear()
    handle_ctrl_c()


os.register_at_fork(after_in_child=_forget_the_parent)
