"""Users' code in plain threads, for clq.blocking.

Handing each call to trio's thread would cost ten times what a launch does. So a caller steps the async
API's coroutine itself, under a lock that trio's thread holds too whenever it is not waiting for I/O.
"""

import _signal  # type: ignore[import-not-found]
import gc
import signal
import sys
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic, sleep
from typing import Any, TypeVar

import trio

from clq.events.loop.base import Blocker, Caller, Loop, Service, Wakers, here
from clq.events.loop.on_trio import serve
from clq.system import fork
from clq.system.threads import HANDOVER_SECONDS, acquire_interruptibly

T = TypeVar("T")

# One for all contexts, since a thread may wait for the events of several.
_lock = threading.RLock()
# For a host whose finalizers call clq, and would otherwise do so in the middle of another call.
pauses_gc = False
_KEEP_THREAD_SECONDS = 5
# trio's threads that wait for the lock. It is not fair, so a caller that polls would starve them.
_waiting: set[object] = set()
_MAX_BLOCK_SECONDS = 0.02  # how late it may make a signal's handler


class _Thread(Caller):
    """A thread as a task. It sleeps between the steps of a call, with the lock released."""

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

    def pause(self, length: float | Blocker, deadline: float) -> BaseException | None:
        """Between two steps of a call. Returns what interrupts it, if anything."""
        if length and not self.interruption:
            left = max(deadline - monotonic(), 0)
            if callable(length):
                length(min(_MAX_BLOCK_SECONDS, left))
                return self._take_interruption()  # A sleep follows, unless the command has ended.
            if self._sleep(min(length, left, threading.TIMEOUT_MAX)):
                return self._take_interruption()  # What it waits for may have come in time.
        if deadline < inf and monotonic() >= deadline:
            return TimeoutError("the wait timed out")
        return self._take_interruption()

    def _sleep(self, seconds: float) -> bool:
        """A finalizer or a signal's handler may wait just inside another call's lock, and gives it up."""
        if not _lock._is_owned():  # type: ignore[attr-defined]
            return acquire_interruptibly(self._alarm, seconds)
        held = _lock._release_save()  # type: ignore[attr-defined]
        try:
            return acquire_interruptibly(self._alarm, seconds)
        finally:
            _lock._acquire_restore(held)  # type: ignore[attr-defined]

    def after_call(self) -> None:
        if self.calls:
            self.wake()  # This call may have taken the alarm that was meant for the other.
        elif self.interruption and (interruption := self._take_interruption()):
            raise interruption
        elif _waiting:
            sleep(HANDOVER_SECONDS)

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
    return _counted(_step, function, *args)  # type: ignore[no-any-return]


def run(coroutine: Coroutine[float, None, T], timeout: float | None = None) -> T:
    """Runs a coroutine of the async API. Ctrl-C and the timeout are its cancellation."""
    if here.loop or here.trio_entry:
        coroutine.close()
        raise RuntimeError(
            "clq.blocking cannot wait inside another of its calls, in an event's callback or in an async"
            " host function; a host function that is not async can use it"
        )
    return _counted(_drive, coroutine, timeout, _local.thread.calls)  # type: ignore[no-any-return]


def _counted(function: Callable[..., T], /, *args: Any) -> T:
    """A count that stayed up would leave the thread inside a call for good, so it is set back twice."""
    thread = _local.thread
    calls = thread.calls
    try:
        try:
            thread.calls = calls + 1
            return function(*args)
        finally:
            thread.calls = calls
    except BaseException:
        thread.calls = calls
        _unlock(calls)
        raise
    finally:
        thread.after_call()


def _drive(coroutine: Coroutine[float, None, T], timeout: float | None, outer_calls: int) -> T:
    thread, interruption = _local.thread, None
    deadline = inf if timeout is None else monotonic() + timeout
    try:
        while True:
            try:
                while True:
                    step = coroutine.send if interruption is None else coroutine.throw
                    interruption = thread.pause(_step(step, interruption), deadline)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            except BaseException as raised:
                _unlock(outer_calls)
                # One from a signal's handler, between two steps, goes to the coroutine, which must clean up.
                if not coroutine.cr_suspended:  # type: ignore[attr-defined]
                    coroutine.close()
                    raise
                interruption = raised
    finally:
        del interruption  # A cycle through its traceback would keep the caller's buffers.


