"""Every call that depends on which loop the user's code runs under: trio, asyncio, or none.

The scheduler's own tasks always run under trio. Code that a user's task runs waits only through here.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import cache

import trio
from trio.lowlevel import in_trio_task

from clq.events.loop.base import Caller, Loop, Task, Wakers, here
from clq.events.loop.on_trio import TRIO, trio_entry

__all__ = ["TRIO", "Loop", "Task", "trio_entry"]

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


def has_ended(task: Task) -> bool:
    return task.has_ended() if isinstance(task, Caller) else task.coro.cr_frame is None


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
    """Is set once; any number of tasks, of any loop, may wait for that."""

    __slots__ = ("_is_set", "_wakers")

    def __init__(self) -> None:
        self._is_set = False
        self._wakers: Wakers = {}

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            for wake in self._wakers:
                wake()

    async def wait(self) -> None:
        if self._is_set:
            await checkpoint()
        while not self._is_set:
            await current().sleep(self._wakers)
