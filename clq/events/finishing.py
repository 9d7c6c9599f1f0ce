"""Waiting for all of a queue's commands, and stopping them."""

from collections.abc import Iterable

from clq.errors import CommandCancelled, Error
from clq.events import loop
from clq.events.event import SKIPPED, Event
from clq.events.failures import add_notes, errors_of
from clq.events.queue_state import QueueState
from clq.events.waiting import raise_first


@loop.uninterrupted
async def finish(queue: QueueState) -> None:
    """Waits for the commands so far, then raises the first failure that is news to the current task."""
    queue.scheduler.check_open()
    await _wait_for_enqueued(queue)
    raise_first(unseen(queue)[:1])


@loop.uninterrupted
async def leave_scope(queue: QueueState, error: BaseException | None) -> None:
    """Afterwards the queue has no command and no unseen failure. `error` is what the block raised."""
    if error is not None:
        await stop(queue, error)
        return
    try:
        await _wait_for_enqueued(queue)
        while queue.pending:  # which its host functions have added meanwhile
            await _wait_for_enqueued(queue)
    except BaseException as interruption:
        await stop(queue, interruption)
        raise
    raise_first(unseen(queue))


def unseen(queue: QueueState) -> list[Event]:
    return queue.scheduler.change(queue.unseen, loop.current_task())


def cancel(queue: QueueState, task: loop.Task | None) -> None:
    """Stops its commands and dismisses all their failures, for `task`, as a part of a change."""
    scheduler = queue.scheduler
    scheduler.cancel(list(queue.pending), task)
    for failure in list(queue.failures):
        scheduler.failures.dismiss(failure, queue, task)


@loop.uninterrupted
async def stop(queue: QueueState, reason: BaseException) -> None:
    """Cancels its commands, and waits although the task is cancelled. Its failures become notes."""
    scheduler = queue.scheduler
    with loop.shielded():
        scheduler.from_any_thread(scheduler.take_completions)  # A failure may have come already.
        while True:  # A host function may enqueue more while it stops.
            add_notes(reason, errors_of(failure for failure in queue.failures if not failure.seen))
            scheduler.from_any_thread(cancel, queue, loop.current_task())
            host = scheduler.waits.current_host()
            running = [event for event in queue.pending if event is not host]
            if not running:
                break
            await scheduler.waits.until_all_done(running)
            add_notes(reason, late_errors(running))
        if queue.observer:
            queue.observer.finished(queue.observer.mark())


def late_errors(cancelled: Iterable[Event]) -> list[Error]:
    """Of the commands that failed by themselves while they were being stopped."""
    errors = (event._error for event in cancelled if event._error and event._status != SKIPPED)
    return [error for error in errors if not isinstance(error, CommandCancelled)]


async def _wait_for_enqueued(queue: QueueState) -> None:
    mark = queue.observer.mark() if queue.observer else 0
    await queue.scheduler.waits.until_all_done(list(queue.pending))
    if queue.observer:
        queue.observer.finished(mark)
