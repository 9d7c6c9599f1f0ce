"""Events: what the user holds of a command, and the nodes of the graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, MutableMapping
from contextvars import copy_context
from enum import IntEnum
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from clq.errors import Error, ErrorCode, HostError
from clq.events import loop
from clq.events.command import Command
from clq.events.supervisor import call_back

if TYPE_CHECKING:
    from clq.events.failures import Failure, Trail
    from clq.events.queue_state import QueueState

QUEUED, SUBMITTED, RUNNING, COMPLETE = 3, 2, 1, 0
SKIPPED = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
# The kinds of edge. Every edge orders. An explicit one always passes a failure on, an implicit one only if
# it is unseen. They are bits, because two commands can have both between them. A failed command drops
# its prerequisites, such as builds, and keeps its other edges.
PREREQUISITE, EXPLICIT, IMPLICIT, ORDERING = 0, 1, 2, 4


class EventStatus(IntEnum):
    """The statuses of an event that has not failed. The numbers are OpenCL's."""

    QUEUED = 3
    SUBMITTED = 2
    RUNNING = 1
    COMPLETE = 0


class Profile(NamedTuple):
    """Nanoseconds by `time.monotonic_ns`. All are known once the event is done; until then some are None."""

    queued: int
    submitted: int | None
    started: int | None
    ended: int | None


class Label:
    """A label that is no plain `str`, with its texts, so that no user's code runs while the graph changes."""

    def __init__(self, value: Any) -> None:
        self.value, self._text, self._repr = value, f"{value!s}", f"{value!r}"

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._repr


class Event:
    """A command that has been enqueued. Await it for its result."""

    # Only the scheduler changes these. An event is *done* once its status is final. It *retires*, and so
    # lets later commands start, only when those before it have too: one that fails early still orders.
    __slots__ = (
        "__weakref__",
        "_after",
        "_command",
        "_dependents",
        "_ended",
        "_error",
        "_failure",
        "_label",
        "_name",
        "_number",
        "_propagated_at",
        "_queue",
        "_queued",
        "_result",
        "_runner",
        "_started",
        "_status",
        "_submitted",
        "_task",
        "_ticket",
        "_traced_at",
        "_trail",
    )
    _ended: int
    _traced_at: tuple[bytes, int]  # set on retiring, if there is a trace: where its arrows start
    _propagated_at: int  # set on failure: the scheduler's count when that was last passed on

    def __init__(
        self,
        queue: QueueState,
        command: Command,
        label: str | Label | None,
        task: loop.Task | None,
        number: int,
        now: int,
    ) -> None:
        self._queue = queue
        self._command = command  # until it is done
        self._name = command.name
        self._runner = command.runner
        self._result = command.result
        self._label = label
        self._task = task
        self._number = number
        self._queued = self._submitted = now
        self._started = 0
        self._status = QUEUED
        self._after: dict[Event, None] = {}  # its dependencies that have not retired
        self._dependents: MutableMapping[Event, int] | None = {}  # with each edge's kind; None once retired
        self._ticket: Any = None  # while the runner has it
        # While the runner has the command, these two are a verdict that waits for it to stop.
        self._failure: Failure | None = None
        self._error: Error | None = None  # for a skipped command, made when first asked for
        self._trail: Trail | None = None

    @property
    def label(self) -> str | None:
        """What the enqueue's `label` gave. Messages, traces and pictures show it."""
        return self._label.value if isinstance(self._label, Label) else self._label

    @property
    def status(self) -> int:
        """QUEUED 3, SUBMITTED 2, RUNNING 1, COMPLETE 0, or the negative code of its error."""
        if self._status > COMPLETE:
            self._queue.scheduler.refresh(self)
        return EventStatus(self._status) if self._status >= COMPLETE else self._status

    @property
    def done(self) -> bool:
        """Whether it has completed or failed. Nothing touches its memory for it any more."""
        return self.status <= COMPLETE

    @property
    def profile(self) -> Profile:
        """When it was queued, submitted, started and ended. What never ran started when it ended."""
        ended = self._ended if self.done else None
        submitted = self._submitted if self._status < QUEUED else None
        return Profile(self._queued, submitted, self._started or ended, ended)

    def exception(self) -> Error | None:
        """Its error, which then counts as seen; None if it succeeded or is not done."""
        return self._queue.scheduler.reveal(self) if self.status < COMPLETE else None

    def cancel(self) -> bool:
        """Asks the command to stop, from any thread. False if it is done already. Completion may win."""
        pending, scheduler = not self.done, self._queue.scheduler
        # A thread acts for whoever enqueued the command.
        scheduler.from_any_thread(scheduler.cancel, [self], loop.running_task() or self._task)
        return pending

    def add_done_callback(self, function: Callable[[Self], object]) -> None:
        """Calls `function(event)` once it has completed or failed, or now if it has. It must not wait."""
        check_callback(function)
        scheduler, context = self._queue.scheduler, copy_context()
        if self.done:
            call_back(partial(function, self))
        else:
            scheduler.from_any_thread(scheduler.on_done, self, lambda _: context.run(function, self))

    @loop.uninterrupted
    async def wait(self) -> Any:
        """Returns the command's result, or raises its error. Cancelling this ends only the wait."""
        scheduler = self._queue.scheduler
        await scheduler.waits.until_done(self)
        if self._status:
            raise scheduler.reveal(self).with_traceback(None)
        return self._result

    def __await__(self) -> Generator[Any, None, Any]:
        return self.wait().__await__()

    def __repr__(self) -> str:
        if self._status > COMPLETE:
            self._queue.scheduler.refresh(self)
        return f"<clq.{type(self).__name__} {self._describe()}: {self._status_name()}>"

    def _status_name(self) -> str:
        return (EventStatus(self._status) if self._status >= COMPLETE else ErrorCode(self._status)).name

    def _describe(self) -> str:
        return f"{self._name} #{self._number}" if self._label is None else f"{self._label!r} ({self._name})"


class UserEvent(Event):
    """An event that the application sets, from any thread."""

    __slots__ = ("_unset",)

    def __init__(self, queue: QueueState, label: str | Label | None, number: int, now: int) -> None:
        super().__init__(queue, Command("user event"), label, None, number, now)
        self._status = SUBMITTED
        self._unset = threading.Lock()

    def complete(self, result: Any = None) -> None:
        """Lets what waits for it run."""
        self._set(result, None)

    def fail(self, exception: BaseException) -> None:
        """Fails it with a HostError whose `__cause__` is `exception`, and so what waits for it."""
        if not isinstance(exception, BaseException):
            raise TypeError(f"a user event fails with an exception, not with {exception!r}")
        error = HostError(f"{self._describe()} was failed with {exception!r}")
        error.__cause__ = exception
        self._set(None, error)

    def _set(self, result: Any, error: Error | None) -> None:
        if not self._unset.acquire(blocking=False):
            raise Error(ErrorCode.INVALID_OPERATION, f"{self._describe()} has been set already")
        scheduler = self._queue.scheduler
        scheduler.from_any_thread(scheduler.set_user_event, self, result, error)


def check_callback(function: object) -> None:
    if not callable(function) or iscoroutinefunction(function):
        problem = f"a callback is a function that is not async, and this is {function!r}"
        raise TypeError(f"{problem}; a host function with wait_for=[event] can await")


def frozen_label(label: Any) -> str | Label | None:
    return label if label is None or type(label) is str else Label(label)
