"""Every call that depends on which loop the user's code runs under: trio, asyncio, or none.

The scheduler's own tasks always run under trio. Code that a user's task runs waits only through here.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import cache
from math import inf

import trio
from trio.lowlevel import in_trio_task

from clq.events.loop.base import Blocker, Loop, Task, Wakers, has_ended, here, without_cancellation
from clq.events.loop.on_trio import TRIO, trio_entry

__all__ = ["TRIO", "Blocker", "Loop", "Task", "has_ended", "trio_entry", "without_cancellation"]

# Ctrl-C must not land between two steps of a change to the graph.
uninterrupted = trio.lowlevel.enable_ki_protection


def current() -> Loop:
    return here.loop or (TRIO if in_trio_task() else _asyncio())


@cache
def _asyncio() -> Loop:
    from clq.events.loop.on_asyncio import ASYNCIO  # Importing asyncio takes 20 ms.

    return ASYNCIO


def current_task() -> Task:
    return current().current_task()


def running_task() -> Task | None:
    """The current task, or None in a thread or callback that has none."""
    return current().running_task()


def checkpoint() -> Awaitable[None]:
    return current().checkpoint()


def check_cancelled() -> Awaitable[None]:
    """Never lets another task run, unless it raises."""
    return current().check_cancelled()


def shielded() -> AbstractContextManager[object]:
    """Waits inside this block go on although the task is cancelled."""
    return current().shielded()


def thread_entry() -> Callable[[Callable[[], object]], None]:
    """A function with which any thread can have this trio run make a call."""
    return trio.lowlevel.current_trio_token().run_sync_soon


class Signal:
    """A one-shot event, for which any number of tasks, of any loop, may wait."""

    __slots__ = ("_wakers", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._wakers: Wakers = {}

    def set(self) -> None:
        """A second call completes one that an exception cut short."""
        self.is_set = True
        for wake in list(self._wakers):
            wake()

    async def wait(self) -> None:
        if self.is_set:
            await checkpoint()
        while not self.is_set:
            await current().sleep(self._wakers, inf)

    async def wait_at_most(self, seconds: float) -> None:
        """It may also return early."""
        await (checkpoint() if self.is_set else current().sleep(self._wakers, seconds))
