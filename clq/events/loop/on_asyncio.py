"""Users' code under asyncio. trio runs the graph as its guest, in the same thread."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import trio

from clq.events.loop import guest
from clq.events.loop.base import Caller, Loop, Wakers
from clq.events.loop.on_trio import TRIO

T = TypeVar("T")

_PACKAGE = f"{Path(__file__).parents[2]}/"


class _AsyncioTask(Caller):
    def __init__(self, task: "asyncio.Task[Any]") -> None:
        self.task = weakref.ref(task)  # whose context refers to this

    def has_ended(self) -> bool:
        task = self.task()
        return task is None or task.done()


# A new task inherits these from the one that made it.
_own: ContextVar[_AsyncioTask | None] = ContextVar("clq_task", default=None)
_principal: ContextVar[_AsyncioTask | None] = ContextVar("clq_principal", default=None)


def _own_task() -> _AsyncioTask:
    task, known = asyncio.current_task(), _own.get()
    if known is None or known.task() is not task:
        if task is None:
            raise RuntimeError("clq's async API works in a task of trio or of asyncio; or use clq.blocking")
        known = _AsyncioTask(task)
        _own.set(known)
        # `wait_for(queue.read(x))` and `gather` give a call a task of its own. That acts for its maker,
        # or the maker could read stale data behind a failure that it never learns of.
        code = getattr(task.get_coro(), "cr_code", None)
        if _principal.get() is None or not (code and code.co_filename.startswith(_PACKAGE)):
            _principal.set(known)
    return known


class AsyncioLoop(Loop):
    def current_task(self) -> Caller:
        own = _own_task()
        return _principal.get() or own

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

    async def sleep(self, wakers: Wakers) -> None:
        woken = asyncio.get_running_loop().create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        wakers[wake] = None
        try:
            await woken
        except asyncio.CancelledError as cancelled:
            _own_task().raise_or_defer(cancelled)
        finally:
            del wakers[wake]

    def start_service(self, service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        _own_task()
        guest.start_service(service, ended)

    async def run_for_user(self, function: Callable[[], Awaitable[T]]) -> T:
        # Not `create_task`: an eager task factory would start it inside this trio task.
        task, done = asyncio.Task(_capture(function)), trio.Event()
        task.add_done_callback(lambda _: done.set())
        try:
            await done.wait()
        except trio.Cancelled:
            task.cancel()
            with TRIO.shielded():
                await done.wait()
            if task.cancelled():
                raise
        outcome = task.result()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome[0]


async def _capture(function: Callable[[], Awaitable[T]]) -> tuple[T] | BaseException:
    _principal.set(None)  # A host function is a task in its own right.
    try:
        return (await function(),)
    except asyncio.CancelledError:
        raise
    except BaseException as error:  # asyncio would let SystemExit end the whole loop.
        return error


ASYNCIO = AsyncioLoop()
