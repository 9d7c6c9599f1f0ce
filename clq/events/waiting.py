"""How tasks wait for the graph, and what it means when the one that waits is itself a command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, Protocol
from weakref import ref

from clq.events import loop
from clq.events.event import COMPLETE, Event
from clq.events.failures import add_notes
from clq.system.clock import monotonic_ns

if TYPE_CHECKING:
    from clq.events.scheduler import Scheduler

# A task that never has to wait lets the others run this often.
TURN_NS = 900_000
# The command on whose behalf the current code runs: a host function, a replay or a mapping. The reference
# is weak, since tasks and threads keep copies of their context.
HOST: ContextVar[ref[Event] | None] = ContextVar("clq_host", default=None)


class WaitObserver(Protocol):
    """Is told what tasks have waited for, as the race check is."""

    def waited_for(self, event: Event) -> None: ...


class Watch:
    """One task's sleep until any of some events is done."""

    __slots__ = ("contexts", "events", "signal")

    def __init__(self, events: Sequence[Event], contexts: Sequence[Waits]) -> None:
        self.events = events
        self.contexts = contexts
        self.signal = loop.Signal()


class Waits:
    """The tasks that sleep on one context's graph. Each may be woken early, and then looks again."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.observer: WaitObserver | None = None
        self.watchers: dict[Event, dict[Watch, None]] = {}
        self.watches: dict[Watch, Event | None] = {}  # each with the command that sleeps in it, if any
        self.blocked: dict[Event, dict[Watch, None]] = {}  # the commands that sleep
        self.conditions: dict[loop.Signal, Callable[[], bool]] = {}

    def current_host(self) -> Event | None:
        host = (reference := HOST.get()) and reference()
        return host if host and host._status > COMPLETE and host._queue.scheduler is self._scheduler else None

    async def pace(self) -> None:
        """Checks for cancellation, and lets other tasks run if this one has had its turn."""
        scheduler = self._scheduler
        if monotonic_ns() < scheduler.turn_ends:
            await loop.check_cancelled()
            return
        scheduler.check_caller()
        if monotonic_ns() < scheduler.turn_ends + TURN_NS:  # Any later, and it has been idle.
            scheduler.give_way()
        if not scheduler.closed:
            scheduler.poll()
        await loop.checkpoint()
        self._begin_turn()

    def _begin_turn(self) -> None:
        scheduler = self._scheduler
        if scheduler.interruption and not self.current_host():
            scheduler.raise_interruption()
        # With none left, every enqueue comes to `pace`, and then finds that the context is closed.
        scheduler.turn_ends = 0 if scheduler.closed else monotonic_ns() + TURN_NS

    async def until_done(self, event: Event) -> None:
        if event._status <= COMPLETE:
            await loop.checkpoint()
        else:
            scheduler, runner = self._scheduler, event._runner
            scheduler.check_caller()
            if scheduler.loop.uncancelled_task() is None:
                await loop.check_cancelled()
            # To sleep and be woken takes longer than a small command does.
            while event._ticket is not None and runner and scheduler.change(runner.spin_wait):
                if monotonic_ns() >= scheduler.turn_ends:
                    await self.pace()
            # To be woken by the device takes half as long as by way of trio's thread.
            is_on_device = event._status > COMPLETE and event._ticket is not None
            if is_on_device and runner and await loop.current().block(partial(runner.blocker, event._ticket)):
                scheduler.poll()
                self._begin_turn()
            while event._status > COMPLETE:
                await self.sleep([event])
        if self.observer:
            self.observer.waited_for(event)

    async def until_all_done(self, events: Sequence[Event]) -> None:
        # Most often the last to be enqueued is the last to end, and then one wait does for all.
        waited = False
        for event in reversed(events):
            if event._status > COMPLETE:
                await self.until_done(event)
                waited = True
            elif self.observer:
                self.observer.waited_for(event)
        if not waited:
            await loop.checkpoint()

    async def withdraw(self, event: Event) -> None:
        """Stops a command that only the cancelled caller knows of, and waits until it has."""
        if not self._scheduler.inherited:
            self._scheduler.from_any_thread(self._scheduler.withdraw, event)
        if event._status > COMPLETE:
            with loop.shielded():
                await self.until_done(event)

    async def sleep(self, events: Sequence[Event]) -> None:
        """Until `wake` is called for one of these events, none of which is done."""
        await _sleep([self], events)
        self._begin_turn()

    def wake(self, event: Event) -> None:
        for watch in list(self.watchers.get(event, ())):
            watch.signal.set()
            _end(watch)

    def wake_all(self) -> None:
        for watch in list(self.watches):
            watch.signal.set()
        self.watchers, self.watches, self.blocked = {}, {}, {}
        for signal in self.conditions:
            signal.set()

    async def until(self, condition: Callable[[], bool], seconds: float = inf) -> None:
        """Until `condition` holds, which is tested after each change to the graph, or `seconds` pass."""
        while True:
            signal = loop.Signal()
            try:
                self._scheduler.change(self.conditions.__setitem__, signal, condition)
                await signal.wait_at_most(seconds)
            finally:
                self.conditions.pop(signal, None)
            if seconds < inf or condition():
                return

    def check_conditions(self) -> None:
        for signal, condition in list(self.conditions.items()):
            if condition():
                signal.set()
                del self.conditions[signal]

    def upstream(self, events: Iterable[Event]) -> Iterator[Event]:
        """These events and all that they cannot retire without, those behind the last ones first."""
        pending, visited = list(events), set()
        while pending:
            event = pending.pop()
            if event in visited or event._dependents is None:
                continue
            visited.add(event)
            yield event
            pending += event._after
            for watch in self.blocked.get(event, ()):
                pending += watch.events

    def _begin(self, watch: Watch) -> None:
        scheduler = self._scheduler
        host = self.watches[watch] = self.current_host()
        own = [event for event in watch.events if event._queue.scheduler is scheduler]
        for event in own:
            self.watchers.setdefault(event, {})[watch] = None
            if event._status <= COMPLETE:  # A signal's handler, say, has ended it just now.
                watch.signal.set()
        if host is not None:
            self.blocked.setdefault(host, {})[watch] = None
            if any(map(scheduler.may_be_gated, own)):
                scheduler.gate_epoch += 1

    def _end(self, watch: Watch) -> None:
        for event in watch.events:
            _discard(self.watchers, event, watch)
        if host := self.watches.get(watch):
            _discard(self.blocked, host, watch)
        self.watches.pop(watch, None)

    def _refuse_deadlock(self, events: Sequence[Event]) -> None:
        host = self.current_host()
        # Only what something waits for can be upstream of anything else.
        if host is None or not (host._dependents or host in self.watchers or host in events):
            return
        if all(host in self.upstream([event]) for event in events):
            what = "itself" if events[0] is host else f"{events[0]._describe()}, which is ordered after it"
            raise RuntimeError(f"{host._describe()} would wait for ever for {what}; use another queue")


async def _sleep(contexts: Sequence[Waits], events: Sequence[Event]) -> None:
    for waits in contexts:
        waits._scheduler.check_caller()
        waits._refuse_deadlock(events)
    watch = Watch(events, contexts)
    try:
        for waits in contexts:
            waits._scheduler.change(waits._begin, watch)
        await watch.signal.wait()
    finally:
        _end(watch)


def _end(watch: Watch) -> None:
    for waits in watch.contexts:
        waits._end(watch)


def _discard(watches: dict[Event, dict[Watch, None]], event: Event, watch: Watch) -> None:
    if event in watches:
        watches[event].pop(watch, None)
        if not watches[event]:
            del watches[event]


def as_events(events: Iterable[Event], what: str) -> list[Event]:
    if not isinstance(events, Iterable):
        raise TypeError(f"{what} takes a sequence of events, not {events!r}")
    listed = list(events)
    for event in listed:
        if not isinstance(event, Event):
            hint = "; is an `await` missing?" if hasattr(event, "cr_code") else ""
            raise TypeError(f"{what} takes events, not {event!r}{hint}")
    return listed


def raise_first(failed: Sequence[Event]) -> None:
    """Raises the first one's error, if any. The others' failures come as its notes, and count as seen."""
    if failed:
        # One event for each failure and task is enough to see it by.
        distinct = {(event._failure, event._queue, event._task): event for event in failed}
        for event in distinct.values():
            event._queue.scheduler.reveal(event)
        error = failed[0]._queue.scheduler.reveal(failed[0])
        add_notes(error, (event._failure.error for event in failed if event._failure))
        raise error.with_traceback(None)


@loop.uninterrupted
async def wait_all(events: Iterable[Event]) -> list[Any]:
    """Waits for all the events. Returns their results, or raises the error of the first that failed."""
    listed = as_events(events, "wait_all")
    by_context: dict[Waits, list[Event]] = {}
    for event in listed:
        by_context.setdefault(event._queue.scheduler.waits, []).append(event)
    for waits, its_events in by_context.items():
        await waits.until_all_done(its_events)
    if not listed:
        await loop.checkpoint()
    raise_first([event for event in listed if event._status])
    return [event._result for event in listed]


@loop.uninterrupted
async def wait_any(events: Iterable[Event]) -> Event:
    """The first of the events that is done, whether it succeeded or not."""
    listed = as_events(events, "wait_any")
    if not listed:
        raise ValueError("wait_any needs at least one event")
    contexts = list(dict.fromkeys(event._queue.scheduler.waits for event in listed))
    await loop.checkpoint()
    while not (done := [event for event in listed if event._status <= COMPLETE]):
        await _sleep(contexts, listed)
    first = min(done, key=lambda event: event._ended)
    if observer := first._queue.scheduler.waits.observer:
        observer.waited_for(first)
    return first
