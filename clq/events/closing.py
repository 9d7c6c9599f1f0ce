"""The end of a context."""

from clq.errors import CommandCancelled, Error
from clq.events.event import Event
from clq.events.scheduler import Scheduler

MAX_NOTES = 100


async def drain(scheduler: Scheduler) -> None:
    """Waits for every command that can still run, and fails those that wait for an unset user event."""

    def stalled() -> bool:
        return not any(runner.is_busy() for runner in scheduler.runners)

    while True:
        await scheduler.waits.until(drain, stalled)
        if scheduler.closed:  # by another who left it meanwhile
            return
        scheduler.poll()
        if not stalled():
            continue
        awaited = [gate for gate in scheduler.gates if _holds_up_a_command(scheduler, gate)]
        if not awaited:
            return
        for gate in awaited:
            detail = f"{gate._describe()} was never set, and commands waited for it when the context closed"
            scheduler.set_user_event(gate, None, CommandCancelled(detail))


def _holds_up_a_command(scheduler: Scheduler, gate: Event) -> bool:
    return bool(gate._dependents) or any(scheduler.waits.watches[watch] for watch in gate._watches or ())


def cancel_all(scheduler: Scheduler) -> None:
    events = [event for lane in scheduler.busy_lanes for event in lane.live]
    scheduler.cancel([*events, *scheduler.gates], None)


async def stop(scheduler: Scheduler) -> None:
    """Cancels all that is left, waits until nothing touches memory, and closes the scheduler."""
    # A host function may enqueue more while it stops.
    while scheduler.busy_lanes or scheduler.gates:
        cancel_all(scheduler)
        count = scheduler.count

        def changed(count: int = count) -> bool:
            return not scheduler.busy_lanes or scheduler.count != count

        await scheduler.waits.until(stop, changed)
    scheduler.closed = True
    scheduler.waits.turn_ends = 0


def first_unseen(scheduler: Scheduler) -> Error | None:
    """The first failure that nobody has seen, with the others as its notes."""
    if not scheduler.unseen:
        return None
    first, *others = sorted(scheduler.unseen, key=lambda failure: failure.number)
    scheduler.unseen.clear()
    for failure in others[:MAX_NOTES]:
        first.error.add_note(f"Also unseen: {failure.error}")
    if len(others) > MAX_NOTES:
        first.error.add_note(f"And {len(others) - MAX_NOTES} more unseen failures.")
    return first.error
