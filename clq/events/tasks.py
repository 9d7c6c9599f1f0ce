"""Commands that run on the host, each as a trio task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import ref

import trio

from clq.errors import Error
from clq.events import queries
from clq.events.command import Command
from clq.events.event import COMPLETE, Event
from clq.events.runner import Halt, Outcome, Runner
from clq.events.scheduler import Scheduler
from clq.events.waiting import HOST
from clq.system.clock import monotonic_ns


class TaskCommand(Command, ABC):
    """What a TaskRunner takes."""

    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner = name, runner
        self.work = copy_context()  # of whoever enqueues it, not of whoever happens to release it

    @abstractmethod
    async def run(self, event: Event) -> Any:
        """Returns the command's result, or raises its Error."""


class _Ticket:
    """A task's cancel scope, which exists before the task does."""

    __slots__ = ("is_running", "scope")

    def __init__(self) -> None:
        self.scope, self.is_running = trio.CancelScope(), False


class TaskRunner(Runner):
    """Runs each command as a trio task, once all its dependencies have retired."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._taken: dict[_Ticket, Event] = {}
        # Kept by the functions themselves: an exception inside trio can lose the task that waits for one.
        self.in_function: dict[Event, Callable[[], None] | None] = {}  # with the loop's `canceller`
        scheduler.runners.append(self)

    def submit(self, event: Event, command: Command, after: Sequence[Any]) -> _Ticket | None:
        ticket = _Ticket()
        self._taken[ticket] = event
        command.work.copy().run(self._scheduler.spawn, partial(self._run, ticket))
        return ticket

    def cancel(self, ticket: _Ticket) -> bool:
        self._scheduler.in_trio(ticket.scope.cancel)
        return not ticket.is_running

    def abort(self) -> Collection[Event]:
        if self._scheduler.closed:  # Its tasks have been cancelled, or their loop is gone.
            self._taken.clear()
        for ticket in list(self._taken):
            if self.cancel(ticket):
                del self._taken[ticket]
        return self._taken.values()

    def is_busy(self) -> bool:
        blocked = self._scheduler.waits.blocked
        return len(self._taken) > len(blocked) or any(event not in blocked for event in self._taken.values())

    def is_busy_with(self, events: Collection[Event]) -> bool:
        """As `is_busy`, for those of the events that do work of their own."""
        blocked = self._scheduler.waits.blocked
        unblocked = (event for event in self._taken.values() if event in events and event not in blocked)
        return any(not queries.command_of(event).only_commits for event in unblocked)

    def is_running_code(self) -> bool:
        """As `is_busy`, for those that are inside a function of the user's."""
        blocked = self._scheduler.waits.blocked
        return any(event in self.in_function and event not in blocked for event in self._taken.values())

    def cancel_functions(self) -> None:
        """Once all commands are cancelled, in case a lost task has not passed that on."""
        for cancel in filter(None, list(self.in_function.values())):
            cancel()

    async def _run(self, ticket: _Ticket) -> None:
        scheduler, started = self._scheduler, monotonic_ns()
        try:
            outcome: Outcome = Halt.STOPPED
            if (event := self._taken.get(ticket)) and event._status > COMPLETE:
                ticket.is_running = True
                scheduler.started(event, started)
                outcome = await self._execute(event, ticket.scope)
            if ticket in self._taken:
                scheduler.change(
                    scheduler.complete, self._taken, [(ticket, outcome, started, monotonic_ns())]
                )
        finally:
            self._taken.pop(ticket, None)  # After an exception, `abort` must not count on this task.

    async def _execute(self, event: Event, scope: trio.CancelScope) -> Outcome:
        command = event._command
        assert isinstance(command, TaskCommand)
        HOST.set(ref(event))
        try:
            with scope:
                self._scheduler.set_result(event, await command.run(event))
                return None
        except Error as error:
            return error.with_traceback(None)
        return Halt.STOPPED


class BuildRunner(TaskRunner):
    """For builds, which matter only while some command depends on them."""

    def is_busy(self) -> bool:
        return any(event._dependents for event in self._taken.values())
