"""Host functions as commands."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from traceback import format_exception_only
from typing import Any

import trio

from clq.errors import HostError
from clq.events.event import Event
from clq.events.tasks import Call
from clq.queue.command import Command
from clq.queue.engine import Engine

_USUAL_THREADS = 40
_PATIENCE_SECONDS = 0.01


class _Threads:
    """A limiter that gives way while no thread comes free: the functions may be waiting for each other."""

    def __init__(self) -> None:
        self._limiter = trio.CapacityLimiter(_USUAL_THREADS)
        self._line = trio.StrictFIFOLock()  # so that only the first in it loses patience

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
_threads = trio.lowlevel.RunVar[_Threads | None]("clq host threads", None)


def call(engine: Engine, function: Callable[..., Any], *args: Any) -> Command:
    name = f"host function {getattr(function, '__name__', type(function).__name__)}"
    return Command(name, engine.site.hosts, Call(partial(_run, function, args)))


async def _run(function: Callable[..., Any], args: Sequence[Any], event: Event) -> Any:
    run_for_user = event._lane.scheduler.loop.run_for_user
    try:
        if inspect.iscoroutinefunction(function):
            return await run_for_user(partial(function, *args))
        result = await _in_thread(partial(function, *args))
        return await run_for_user(lambda: result) if inspect.iscoroutine(result) else result
    except trio.Cancelled:
        raise
    except BaseException as cause:
        if isinstance(cause, BaseExceptionGroup) and cause.split(trio.Cancelled)[1] is None:
            raise
        # Unlike repr, this copes with an exception that fails to describe itself.
        what = "".join(format_exception_only(cause)).strip()
        raise HostError(f"{event._describe()} raised {what}") from cause


async def _in_thread(function: Callable[[], Any]) -> Any:
    threads = _threads.get() or _Threads()
    _threads.set(threads)
    # In a list, or trio would refuse the coroutine of a lambda that only calls an async function.
    (result,) = await trio.to_thread.run_sync(lambda: [function()], limiter=threads)  # type: ignore[arg-type]
    return result
