"""Host functions as commands."""

import inspect
import signal
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from traceback import format_exception_only, walk_tb
from typing import Any

import outcome
import trio

from clq.errors import Error, ErrorCode, HostError
from clq.events import loop, queries
from clq.events.event import Event
from clq.events.loop.worker_threads import capture_in_thread
from clq.events.tasks import TaskCommand, TaskRunner
from clq.memory.storage import Access

_USUAL_THREADS = 40
_PATIENCE_SECONDS = 0.01
_MAX_THREAD_TRIES = 100


class _ElasticLimiter:
    """A limiter that gives way while no thread comes free: the functions may be waiting for each other."""

    def __init__(self) -> None:
        self._limiter = trio.CapacityLimiter(_USUAL_THREADS)
        self._line = trio.StrictFIFOLock()  # so that only the first in it loses patience

    @property
    def is_in_use(self) -> bool:
        return self._limiter.borrowed_tokens > 0

    async def acquire_on_behalf_of(self, borrower: object) -> None:
        if self._limiter.available_tokens and not self._line.locked():
            self._limiter.acquire_on_behalf_of_nowait(borrower)
            return
        async with self._line:
            with trio.move_on_after(_PATIENCE_SECONDS):
                await self._limiter.acquire_on_behalf_of(borrower)
                return
            self._limiter.total_tokens += 1
            self._limiter.acquire_on_behalf_of_nowait(borrower)

    def release_on_behalf_of(self, borrower: object) -> None:
        self._limiter.release_on_behalf_of(borrower)
        if not self._line.locked():
            self._limiter.total_tokens = max(self._limiter.borrowed_tokens, _USUAL_THREADS)


# Not trio's default limiter, whose threads may be the application's, waiting for these functions.
_threads = trio.lowlevel.RunVar[_ElasticLimiter | None]("clq host threads", None)


class HostCall(TaskCommand):
    """Calls the user's function: as a task if it is async, else in a thread."""

    def __init__(
        self,
        runner: TaskRunner,
        function: Callable[..., Any],
        args: Sequence[Any],
        accesses: Sequence[Access],
    ) -> None:
        super().__init__(f"host function {getattr(function, '__name__', type(function).__name__)}", runner)
        self.accesses = accesses
        self._is_async = inspect.iscoroutinefunction(function)
        self._function, self._in_function = partial(function, *args), runner.in_function

    async def run(self, event: Event) -> Any:
        scheduler = queries.scheduler_of(event)
        called = None if self._is_async else await _in_thread(partial(self._call, event))
        try:
            if called is None:
                return await scheduler.loop.run_for_user(partial(self._await, event, self._function))
            if not inspect.iscoroutine(result := called.unwrap()):
                return result
            return await scheduler.loop.run_for_user(partial(self._await, event, lambda: result))
        except BaseException as cause:
            # Only the end of the context closes this coroutine, so any other GeneratorExit is the function's.
            is_own = isinstance(cause, GeneratorExit) and not scheduler.closed
            if loop.without_cancellation(cause) is None and not is_own:
                raise
            if _is_from_a_signal(cause):
                scheduler.forward(cause)
            # Unlike repr, this copes with an exception that fails to describe itself.
            what = "".join(format_exception_only(cause)).strip()
            raise HostError(f"{queries.describe(event)} raised {what}") from cause

    def _call(self, event: Event) -> Any:
        try:
            self._in_function[event] = None
            return self._function()
        finally:
            self._in_function.pop(event, None)

    async def _await(self, event: Event, function: Callable[[], Awaitable[Any]]) -> Any:
        try:
            self._in_function[event] = queries.scheduler_of(event).loop.canceller()
            return await function()
        finally:
            self._in_function.pop(event, None)


async def _in_thread(function: Callable[[], Any]) -> outcome.Outcome[Any]:
    threads = _threads.get() or _ElasticLimiter()
    _threads.set(threads)
    tries = 0
    while True:
        try:
            return await capture_in_thread(function, threads)
        except RuntimeError as error:
            # No thread can be started now, but one that runs another function will come free.
            tries = 0 if threads.is_in_use else tries + 1
            if "new thread" not in str(error):
                raise
            if tries == _MAX_THREAD_TRIES:
                raise Error(ErrorCode.OUT_OF_HOST_MEMORY, f"a host function got no thread: {error}") from None
        await trio.sleep(_PATIENCE_SECONDS)


def _is_from_a_signal(raised: BaseException) -> bool:
    """Whether a handler raised it while the function happened to run. It is meant for the whole program."""
    if isinstance(raised, Exception):
        return False
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in walk_tb(raised.__traceback__))
