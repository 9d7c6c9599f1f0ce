"""Events: what the user holds of a command, and the nodes of the graph."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from clq.errors import Error, ErrorCode, HostError
from clq.events import loop

if TYPE_CHECKING:
    from clq.events.failures import Failure, Trail
    from clq.events.lane import Lane
    from clq.events.runner import Runner
    from clq.events.waiting import Watch

QUEUED, SUBMITTED, RUNNING, COMPLETE = 3, 2, 1, 0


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


class Event:
    """A command that has been enqueued. Await it for its result."""

    # An event is *done* once its status is final. It *retires*, and so lets later commands start, only
    # when those before it have too: a command that fails early goes on ordering the others.
    __slots__ = (
        "__weakref__",
        "_accesses",
        "_after",
        "_dependents",
        "_ended",
        "_error",
        "_failure",
        "_label",
        "_lane",
        "_name",
        "_number",
        "_queued",
        "_result",
        "_runner",
        "_started",
        "_status",
        "_submitted",
        "_swept",
        "_task",
        "_ticket",
        "_traced_at",
        "_trail",
        "_watches",
        "_work",
    )
    _started: int
    _ended: int
    _traced_at: tuple[bytes, int]  # set on retiring, if there is a trace: where its arrows start
    _swept: int  # set on failure: the scheduler's count when that was last passed on

    def __init__(
        self,
        lane: Lane,
        name: str,
        label: str | None,
        runner: Runner | None,
        work: Any,
        accesses: Iterable[Any],
        task: loop.Task | None,
        now: int,
    ) -> None:
        self._lane = lane
        self._name = name
        self._label = label
        self._runner = runner  # None if there is nothing to do
        self._work = work
        self._accesses = accesses  # which also keep its memory alive
        self._task = task
        self._queued = self._submitted = now
        self._status = QUEUED
        self._after: dict[Event, None] = {}  # its dependencies that have not retired
        self._dependents: dict[Event, int] | None = {}  # with the kind of each edge; None once retired
        self._ticket: Any = None  # while the runner has it
        self._result: Any = None
        # While the runner has the command, these two are a verdict that waits for it to stop.
        self._failure: Failure | None = None
        self._error: Error | None = None  # for a skipped command, made when first asked for
        self._trail: Trail | None = None
        self._watches: dict[Watch, None] | None = None
        scheduler = lane.scheduler
        self._number = scheduler.count = scheduler.count + 1

    @property
    def label(self) -> str | None:
        """What the enqueue's `label` gave. Messages, traces and pictures show it."""
        return self._label

    @property
    def status(self) -> int:
        """QUEUED 3, SUBMITTED 2, RUNNING 1, COMPLETE 0, or the negative code of its error."""
        if self._status > COMPLETE:
            self._lane.scheduler.refresh(self)
        return EventStatus(self._status) if self._status >= COMPLETE else self._status

    @property
    def done(self) -> bool:
        """Whether it has completed or failed. Nothing touches its memory for it any more."""
        return self.status <= COMPLETE

    @property
    def profile(self) -> Profile:
        """When it was queued, submitted, started and ended. What never ran started when it ended."""
        ended = self._ended if self.done else None
        started = getattr(self, "_started", None) or ended
        return Profile(self._queued, self._submitted if self._status < QUEUED else None, started, ended)

    def exception(self) -> Error | None:
        """Its error, which then counts as seen; None if it succeeded or is not done."""
        return self._lane.scheduler.reveal(self) if self.status < COMPLETE else None

    def cancel(self) -> bool:
        """Asks the command to stop, from any thread. False if it is done already. Completion may win."""
        pending = not self.done
        self._lane.scheduler.request_cancel(self)
        return pending

    @loop.uninterrupted
    async def wait(self) -> Any:
        """Returns the command's result, or raises its error. Cancelling this ends only the wait."""
        scheduler = self._lane.scheduler
        await scheduler.waits.until_done(self)
        if self._status:
            raise scheduler.reveal(self).with_traceback(None)
        return self._result

    def __await__(self) -> Generator[Any, None, Any]:
        return self.wait().__await__()

    def __repr__(self) -> str:
        if self._status > COMPLETE:
            self._lane.scheduler.refresh(self)
        return f"<clq.{type(self).__name__} {self._describe()}: {self._status_name()}>"

    def _status_name(self) -> str:
        return (EventStatus(self._status) if self._status >= COMPLETE else ErrorCode(self._status)).name

    def _is_spent(self) -> bool:
        """Whether an implicit edge from it would do nothing for a command enqueued from now on."""
        if self._dependents is not None:
            return False
        trail = self._trail
        return trail is None or trail.reach(self._lane.scheduler.count + 1, None)[1] is None

    def _describe(self) -> str:
        return f"{self._name} #{self._number}" if self._label is None else f"{self._label!r} ({self._name})"


class UserEvent(Event):
    """An event that the application sets, from any thread."""

    __slots__ = ("_unset",)

    def __init__(self, lane: Lane, label: str | None, now: int) -> None:
        super().__init__(lane, "user event", label, None, None, (), None, now)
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
        scheduler = self._lane.scheduler
        scheduler.from_any_thread(scheduler.set_user_event, self, result, error)
