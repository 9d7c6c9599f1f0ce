"""Users' code under asyncio. trio runs the graph as its guest, in the same thread."""

import asyncio
import os
import weakref
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import trio

from clq.events.loop.base import Caller, Loop, Service, Task, Wakers
from clq.events.loop.guest import start_service
from clq.events.loop.on_trio import TRIO

T = TypeVar("T")

_PACKAGE = os.path.join(Path(__file__).parents[2], "")


class _AsyncioTask(Caller):
    """An asyncio task as a caller. It refers to the task weakly."""

    def __init__(self, task: "asyncio.Task[Any]") -> None:
        self.task = weakref.ref(task)
        # `wait_for(queue.read(x))` and `gather` give a call a task of its own. That acts for its maker,
        # or the maker could read stale data behind a failure that it never learns of.
        code = getattr(task.get_coro(), "cr_code", None)
        self.acts_for = _maker.get() if code and code.co_filename.startswith(_PACKAGE) else None
        _maker.set(self.acts_for or self)

    def has_ended(self) -> bool:
        task = self.task()
        return task is None or task.done()


_tasks: "weakref.WeakKeyDictionary[asyncio.Task[Any], _AsyncioTask]" = weakref.WeakKeyDictionary()
# A new task inherits this from the one that made it.
_maker: ContextVar[_AsyncioTask | None] = ContextVar("clq_maker", default=None)


def _own_task() -> _AsyncioTask:
    task = asyncio.current_task()
    if task is None:
        raise RuntimeError("clq's async API works in a task of trio or of asyncio; or use clq.blocking")
    known = _tasks.get(task)
    if known is None:
        known = _tasks[task] = _AsyncioTask(task)
    return known


class AsyncioLoop(Loop):
    """The user's tasks wait on asyncio's futures, which the guest's steps set."""

    _latest: _AsyncioTask | None = None  # saves a loop of enqueues the look-up

    def current_task(self) -> Caller:
        return self.uncancelled_task() or _own_task()

    def uncancelled_task(self) -> Caller | None:
        own, task = self._latest, asyncio.current_task()
        if own is None or task is None or own.task() is not task:
            if task is None:  # One of the context's own tasks waits, such as a replay's.
                return None
            own = self._latest = _own_task()
        return own.acts_for or own

    def running_task(self) -> Caller | None:
        try:
            return self.current_task()
        except RuntimeError:
            return None

    async def checkpoint(self) -> None:
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError as cancelled:
            _own_task().raise_or_defer(cancelled)

    def shielded(self) -> AbstractContextManager[None]:
        return _own_task().shielded()

    async def sleep(self, wakers: Wakers, seconds: float) -> None:
        host = asyncio.get_running_loop()
        woken = host.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        timer = host.call_later(seconds, wake) if seconds < inf else None
        try:
            wakers[wake] = None
            await woken
        except asyncio.CancelledError as cancelled:
            _own_task().raise_or_defer(cancelled)
        finally:
            wakers.pop(wake, None)
            if timer:
                timer.cancel()

    def start_service(self, service: Service) -> Callable[[], bool]:
        _own_task()
        return start_service(service)

    def interrupt(
        self, task: Task | None, pending: Callable[[], BaseException | None], raise_it: Callable[[], None]
    ) -> None:
        # asyncio lets these two out of a callback, and would only log any other.
        if isinstance(pending(), SystemExit | KeyboardInterrupt) and (host := _running_loop()):
            host.call_soon(raise_it)

    async def run_for_user(self, function: Callable[[], Awaitable[T]]) -> T:
        # Not `create_task`: an eager task factory would start it inside this trio task.
        task, done = asyncio.Task(_capture(function)), trio.Event()
        task.add_done_callback(lambda _: done.set())
        try:
            await done.wait()
        except trio.Cancelled:
            _cancel_once(task)
            with TRIO.shielded():
                await done.wait()
            if task.cancelled():
                raise
        outcome = task.result()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome[0]

    def canceller(self) -> Callable[[], None] | None:
        task = asyncio.current_task()
        return partial(_cancel_once, task) if task else None

    def home(self) -> Callable[[], bool]:
        # A thread's other loops cannot wait for the graph, which moves only while its own runs.
        in_thread, host = super().home(), asyncio.get_running_loop()
        return lambda: in_thread() and _running_loop() in (host, None)


_cancelled: "weakref.WeakSet[asyncio.Task[Any]]" = weakref.WeakSet()


def _cancel_once(task: "asyncio.Task[Any]") -> None:
    """A second time would cut its cleanup short."""
    if task not in _cancelled:
        task.cancel()
        _cancelled.add(task)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _capture(function: Callable[[], Awaitable[T]]) -> tuple[T] | BaseException:
    _maker.set(None)  # A host function is a task in its own right.
    try:
        return (await function(),)
    except asyncio.CancelledError:
        raise
    except BaseException as error:  # asyncio would let SystemExit end the whole loop.
        return error


ASYNCIO = AsyncioLoop()