def _step(function: Callable[..., T], /, *args: Any) -> T:
    with _lock:
        resumes_gc = pauses_gc and gc.isenabled()
        try:
            if resumes_gc:
                gc.disable()
            here.loop = THREADS
            return function(*args)
        finally:
            here.loop = None
            del args  # which may be the interruption
            if resumes_gc:
                gc.enable()


def _unlock(outer_calls: int) -> None:
    """An exception may have cut `_step`'s own cleanup short."""
    here.loop = None
    if not outer_calls:
        with suppress(RuntimeError):
            _lock.release()


@types.coroutine
def _pause(length: float | Blocker) -> Generator[float | Blocker, None, None]:
    try:
        yield length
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
        handler = _signal.getsignal(_signal.SIGINT)  # `signal`'s own takes 10 us to try for an enum's member.
        if _services and handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, _on_ctrl_c)
        elif not _services and handler is _on_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class _Service(trio.abc.Instrument):
    """One context's trio thread. It holds the lock except while it waits for I/O."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._calls: list[Callable[[], object]] = []
        self._resumes_gc = False
        self._started: Future[trio.lowlevel.TrioToken] = Future()
        self.thread = threading.Thread(target=self._run, name="clq context", daemon=True)

    def start(self) -> None:
        self.thread.start()
        self._started.result()

    def _run(self) -> None:
        here.trio_entry = self._enter
        try:
            trio.run(self._main, instruments=[self])
        except BaseException as error:
            if self._started.done():
                raise
            self._started.set_exception(error)  # trio found no file descriptor, say.

    async def _main(self) -> None:
        # These can start no thread once the script has ended, when its last host functions need one.
        if (3, 12) <= sys.version_info < (3, 12, 3):
            trio.lowlevel.spawn_system_task(_keep_a_thread)
        await serve(self._service._replace(ended=self._ended))

    def _ended(self, cause: BaseException | None) -> None:
        _services.discard(self)
        self._service.ended(cause)

    def before_run(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._started.set_result(self._token)
        self.after_io_wait(0)

    def after_run(self) -> None:
        self.before_io_wait(0)

    def before_io_wait(self, timeout: float) -> None:
        if self._resumes_gc:
            gc.enable()
        _lock.release()

    def after_io_wait(self, timeout: float) -> None:
        _waiting.add(self)
        _lock.acquire()
        _waiting.discard(self)
        self._resumes_gc = pauses_gc and gc.isenabled()
        if self._resumes_gc:
            gc.disable()
        calls, self._calls = self._calls, []
        for function in calls:
            function()

    def _enter(self, function: Callable[..., object], /, *args: Any) -> None:
        if here.trio_entry == self._enter:
            function(*args)
            return
        if not self._calls:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(lambda: None)  # which ends its wait for I/O
        self._calls.append(partial(copy_context().run, function, *args))


_services: set[_Service] = set()


async def _keep_a_thread() -> None:
    """trio's cache lets a thread go after ten idle seconds."""
    while True:
        with suppress(RuntimeError):
            await trio.to_thread.run_sync(int, limiter=trio.CapacityLimiter(1))
        await trio.sleep(_KEEP_THREAD_SECONDS)


class ThreadLoop(Loop):
    """Each caller is a thread, and each context has a trio thread of its own."""

    has_threads_of_its_own = True

    def current_task(self) -> Caller:
        return _local.thread

    async def checkpoint(self) -> None:
        handle_ctrl_c()  # Jupyter puts Python's handler back for each cell.
        await _pause(0)

    def shielded(self) -> AbstractContextManager[None]:
        return _local.thread.shielded()

    async def sleep(self, wakers: Wakers, seconds: float) -> None:
        wake = partial(_local.thread.wake)  # its own key, since a signal's handler may wait for the same
        try:
            wakers[wake] = None
            await _pause(seconds)
        finally:
            wakers.pop(wake, None)

    async def block(self, prepare: Callable[[], Blocker | None]) -> bool:
        if _local.thread.calls > 1 or not (blocker := prepare()):  # An outer call may hold the lock.
            return False
        await _pause(blocker)
        return True

    def start_service(self, service: Service) -> Callable[[], bool]:
        started = _Service(service)
        started.start()
        _services.add(started)
        handle_ctrl_c()
        return lambda: started not in _services

    def home(self) -> Callable[[], bool]:
        return lambda: bool(here.loop or here.trio_entry)


THREADS = ThreadLoop()


def _forget_the_parent() -> None:
    global _lock
    _lock = threading.RLock()
    here.trio_entry = None  # if an async host function forked
    _services.clear()
    _waiting.clear()
    handle_ctrl_c()


fork.in_child(_forget_the_parent)
