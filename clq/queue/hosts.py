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


def call(engine: Engine, function: Callable[..., Any], *args: Any) -> Command:
    name = f"host function {getattr(function, '__name__', type(function).__name__)}"
    return Command(name, engine.site.hosts, Call(partial(_run, function, args)))


async def _run(function: Callable[..., Any], args: Sequence[Any], event: Event) -> Any:
    run_for_user = event._lane.scheduler.loop.run_for_user
    try:
        if inspect.iscoroutinefunction(function):
            return await run_for_user(partial(function, *args))
        # In a list, or trio would refuse the coroutine of a lambda that only calls an async function.
        (result,) = await trio.to_thread.run_sync(lambda: [function(*args)])
        return await run_for_user(lambda: result) if inspect.iscoroutine(result) else result
    except trio.Cancelled:
        raise
    except BaseException as cause:
        if isinstance(cause, BaseExceptionGroup) and cause.split(trio.Cancelled)[1] is None:
            raise
        # Unlike repr, this copes with an exception that fails to describe itself.
        what = "".join(format_exception_only(cause)).strip()
        raise HostError(f"{event._describe()} raised {what}") from cause
