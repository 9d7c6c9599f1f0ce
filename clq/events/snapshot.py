"""A context's graph as it stands, for someone who wonders why it does not move."""

from collections.abc import Iterable

from clq.errors import Error, ErrorCode
from clq.events import dot, loop
from clq.events.event import COMPLETE, SKIPPED, Event
from clq.events.scheduler import Scheduler


@loop.uninterrupted
def pending(scheduler: Scheduler) -> dict[Event, tuple[Event, ...]]:
    return {event: _awaited_by(event) for event in _unretired(scheduler) if event._status > COMPLETE}


@loop.uninterrupted
def to_dot(scheduler: Scheduler, include: Iterable[Event]) -> str:
    events = {event._number: event for event in _unretired(scheduler)}
    for event in include:
        if event._queue.scheduler is not scheduler:
            raise Error(ErrorCode.INVALID_CONTEXT, f"{event._describe()} is an event of another context")
        events[event._number] = event
    return dot.digraph(_box(events[number], events) for number in sorted(events))


def _unretired(scheduler: Scheduler) -> list[Event]:
    def listed() -> list[Event]:
        queues = list(scheduler.queues)
        return [*scheduler.gates, *(event for each in queues for event in (*each.pending, *each.unretired))]

    scheduler.check_process()
    # Looking at one status may complete other commands, so all are looked at before the graph is read.
    for event in listed():
        scheduler.refresh(event)
    return sorted(listed(), key=lambda event: event._number)


def _awaited_by(event: Event) -> tuple[Event, ...]:
    """Its dependencies and, for a host function, what that awaits."""
    watches = event._queue.scheduler.waits.blocked.get(event, ())
    return tuple(dict.fromkeys([*event._after, *(each for watch in watches for each in watch.events)]))


def _box(event: Event, shown: dict[int, Event]) -> dot.Box:
    after = [each._number for each in _awaited_by(event)]
    if event._status < COMPLETE and event._failure and event._failure.number != event._number:
        after.append(event._failure.number)
    runner = event._runner or event._queue.runner
    details = [f"{event._name} #{event._number}", *([f"on {runner.name}"] if runner else [])]
    arrows = [number for number in dict.fromkeys(after) if number in shown]
    status = dot.SKIPPED if event._status == SKIPPED else event._status_name()
    label = None if event._label is None else str(event._label)
    return dot.Box(event._number, label, details, status, arrows)
