"""Blocking calls in trio's worker threads, which a lost message cannot leave waiting."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

import outcome
import trio

T = TypeVar("T")

_POLL_SECONDS = 0.002
_under_way: WeakSet[Callable[[], object]] = WeakSet()


def are_busy() -> bool:
    return bool(_under_way)


async def run_in_thread(function: Callable[[], T], limiter: Any, thread_name: str | None = None) -> T:
    """A cancellation does not wait for it."""
    _under_way.add(function)
    try:
        return await trio.to_thread.run_sync(
            function, limiter=limiter, abandon_on_cancel=True, thread_name=thread_name
        )
    finally:
        _under_way.discard(function)


async def capture_in_thread(
    function: Callable[[], T], limiter: Any, thread_name: str | None = None
) -> outcome.Outcome[T]:
    """Once the function has begun, a cancellation waits for its end.

    trio can do that itself, but then waits for ever if a signal's handler raises while it takes the result.
    """
    begun = threading.Lock()
    ended: list[outcome.Outcome[T]] = []

    def work() -> None:
        if begun.acquire(blocking=False):
            ended.append(outcome.capture(function))

    try:
        await run_in_thread(work, limiter, thread_name)
    except trio.Cancelled:
        if begun.acquire(blocking=False):
            raise
        with trio.CancelScope(shield=True):
            while not ended:
                await trio.sleep(_POLL_SECONDS)
    return ended.pop()
