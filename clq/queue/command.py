"""A command that has been validated and has captured its arguments, but has no place in a graph yet."""

from collections.abc import Iterable, Sequence
from enum import Enum
from time import monotonic_ns
from typing import Any, NamedTuple

from clq.errors import Error
from clq.events.event import Event
from clq.events.lane import Lane
from clq.events.loop import Task
from clq.events.runner import Runner
from clq.events.scheduler import ORDER_ONLY
from clq.memory.storage import Access
from clq.queue.deferred import Deferred


class Fence(Enum):
    """With no `wait_for`, these wait for all earlier commands. All later ones wait for a barrier."""

    MARKER = "marker"
    BARRIER = "barrier"


class Command(NamedTuple):
    name: str
    runner: Runner | None = None
    work: Any = None
    accesses: Iterable[Access] = ()
    result: Any = None
    error: Error | None = None  # what was wrong with its arguments
    staged_bytes: int = 0  # of the copy that it holds

    def event(self, lane: Lane, label: str | None, task: Task) -> Event:
        event = Event(lane, self.name, label, self.runner, self.work, self.accesses, task, monotonic_ns())
        event._result = self.result
        return event


def commit(event: Event, error: Error | None, wait_for: Sequence[Event], earlier: Iterable[Event]) -> None:
    """Adds a command's event to the graph, behind the builds that it needs."""
    scheduler = event._lane.scheduler
    if error is not None:
        scheduler.refuse(event, error)
    elif isinstance(event._work, Deferred):
        for build in event._work.builds():
            scheduler.link(event, build, ORDER_ONLY)
    scheduler.add(event, wait_for, earlier)
