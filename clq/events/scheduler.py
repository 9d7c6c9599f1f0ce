"""A context's graph: when a command starts, and what its end means for the others.

Everything here is synchronous, and only one thread runs it at a time. Changes spread through a worklist.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic_ns
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

import trio

from clq.errors import CommandCancelled, Error, ErrorCode
from clq.events import loop
from clq.events.event import COMPLETE, RUNNING, SUBMITTED, Event, UserEvent
from clq.events.failures import Failure, Trail
from clq.events.lane import Lane
from clq.events.runner import Halt, Runner
from clq.events.schedule import Schedule
from clq.events.waiting import Waits

if TYPE_CHECKING:
    from clq.events.trace import Trace

# Every edge orders. An explicit one always passes a failure on, an implicit one only if it is unseen.
# They are bits, because two commands can have both between them.
ORDER_ONLY, EXPLICIT, IMPLICIT = 0, 1, 2
SKIPPED = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST


class Witness(Protocol):
    """Is told what the host has waited for."""

    def waited_for(self, event: Event) -> None: ...

    def finished(self, lane: Lane, count: int) -> None: ...


class Scheduler:
    def __init__(
        self, nursery: trio.Nursery, schedule: int | None = None, users_loop: loop.Loop = loop.TRIO
    ) -> None:
        self.loop = users_loop
        self.in_trio = loop.trio_entry()
        self.count = 0  # of events so far
        self.closed = False
        self.inherited = False  # through a fork, which also closes it
        self.runners: list[Runner] = []
        self.busy_lanes: dict[Lane, None] = {}
        self.unseen: dict[Failure, None] = {}
        self.gates: WeakKeyDictionary[Event, None] = WeakKeyDictionary()  # the unset user events
        self.gatings = 0  # goes up whenever a command may have come to be behind one
        self.waits = Waits(self)
        self.schedule = None if schedule is None else Schedule(schedule, self.waits)
        self.witness: Witness | None = None
        self.trace: Trace | None = None
        self.own_lane = Lane(self)  # for builds, transfers and user events
        self._nursery = nursery
        self._worklist: deque[Event] = deque()
        self._settling = False
        self._posted: deque[Callable[[], None]] = deque()  # by other threads
        self._is_home, self._thread_entry = users_loop.home(), loop.thread_entry()
        _schedulers.add(self)

    def check_open(self) -> None:
        if self.closed:
            self.check_process()
            raise RuntimeError("the context is closed")

    def check_process(self) -> None:
        if self.inherited:
            raise RuntimeError("the context was opened before this process was forked; open another here")

    def check_caller(self) -> None:
        """For a task that is about to wait."""
        self.check_process()
        if not (self.closed or self._is_home()):
            raise RuntimeError("the context belongs to another loop or thread; clq.blocking works in any")

    def spawn(self, function: Callable[..., Awaitable[None]], /, *args: Any) -> None:
        """Starts a trio task that is cancelled when the context closes. It must not raise."""
        self.check_open()
        self.in_trio(self._nursery.start_soon, function, *args)

    @loop.uninterrupted
    def from_any_thread(self, function: Callable[..., None], *args: Any) -> None:
        self.check_process()
        if self._is_home():
            function(*args)
        else:
            self._posted.append(partial(function, *args))
            with suppress(RuntimeError):  # The loop has ended, and with it every command.
                self._thread_entry(self._run_posted)

    def _run_posted(self) -> None:
        while self._posted:
            self._posted.popleft()()

    def user_event(self, label: str | None) -> UserEvent:
        self.check_open()
        event = UserEvent(self.own_lane, label, monotonic_ns())
        self.gates[event] = None
        return event

    def set_user_event(self, event: Event, result: Any, error: Error | None) -> None:
        if event._status > COMPLETE:
            event._result = result
            self.complete(event, error, 0, monotonic_ns())
            self.settle()

    def add(self, event: Event, wait_for: Sequence[Event], implicit: Iterable[Event]) -> None:
        """The commit point of an enqueue."""
        lane = event._lane
        if not lane.live:
            self.busy_lanes[lane] = None
        lane.live[event] = None
        for dependency in implicit:
            if dependency._dependents is not None:
                dependency._dependents[event] = IMPLICIT
                event._after[dependency] = None
            if self.trace and (dependency._dependents is not None or dependency._status < COMPLETE):
                self.trace.add_edge(dependency, event)
            if dependency._trail is not None:
                self._inherit(event, dependency._trail)
        for dependency in wait_for:
            self.link(event, dependency, EXPLICIT)
        if event._runner is None or event._status < COMPLETE or self.schedule:
            self._worklist.append(event)
        else:
            event._runner.start(event)
        if self._worklist or wait_for:
            self.settle()

    def add_later(self, event: Event) -> None:
        """Adds one of clq's own nodes while another is being started. It starts at the next `settle`."""
        self.busy_lanes[self.own_lane] = self.own_lane.live[event] = None
        self._worklist.append(event)

    def link(self, event: Event, dependency: Event, kind: int) -> None:
        """Adds an edge to an event that has not started."""
        if dependency._dependents is not None and (event._status > COMPLETE or _orders(dependency, kind)):
            dependency._dependents[event] = kind | dependency._dependents.get(event, 0)
            event._after[dependency] = None
            if kind == EXPLICIT and dependency._ticket is None:
                self.gatings += 1
        if self.trace:
            self.trace.add_edge(dependency, event)
        if kind == EXPLICIT and dependency._status < COMPLETE:
            self._pass_explicitly(dependency, event)

    def refuse(self, event: Event, error: Error) -> None:
        """Fails a command that has not started, with a first failure of its own."""
        event._failure, event._error = Failure(error, event._number), error
        self._fail(event)

    def complete(self, event: Event, outcome: Error | Halt | None, started: int, ended: int) -> None:
        """Takes a command back from its runner. Call `settle` after a batch of these."""
        event._ticket = None
        if event._status < COMPLETE:
            self._worklist.append(event)
            return
        event._started, event._ended = started, ended
        if outcome is None and (event._failure is None or event._error is not None):
            event._status = COMPLETE
            event._failure = event._error = None  # A cancellation came too late.
            if event._watches:
                self.waits.wake(event)
            if event._after:
                self._worklist.append(event)
            else:
                self._retire(event)
        elif event._failure is not None:
            if event._error is not None and isinstance(outcome, Error):
                event._error = event._failure.error = outcome
            self._fail(event)
        elif outcome is Halt.SKIPPED:
            # The device cannot know which failures have been seen. Unless one passes, it gets another go.
            self._worklist.append(event)
        else:
            self.refuse(event, outcome if isinstance(outcome, Error) else _cancelled(event))

    def complete_all(self, taken: dict[int, Event], completions: Iterable[tuple[int, Any, int, int]]) -> None:
        """`complete` for each (ticket, outcome, started, ended), then `settle`."""
        for ticket, outcome, started, ended in completions:
            event = taken.pop(ticket)
            if outcome or event._failure or event._after or event._watches:
                self.complete(event, outcome or None, started, ended)
            else:
                event._ticket, event._status = None, COMPLETE
                event._started, event._ended = started, ended
                self._retire(event)
        self.settle()

    def settle(self) -> None:
        """Carries out all that follows from the changes so far."""
        if self._settling:
            return
        self._settling = True
        worklist = self._worklist
        try:
            while True:
                while worklist:
                    self._advance(worklist.popleft())
                if not (self.schedule and (chosen := self.schedule.choose())):
                    break
                self._start(chosen)
        finally:
            self._settling = False
        if self.waits.conditions:
            self.waits.check_conditions()

    @loop.uninterrupted
    def refresh(self, event: Event) -> None:
        """Brings a status up to date, for a user who looks without waiting."""
        self.check_process()
        if self.closed or self._settling or not self._is_home():
            return
        self.poll()
        runner = event._runner
        if event._status == SUBMITTED and runner and event._ticket is not None and runner.has_started(event):
            event._status = RUNNING

    def poll(self) -> None:
        """Takes in what other threads and the devices have done, without waiting for the loop to."""
        self._run_posted()
        for runner in self.runners:
            runner.poll()

    def reveal(self, event: Event) -> Error:
        """A failed event's error, on its way to the user."""
        failure = event._failure
        assert failure is not None
        if event._error is None:
            detail = f"{event._describe()} did not run, because it depends on a failure: {failure.error}"
            event._error = Error(SKIPPED, detail)
            event._error.__cause__ = failure.error
        self.see(failure, loop.running_task())
        event._lane.note_raised(event)
        return event._error

    def see(self, failure: Failure, task: loop.Task | None) -> None:
        failure.see(self.count, task)
        self.unseen.pop(failure, None)

    def request_cancel(self, event: Event) -> None:
        # A thread acts for whoever enqueued the command.
        self.from_any_thread(self.cancel, [event], loop.running_task() or event._task)

    def cancel(self, events: Sequence[Event], task: loop.Task | None) -> None:
        """Stops commands, whose failures count as seen by `task`."""
        for event in events:
            if event._status > COMPLETE and event._failure is None:
                self._request_stop(event)
            if event._failure is not None:
                self.see(event._failure, task)
        self.settle()

    def withdraw(self, event: Event) -> None:
        """Stops a command as if it had never been enqueued, but for the order of the others."""
        if event._status > COMPLETE and event._failure is None:
            event._task = None
            self._request_stop(event, seen_at=0)
            self.settle()
        elif event._failure is not None and event._failure.error is event._error:
            self.see(event._failure, event._task)

    def _request_stop(self, event: Event, seen_at: int | None = None) -> None:
        event._error = _cancelled(event)
        event._failure = Failure(event._error, event._number)
        event._failure.see(self.count if seen_at is None else seen_at)
        self._halt(event)

    def _advance(self, event: Event) -> None:
        if event._status > COMPLETE:
            if event._ticket is not None:
                return
            if self.schedule is None:
                self._start(event)
            elif not event._after:
                self.schedule.offer(event)
        elif event._after or event._ticket is not None:
            # Retiring would pass the failure on too, but that may be far off. Once between two enqueues
            # is enough, and keeps the cancellation of a long chain linear.
            if event._status < COMPLETE and event._swept != self.count:
                event._swept = self.count
                self._pass_on(event)
        elif event._dependents is not None:
            self._retire(event)

    def _start(self, event: Event) -> None:
        if event._runner is not None:
            event._submitted = monotonic_ns()
            event._runner.start(event)
            if event._ticket is not None and event._dependents:
                self._worklist.extend(event._dependents)
        elif not event._after:
            self.complete(event, None, 0, monotonic_ns())

    def _retire(self, event: Event) -> None:
        lane, dependents = event._lane, event._dependents
        assert dependents is not None
        if self.trace:
            self.trace.retire(event, dependents)
        if event._trail is not None:
            self._pass_on(event)
        elif lane.forget is not None and not (lane.in_order and len(lane.live) > 1):
            lane.forget(event, event._accesses)  # An in-order queue remembers only its last command.
        for dependent in dependents:
            del dependent._after[event]
            if dependent._ticket is None:
                self._worklist.append(dependent)
        event._dependents = event._work = None
        event._accesses = ()
        if event._status:
            event._result = None
        else:
            event._task = None
        if lane.live.pop(event, event) is event:
            self.gates.pop(event, None)
        elif not lane.live:
            del self.busy_lanes[lane]

    def _pass_on(self, event: Event) -> None:
        assert event._dependents is not None and event._trail is not None
        for dependent, kind in list(event._dependents.items()):
            if kind & EXPLICIT and event._status < COMPLETE:
                self._pass_explicitly(event, dependent)
            if kind & IMPLICIT:
                self._inherit(dependent, event._trail)
            self._worklist.append(dependent)

    def _pass_explicitly(self, failed: Event, event: Event) -> None:
        assert failed._failure is not None
        if event._failure is not failed._failure:
            event._trail = Trail(failed._failure).join(event._trail)
            self._skip(event, failed._failure)

    def _inherit(self, event: Event, trail: Trail) -> None:
        failure, rest = trail.reach(event._number, event._task)
        if rest is not None:
            event._trail = rest.join(event._trail)
        if failure is not None:
            self._skip(event, failure)

    def _skip(self, event: Event, failure: Failure) -> None:
        """Makes `failure` the reason why `event` never runs, unless it has one."""
        if event._status > COMPLETE and (event._failure is None or event._error is not None):
            event._failure, event._error = failure, None
            self._halt(event)

    def _halt(self, event: Event) -> None:
        """Applies the event's verdict now, or when its runner gives it back: it may be touching memory."""
        if event._ticket is None or (event._runner is not None and event._runner.stop(event)):
            self._fail(event)

    def _fail(self, event: Event) -> None:
        failure = event._failure
        assert failure is not None
        if event._error is None:
            event._status = SKIPPED
        else:
            event._status = event._error.code
            event._trail = Trail(failure).join(event._trail)
            if not failure.seen:
                self.unseen[failure] = None
        event._ended, event._swept = monotonic_ns(), 0
        failure.add_victim(event._number, event._task)
        event._lane.note_failure(failure, event)
        for dependency in list(event._after):
            assert dependency._dependents is not None
            if not _orders(dependency, dependency._dependents[event]):
                del dependency._dependents[event], event._after[dependency]
        if event._watches:
            self.waits.wake(event)
        self._worklist.append(event)


_schedulers: WeakSet[Scheduler] = WeakSet()


def _disown_all() -> None:
    """A forked process has none of the threads that serve the graphs."""
    for scheduler in _schedulers:
        scheduler.closed = scheduler.inherited = True
        scheduler.waits.turn_ends = 0


os.register_at_fork(after_in_child=_disown_all)


def _orders(dependency: Event, kind: int) -> bool:
    """Whether a failed command keeps this edge. Only earlier commands must not be overtaken."""
    return kind != ORDER_ONLY and not isinstance(dependency, UserEvent)


def _cancelled(event: Event) -> Error:
    return CommandCancelled(f"{event._describe()} was cancelled")
