"""A context's graph: when a command starts, and what its end means for the others."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

import trio

from clq.errors import CommandCancelled, Error
from clq.events import loop
from clq.events.command import Barrier, Command
from clq.events.event import (
    COMPLETE,
    EXPLICIT,
    IMPLICIT,
    ORDERING,
    PREREQUISITE,
    RUNNING,
    SKIPPED,
    SUBMITTED,
    Event,
    Label,
    UserEvent,
    frozen_label,
)
from clq.events.failure_log import FailureLog
from clq.events.failures import Failure, Trail
from clq.events.queue_state import QueueState
from clq.events.runner import Halt, Outcome, Runner
from clq.events.schedule import Schedule
from clq.events.supervisor import Supervisor
from clq.events.waiting import Waits
from clq.system.clock import monotonic_ns

if TYPE_CHECKING:
    from clq.events.trace import Trace

_RELEASED = Command("")  # in the place of a done event's


class Scheduler(Supervisor):
    """The dependency graph of one context, and the only code that changes an event's state.

    An event is submitted once its dependencies have retired, or are queued before it on the same runner.
    Everything here is synchronous. Changes spread through a worklist, so a chain may be of any length.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        schedule: int | None = None,
        users_loop: loop.Loop = loop.TRIO,
        opener: loop.Task | None = None,
    ) -> None:
        super().__init__(nursery, users_loop, opener)
        self.count = 0  # of events so far
        self.gate_epoch = 0  # moves on when any queue may have come to be behind a user event
        self.runners: list[Runner] = []
        self.queues: WeakSet[QueueState] = WeakSet()
        self.busy_queues: dict[QueueState, None] = {}  # those with pending events, which this keeps alive
        self.internal_queue = QueueState(self)  # for builds, transfers and user events
        self.gates: WeakKeyDictionary[Event, None] = WeakKeyDictionary()  # the unset user events
        self.failures = FailureLog(self)
        self.waits = Waits(self)
        self.schedule = None if schedule is None else Schedule(schedule, self, opener)
        if self.schedule:
            self.spawn_service(self.schedule.serve)
        self.trace: Trace | None = None
        self._worklist: deque[Event] = deque()
        self._callbacks: dict[Event, list[Callable[[Event], object]]] = {}

    # Adding events

    def add(
        self,
        queue: QueueState,
        command: Command,
        wait_for: Sequence[Event],
        label: str | Label | None,
        task: loop.Task | None,
    ) -> Event:
        """Gives a command its place in the graph, and submits it if it can start."""
        # This is `change` written out, which saves every launch two calls.
        if self._changing and self._is_nested():
            raise RuntimeError("nothing can be enqueued from code that runs while the graph changes")
        try:
            self._changing = True
            number = self.count = self.count + 1
            event = Event(queue, command, label, task, number, monotonic_ns())
            if not queue.pending:
                self.busy_queues[queue] = None
            queue.pending[event] = None
            if command.staged_bytes:
                queue.staged_bytes += command.staged_bytes
            earlier = queue.order.place(event, command, wait_for)
            error = command.error
            if queue.observer:
                error = queue.observer.enqueued(event, command, wait_for) or error
            if error:
                self._refuse(event, error)
            elif command.work is None:
                for build in command.builds():
                    self.link(event, build, PREREQUISITE)
            for dependency in earlier:
                if dependency._dependents is not None:
                    dependency._dependents[event] = IMPLICIT
                    event._after[dependency] = None
                if self.trace and (dependency._dependents is not None or dependency._status < COMPLETE):
                    self.trace.add_edge(dependency, event)
                if dependency._trail is not None:
                    self._inherit(event, dependency._trail)
            for dependency in wait_for:
                self.link(event, dependency, EXPLICIT)
            if event._status > COMPLETE and self.schedule is None:
                self._submit(event)
            else:
                self._worklist.append(event)
            if self._worklist or wait_for:
                self._propagate()
            self._changing = False
        except BaseException as cause:
            self._damage = cause
            self.recover(cause)
            raise
        if self._posted:
            self._run_posted()
        return event

    def add_internal(
        self, command: Command, queue: QueueState | None = None, after: Sequence[Event] = ()
    ) -> Event:
        """Adds a command of clq's own, outside any order, as a part of a change. No failure passes to it."""
        queue = queue or self.internal_queue
        self.count += 1
        event = Event(queue, command, None, None, self.count, monotonic_ns())
        self.busy_queues[queue] = queue.pending[event] = None
        for dependency in after:
            self.link(event, dependency, PREREQUISITE)
        self._worklist.append(event)
        return event

    def drop_internal(self, event: Event) -> None:
        """Completes such a command unrun, as a part of a change, unless it has been submitted."""
        if event._status > COMPLETE and event._ticket is None:
            for dependency in event._after:
                del _edges(dependency)[event]
            event._after = {}
            self._complete_now(event, None)

    def link(self, event: Event, dependency: Event, kind: int) -> None:
        """Adds an edge to an event that has not started, as a part of a change."""
        if dependency._dependents is not None and (event._status > COMPLETE or _orders(dependency, kind)):
            dependency._dependents[event] = kind | dependency._dependents.get(event, 0)
            event._after[dependency] = None
            if self.may_be_gated(dependency):
                event._queue.maybe_gated = True
        if self.trace:
            self.trace.add_edge(dependency, event)
        if kind == EXPLICIT and dependency._status < COMPLETE:
            self._pass_explicitly(dependency, event)

    def may_be_gated(self, event: Event) -> bool:
        """False if it is surely neither an unset user event nor behind one."""
        return event._dependents is not None and (event._queue.maybe_gated or isinstance(event, UserEvent))

    def user_event(self, label: Any) -> UserEvent:
        self.check_open()
        self.count += 1
        event = UserEvent(self.internal_queue, frozen_label(label), self.count, monotonic_ns())
        self.gates[event] = None
        return event

    def set_user_event(self, event: Event, result: Any, error: Error | None) -> None:
        """As a part of a change."""
        if event._status > COMPLETE:
            event._result = result
            self._complete_now(event, error)

    def on_done(self, event: Event, function: Callable[[Event], object]) -> None:
        """Calls `function(event)` once it is done, after the change that made it so. It must not wait."""
        if event._status > COMPLETE:
            self._callbacks.setdefault(event, []).append(function)
        else:
            self.change(self.after_change, partial(function, event))

    # Running them

    def _submit(self, event: Event) -> None:
        runner, after = event._runner, []
        if runner is None:
            if not event._after:
                self._complete_now(event, None)
            return
        if len(event._after) > runner.max_chained:
            return
        for dependency in event._after:
            if dependency._runner is not runner or dependency._ticket is None or dependency._failure:
                return
            after.append(dependency._ticket)
        try:
            ticket = runner.submit(event, event._command, after)
        except Error as error:
            self._refuse(event, error.with_traceback(None))
            return
        if ticket is not None:
            event._ticket, event._status = ticket, SUBMITTED
            if event._dependents:
                self._worklist.extend(event._dependents)

    def started(self, event: Event, now: int) -> None:
        event._started, event._status = now, RUNNING

    def set_result(self, event: Event, result: Any) -> None:
        event._result = result

    def complete(self, taken: dict[Any, Event], completions: Iterable[tuple[Any, Outcome, int, int]]) -> None:
        """Takes commands back from a runner, as a part of a change: (ticket, outcome, started, ended)."""
        for ticket, outcome, started, ended in completions:
            event = taken.pop(ticket)
            event._ticket = None
            if event._status < COMPLETE:
                self._worklist.append(event)
                continue
            event._started, event._ended = started, ended
            if outcome or (event._failure and not event._error):
                self._did_not_succeed(event, outcome)
            else:
                event._status = COMPLETE
                event._failure = event._error = event._task = None  # Any cancellation came too late.
                self._end(event)

    def _complete_now(self, event: Event, error: Error | None) -> None:
        self.complete({None: event}, [(None, error, 0, monotonic_ns())])

    def _did_not_succeed(self, event: Event, outcome: Outcome) -> None:
        if event._failure is not None:
            if event._error is not None and isinstance(outcome, Error):
                event._error = event._failure.error = outcome
            self._fail(event)
        elif outcome is Halt.SKIPPED:
            # The device cannot know which failures have been seen. Unless one passes, it gets another go.
            self._worklist.append(event)
        else:
            self._refuse(event, outcome if isinstance(outcome, Error) else _cancelled(event))

    def _end(self, event: Event) -> None:
        """A done event gives up its room and its memory at once, although it may go on ordering."""
        queue = event._queue
        if self.trace and event._started:
            self.trace.add_rounds(event, event._command.round_ends())
        if event._status or event._after:
            if not self.trace and type(queue.unretired) is dict:
                queue.unretired = WeakKeyDictionary(queue.unretired)
            queue.unretired[event] = None
            self._worklist.append(event)
        else:
            self._retire(event)
        if event._command.staged_bytes:
            queue.staged_bytes -= event._command.staged_bytes
        event._command = _RELEASED
        if self.waits.watchers:
            self.waits.wake(event)
        if queue.observer:
            queue.observer.ended(event)
        if self._callbacks:
            self._call_back(event)
        # Last, so that `_rebuild` finds an event that is halfway.
        if queue.pending.pop(event, event) is event:
            self.gates.pop(event, None)
        elif not queue.pending:
            del self.busy_queues[queue]
            if queue.ungated_in != self.gate_epoch and not queue.unretired:
                queue.maybe_gated, queue.gate = False, None

    def _call_back(self, event: Event) -> None:
        for function in self._callbacks.pop(event, ()):
            self.after_change(partial(function, event))

    def _retire(self, event: Event) -> None:
        queue, dependents = event._queue, event._dependents
        assert dependents is not None
        if self.trace:
            event._traced_at = self.trace.retire(event, dependents)
        if event._trail is not None:
            self._pass_on(event)
        for dependent in dependents:
            del dependent._after[event]
            if dependent._ticket is None:
                self._worklist.append(dependent)
        event._dependents = None
        if queue.order.last is event or not queue.order.is_chain:
            if event._trail is None:
                queue.order.forget(event)
            else:
                self.failures.review_carrier(event)

    def _propagate(self) -> None:
        worklist = self._worklist
        while True:
            while worklist:
                self._advance(worklist.popleft())
            if not (self.schedule and (chosen := self.schedule.choose())):
                break
            chosen._submitted = monotonic_ns()
            self._submit(chosen)
        if self.failures.changed:
            self.failures.release_spent()
        if self.waits.conditions:
            self.waits.check_conditions()

    def _advance(self, event: Event) -> None:
        if event._status > COMPLETE:
            if event._ticket is not None:
                return
            if self.schedule is None:
                event._submitted = monotonic_ns()
                self._submit(event)
            elif not event._after:
                self.schedule.offer(event)
        elif event._after or event._ticket is not None:
            # Retiring would pass the failure on too, but that may be far off. Once between two enqueues
            # is enough, and keeps the cancellation of a long chain linear.
            if event._status < COMPLETE and event._propagated_at != self.count:
                event._propagated_at = self.count
                self._pass_on(event)
                self._loosen(event)
        elif event._dependents is not None:
            self._retire(event)
            event._queue.unretired.pop(event, None)

    def _loosen(self, event: Event) -> None:
        """Lets a failed event be freed while what it is behind goes on, unless something still needs it."""
        if self.trace:  # which records an event when it retires
            return
        for dependency in list(event._after):
            edges = _edges(dependency)
            if dependency._status < COMPLETE and dependency._ticket is None and len(dependency._after) == 1:
                # Bypass an earlier failed event, or a queue that is stuck would grow a chain of them.
                (earlier,) = dependency._after
                kind, passed = edges.pop(event), _edges(earlier)[dependency]
                if kind & IMPLICIT and dependency._trail is not None:
                    self._inherit(event, dependency._trail)
                del event._after[dependency]
                dependency, edges = earlier, _edges(earlier)
                edges[event] = edges.get(event, ORDERING) | (passed if kind & IMPLICIT else 0)
                event._after[dependency] = None
            if type(edges) is dict:
                dependency._dependents = WeakKeyDictionary(edges)

    @loop.uninterrupted
    def refresh(self, event: Event) -> None:
        """Brings a status up to date, for a user who looks without waiting."""
        self.check_process()
        if self.closed or not self._is_home() or (self._changing and self._is_nested()):
            return
        self.poll()
        runner, ticket = event._runner, event._ticket
        if event._status == SUBMITTED and runner and ticket is not None and runner.has_started(ticket):
            event._status = RUNNING

    def poll(self) -> None:
        """Takes in what other threads and the devices have done, without waiting for the loop to."""
        if not (self._changing and self._is_nested()):
            self.change(self.take_completions)

    def take_completions(self) -> None:
        """As a part of a change."""
        for runner in () if self.closed else self.runners:
            runner.poll()

    # Failing and cancelling them

    def error_of(self, event: Event) -> Error:
        """A failed event's error, which is always the same. This does not count as seeing it."""
        assert event._failure is not None
        if event._error is None:
            cause = event._failure.error
            error = Error(
                SKIPPED, f"{event._describe()} did not run, because it depends on a failure: {cause}"
            )
            error.__cause__ = cause
            event._error = error
        return event._error

    @loop.uninterrupted
    def reveal(self, event: Event) -> Error:
        """A failed event's error, on its way to the user."""
        if not self.inherited:
            self.from_any_thread(self._see, event, loop.running_task())
        return self.error_of(event)

    def _see(self, event: Event, task: loop.Task | None) -> None:
        assert event._failure is not None
        self.failures.see(event._failure, task)
        self.failures.acknowledge(event._queue, event._task)

    def cancel(self, events: Sequence[Event], task: loop.Task | None) -> None:
        """Stops commands and dismisses their failures, for `task`, as a part of a change."""
        for event in events:
            if event._status > COMPLETE and event._failure is None:
                self._request_stop(event, self.count)
            if event._failure is not None:
                self.failures.dismiss(event._failure, event._queue, task)

    def withdraw(self, event: Event) -> None:
        """Stops a command as if it had never been enqueued, but for the order of the others."""
        if event._status > COMPLETE and event._failure is None:
            event._task = None
            self._request_stop(event, 0)
        elif event._failure is not None and event._failure.number == event._number:
            self.failures.see(event._failure, event._task)

    def refuse(self, event: Event, error: Error) -> None:
        """Fails a command that has not been submitted, as a part of a change."""
        if event._status > COMPLETE and event._ticket is None and event._failure is None:
            self._refuse(event, error)

    def _new_failure(self, event: Event, error: Error) -> Failure:
        origin = None if event._queue is self.internal_queue else event._queue
        event._failure, event._error = Failure(error, event._number, origin), error
        return event._failure

    def _request_stop(self, event: Event, seen_at: int) -> None:
        self._new_failure(event, _cancelled(event)).seen_at = seen_at
        self._halt(event)

    def _refuse(self, event: Event, error: Error) -> None:
        """Fails a command that no runner has, with a first failure of its own."""
        self._new_failure(event, error)
        self._fail(event)

    def _pass_on(self, event: Event) -> None:
        assert event._trail is not None
        for dependent, kind in list(_edges(event).items()):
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
        failure, rest = trail.reach(event._number, event._task, event._queue)
        if rest is not None:
            event._trail = rest.join(event._trail)
        if failure is not None:
            self._skip(event, failure)

    def _skip(self, event: Event, failure: Failure) -> None:
        """Makes `failure` the reason why `event` never runs, unless it has one."""
        if event._status > COMPLETE and (event._failure is None or event._error is not None):
            event._failure, event._error = failure, None
            event._queue.add_victim(failure, event)
            self._halt(event)

    def _halt(self, event: Event) -> None:
        """Applies the event's verdict now, or when its runner gives it back: it may be touching memory."""
        if event._ticket is None or (event._runner is not None and event._runner.cancel(event._ticket)):
            self._fail(event)

    def _fail(self, event: Event) -> None:
        event._ended, event._propagated_at, event._result = monotonic_ns(), 0, None
        event._status = SKIPPED if event._error is None else event._error.code
        self._record_failure(event)
        if self.schedule:
            self.schedule.withdraw(event)
        if self.failures.listener and event._error:
            self.after_change(partial(self.failures.listener, event._queue, event, event._error))
        for dependency in list(event._after):
            if not _orders(dependency, _edges(dependency)[event]):
                del _edges(dependency)[event], event._after[dependency]
        self._end(event)

    def _record_failure(self, event: Event) -> None:
        failure = event._failure
        assert failure is not None
        if event._status != SKIPPED:
            event._trail = Trail(failure).join(event._trail)
            if not failure.seen:
                self.failures.unseen[failure] = None
        event._queue.record(failure, event)
        self.failures.review(failure, event._queue)

    # After an exception

    def _rebuild(self, cause: BaseException) -> None:
        running = {event for runner in self.runners for event in runner.abort()}
        self._worklist.clear()
        if self.schedule:
            self.schedule.clear()
        if self.trace:
            self.trace.repair()
        queues = list(self.queues)
        events = [*self.gates, *(event for queue in queues for event in (*queue.pending, *queue.unretired))]
        error = CommandCancelled(f"{type(cause).__name__} interrupted clq, which stopped all commands")
        error.__cause__ = cause
        failure = None
        for event in sorted(set(events), key=lambda event: event._number):
            event._after = {}
            if event._status > COMPLETE and isinstance(event, UserEvent) and not self.closed:
                event._dependents, event._failure, event._error = {}, None, None
                continue
            if event._status > COMPLETE:
                # Nobody misses a build or a transfer, but for the commands that waited for it.
                is_internal = event._queue is self.internal_queue
                own = (not is_internal and failure) or Failure(error, event._number, None)
                own.seen_at, failure = (0, failure) if is_internal else (own.seen_at, own)
                event._failure, event._error = own, error
                if event in running and not self.closed:
                    event._dependents = {}
                    continue
                event._ended, event._result, event._status = monotonic_ns(), None, error.code
            if event._status < COMPLETE:
                self._record_failure(event)
            event._dependents, event._ticket, event._command = None, None, _RELEASED
            event._traced_at = self.trace.origin if self.trace else (b"", 0)
            self._call_back(event)
            self.gates.pop(event, None)
        for queue in queues:
            self._restart(queue)
        self.failures.release_spent()
        self.waits.wake_all()

    def _restart(self, queue: QueueState) -> None:
        """Its order may be halfway through a change, so one barrier comes to stand for all earlier events."""
        queue.pending = {event: None for event in queue.pending if event._status > COMPLETE}
        queue.staged_bytes = sum(event._command.staged_bytes for event in queue.pending)
        queue.unretired, queue.maybe_gated, queue.gate = {}, True, None
        queue.order.clear()
        self.busy_queues.pop(queue, None)
        if queue.pending:
            self.busy_queues[queue] = None
        if queue is not self.internal_queue and (queue.pending or queue.failures):
            barrier = Event(queue, Barrier(), None, None, self.count, monotonic_ns())
            barrier._status, barrier._ended = COMPLETE, monotonic_ns()
            barrier._trail = Trail(*queue.failures) if queue.failures else None
            queue.unretired[barrier] = None
            queue.order.place(barrier, barrier._command, ())
            for event in queue.pending:
                _edges(event)[barrier], barrier._after[event] = IMPLICIT, None
            self._advance(barrier)


def _edges(event: Event) -> MutableMapping[Event, int]:
    assert event._dependents is not None
    return event._dependents


def _orders(dependency: Event, kind: int) -> bool:
    """Whether a failed command keeps this edge. Only earlier commands must not be overtaken."""
    return kind != PREREQUISITE and not isinstance(dependency, UserEvent)


def _cancelled(event: Event) -> Error:
    return CommandCancelled(f"{event._describe()} was cancelled")
