"""Commands that run on the host, each as a trio task."""

from collections.abc import Awaitable, Callable
from contextvars import copy_context
from time import monotonic_ns
from typing import Any

import trio

from clq.errors import Error
from clq.events import loop
from clq.events.event import COMPLETE, RUNNING, SUBMITTED, Event
from clq.events.runner import Halt, Runner
from clq.events.scheduler import Scheduler
from clq.events.waiting import HOST


class Call:
    """A TaskRunner's work. `function` takes the event, and returns its result or raises its Error."""

    __slots__ = ("context", "function")

    def __init__(self, function: Callable[[Event], Awaitable[Any]]) -> None:
        self.function = function
        self.context = copy_context()  # of whoever enqueues it, not of whoever happens to release it


class TaskRunner(Runner):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._taken: dict[Event, None] = {}
        scheduler.runners.append(self)

    def start(self, event: Event) -> None:
        if event._after:
            return
        event._ticket, event._status = trio.CancelScope(), SUBMITTED
        self._taken[event] = None
        event._work.context.copy().run(self._scheduler.spawn, self._run, event)

    def stop(self, event: Event) -> bool:
        self._scheduler.in_trio(event._ticket.cancel)
        return event._status == SUBMITTED

    def is_busy(self) -> bool:
        return any(event not in self._scheduler.waits.blocked for event in self._taken)

    @loop.uninterrupted
    async def _run(self, event: Event) -> None:
        outcome: Error | Halt | None = Halt.STOPPED
        started = monotonic_ns()
        try:
            if event._status > COMPLETE:
                event._status, event._started = RUNNING, started
                HOST.set(event)
                with event._ticket:
                    event._result = await event._work.function(event)
                    outcome = None
        except Error as error:
            outcome = error
        finally:
            del self._taken[event]
            self._scheduler.complete(event, outcome, started, monotonic_ns())
            self._scheduler.settle()


class ErrandRunner(TaskRunner):
    """For work that matters only while some command depends on it, such as a build."""

    def is_busy(self) -> bool:
        return any(event._dependents for event in self._taken)
