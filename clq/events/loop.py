"""Every call that depends on which event loop the user's code runs under.

The scheduler's own tasks always run under trio. Code that a user's task runs waits only through here.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import trio

Task: TypeAlias = trio.lowlevel.Task

current_task = trio.lowlevel.current_task
checkpoint = trio.lowlevel.checkpoint
# Never lets another task run, unless it raises.
check_cancelled = trio.lowlevel.checkpoint_if_cancelled
# Ctrl-C must not land between two steps of a change to the graph.
uninterrupted = trio.lowlevel.enable_ki_protection


def running_task() -> Task | None:
    """The current task, or None in a thread or callback that has none."""
    return current_task() if trio.lowlevel.in_trio_task() else None


def has_ended(task: Task) -> bool:
    return task.coro.cr_frame is None


def start_service(function: Callable[[], Awaitable[None]]) -> None:
    """Runs `function` under trio, outside the caller's own cancel scopes and nurseries."""
    trio.lowlevel.spawn_system_task(function, name="clq context")


def thread_entry() -> Callable[[Callable[[], object]], None]:
    """A function with which any thread can have this loop make a call."""
    return trio.lowlevel.current_trio_token().run_sync_soon


@contextmanager
def shielded() -> Iterator[None]:
    """Waits inside this block go on although the task is cancelled."""
    with trio.CancelScope(shield=True):
        yield


class Signal:
    """Is set once; any number of tasks may wait for that."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
