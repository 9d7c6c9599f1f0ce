"""The end of a context's graph."""

from clq.errors import CommandCancelled, Error
from clq.events.event import Event
from clq.events.failures import add_notes, errors_of
from clq.events.scheduler import Scheduler


async def drain(scheduler: Scheduler) -> None:
    """Waits for every command that can still run, and fails those that wait for an unset user event."""

    def stalled() -> bool:
        if scheduler.schedule and scheduler.schedule.is_busy:
            return False
        return not any(runner.is_busy() for runner in scheduler.runners)

    while True:
        await scheduler.waits.until(stalled)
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
            scheduler.change(scheduler.set_user_event, gate, None, CommandCancelled(detail))


def _holds_up_a_command(scheduler: Scheduler, gate: Event) -> bool:
    waits = scheduler.waits
    return bool(gate._dependents) or any(waits.watches.get(watch) for watch in waits.watchers.get(gate, ()))


def cancel_all(scheduler: Scheduler) -> list[Event]:
    """The closing itself is no news, and tells nobody of the failures that came before it."""
    scheduler.poll()
    events = [*(event for queue in scheduler.busy_queues for event in queue.pending), *scheduler.gates]
    scheduler.change(scheduler.cancel, [event for event in events if event._failure is None], None)
    return events


async def stop(scheduler: Scheduler) -> None:
    """Cancels all that is left, and waits until nothing touches memory."""
    # A host function may enqueue more while it stops.
    while scheduler.busy_queues or scheduler.gates:
        cancel_all(scheduler)
        count = scheduler.count

        def changed(count: int = count) -> bool:
            return not scheduler.busy_queues or scheduler.count != count

        await scheduler.waits.until(changed)


def stop_without_tasks(scheduler: Scheduler) -> None:
    """For a replay or a host function that waits for commands, when the tasks that end those are gone."""
    cancel_all(scheduler)
    scheduler.recover(RuntimeError("an exception has ended the context's tasks"))
    scheduler.abandon_tasks()


def close(scheduler: Scheduler, cause: BaseException | None) -> None:
    """Never waits for the loop, which `cause` may have ended. What `stop` has not ended fails here."""
    scheduler.closed, scheduler.turn_ends = True, 0
    if cause or scheduler.busy_queues or scheduler.gates:
        scheduler.recover(cause or RuntimeError("the context's loop has ended"))
    scheduler.abandon_tasks()
    scheduler.change(scheduler.waits.wake_all)


def report_unseen(scheduler: Scheduler, raised: BaseException | None) -> Error | None:
    """Adds the failures that nobody has seen to `raised`. Without one, the first is returned instead."""
    unseen = list(scheduler.failures.unseen)
    if not unseen:
        return None
    errors = errors_of(unseen)
    add_notes(errors[0] if raised is None else raised, errors)
    for failure in unseen:
        scheduler.change(scheduler.failures.see, failure, None)
    return errors[0] if raised is None else None
