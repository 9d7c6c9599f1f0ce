"""How tasks wait for the graph, and what it means when the one that waits is itself a command."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from clq.events import loop
from clq.events.event import COMPLETE, Event

if TYPE_CHECKING:
    from clq.events.scheduler import Scheduler

# A task that never has to wait lets the others run this often.
TURN_NS = 900_000
# The command on whose behalf the current code runs: a host function, a replay or a mapping.
HOST: ContextVar[Event | None] = ContextVar("clq_host", default=None)


class Watch:
    """One task's sleep until any of some events is done."""

    __slots__ = ("contexts", "events", "signal")

    def __init__(self, events: Sequence[Event], contexts: Sequence[Waits]) -> None:
        self.events = events
        self.contexts = contexts
        self.signal = loop.Signal()


class Waits:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.turn_ends = 0
        self.watches: dict[Watch, Event | None] = {}  # each with the command that sleeps in it, if any
        self.blocked: dict[Event, dict[Watch, None]] = {}  # the commands that sleep
        self.conditions: dict[Hashable, tuple[Callable[[], bool], loop.Signal]] = {}

    def current_host(self) -> Event | None:
        host = HOST.get()
        return host if host and host._status > COMPLETE and host._lane.scheduler is self._scheduler else None

    def except_own(self, events: list[Event]) -> list[Event]:
        host = self.current_host()
        return [event for event in events if event is not host]

    async def pace(self) -> None:
        """Checks for cancellation, and lets other tasks run if this one has had its turn."""
        if monotonic_ns() < self.turn_ends:
            await loop.check_cancelled()
            return
        self._scheduler.check_caller()
        if not self._scheduler.closed:
            self._scheduler.poll()
        await loop.checkpoint()
        self._begin_turn()

    def _begin_turn(self) -> None:
        # With none left, every enqueue takes the general way, which finds that the context is closed.
        self.turn_ends = 0 if self._scheduler.closed else monotonic_ns() + TURN_NS

    async def until_done(self, event: Event) -> None:
        if event._status <= COMPLETE:
            await loop.checkpoint()
        else:
            self._scheduler.check_caller()
            await loop.check_cancelled()
            # To sleep and be woken takes longer than a small command does.
            while event._ticket is not None and event._runner and event._runner.linger():
                if monotonic_ns() >= self.turn_ends:
                    await self.pace()
            while event._status > COMPLETE:
                await self.sleep([event])
        if self._scheduler.witness:
            self._scheduler.witness.waited_for(event)

    async def until_all_done(self, events: Sequence[Event]) -> None:
        # Most often the last to be enqueued is the last to end, and then one wait does for all.
        waited = False
        for event in reversed(events):
            if event._status > COMPLETE:
                await self.until_done(event)
                waited = True
            elif self._scheduler.witness:
                self._scheduler.witness.waited_for(event)
        if not waited:
            await loop.checkpoint()

    async def withdraw(self, event: Event) -> None:
        """Stops a command that only the cancelled caller knows of, and waits until it has."""
        self._scheduler.withdraw(event)
        if event._status > COMPLETE:
            with loop.shielded():
                await self.until_done(event)

    async def sleep(self, events: Sequence[Event]) -> None:
        """Until `wake` is called for one of these events, none of which is done."""
        await _sleep([self], events)
        self._begin_turn()

    def wake(self, event: Event) -> None:
        for watch in list(event._watches or ()):
            _end(watch)
            watch.signal.set()

    async def until(self, key: Hashable, condition: Callable[[], bool]) -> None:
        """Until `condition` has held after some change. Tasks that give the same key share one."""
        _, signal = self.conditions.setdefault(key, (condition, loop.Signal()))
        self._scheduler.settle()
        await signal.wait()

    def check_conditions(self) -> None:
        for key, (condition, signal) in list(self.conditions.items()):
            if condition():
                del self.conditions[key]
                signal.set()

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
        host = self.watches[watch] = self.current_host()
        if host is not None:
            self.blocked.setdefault(host, {})[watch] = None
            self._scheduler.gatings += 1

    def _end(self, watch: Watch) -> None:
        if host := self.watches.pop(watch, None):
            del self.blocked[host][watch]
            if not self.blocked[host]:
                del self.blocked[host]

    def _refuse_deadlock(self, events: Sequence[Event]) -> None:
        host = self.current_host()
        if host is not None and all(host in self.upstream([event]) for event in events):
            what = "itself" if events[0] is host else f"{events[0]._describe()}, which is ordered after it"
            raise RuntimeError(f"{host._describe()} would wait for ever for {what}; use another queue")


async def _sleep(contexts: Sequence[Waits], events: Sequence[Event]) -> None:
    for waits in contexts:
        waits._scheduler.check_caller()
        waits._refuse_deadlock(events)
    watch = Watch(events, contexts)
    for event in events:
        if event._watches is None:
            event._watches = {}
        event._watches[watch] = None
    try:
        for waits in contexts:
            waits._begin(watch)
        for waits in contexts:
            waits._scheduler.settle()
        await watch.signal.wait()
    finally:
        _end(watch)


def _end(watch: Watch) -> None:
    for waits in watch.contexts:
        waits._end(watch)
    for event in watch.events:
        if event._watches:
            event._watches.pop(watch, None)


def as_events(events: Iterable[Event], what: str) -> list[Event]:
    if not isinstance(events, Iterable):
        raise TypeError(f"{what} takes a sequence of events, not {events!r}")
    listed = list(events)
    for event in listed:
        if not isinstance(event, Event):
            hint = "; is an `await` missing?" if hasattr(event, "cr_code") else ""
            raise TypeError(f"{what} takes events, not {event!r}{hint}")
    return listed


@loop.uninterrupted
async def wait_all(events: Iterable[Event]) -> list[Any]:
    """Waits for all the events. Returns their results, or raises the error of the first that failed."""
    listed = as_events(events, "wait_all")
    by_context: dict[Waits, list[Event]] = {}
    for event in listed:
        by_context.setdefault(event._lane.scheduler.waits, []).append(event)
    for waits, its_events in by_context.items():
        await waits.until_all_done(its_events)
    if not listed:
        await loop.checkpoint()
    for event in listed:
        if error := event.exception():
            raise error.with_traceback(None)
    return [event._result for event in listed]


@loop.uninterrupted
async def wait_any(events: Iterable[Event]) -> Event:
    """The first of the events that is done, whether it succeeded or not."""
    listed = as_events(events, "wait_any")
    if not listed:
        raise ValueError("wait_any needs at least one event")
    contexts = list(dict.fromkeys(event._lane.scheduler.waits for event in listed))
    await loop.checkpoint()
    while not (done := [event for event in listed if event._status <= COMPLETE]):
        await _sleep(contexts, listed)
    first = min(done, key=lambda event: event._ended)
    if witness := first._lane.scheduler.witness:
        witness.waited_for(first)
    return first
