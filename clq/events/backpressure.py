"""What an enqueue waits for before it commits: its turn on the loop, and room in its queue."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import inf

from clq.events import loop
from clq.events.command import Command
from clq.events.event import Event, UserEvent
from clq.events.queue_state import QueueState
from clq.system.clock import monotonic_ns

MAX_PENDING = 1024
MAX_STAGED_BYTES = 256 << 20
# A stream of enqueues collects completions this often, before their objects set off the cyclic collector.
POLL_EVERY = 64
_PATIENCE_SECONDS = 0.02


def admitted_task(queue: QueueState, command: Command) -> loop.Task | None:
    """The current task, if `admit` would surely not wait. It saves an enqueue a coroutine."""
    scheduler = queue.scheduler
    if monotonic_ns() < scheduler.turn_ends and len(queue.pending) < MAX_PENDING:
        if command.staged_bytes or queue.waiting_for_room or (scheduler.schedule and command.work is None):
            return None
        if not scheduler.count % POLL_EVERY:
            scheduler.poll()
        return scheduler.loop.uncancelled_task()
    return None


async def admit(queue: QueueState, command: Command, wait_for: Sequence[Event]) -> loop.Task:
    """Returns the current task, with no further checkpoint, when it may commit the command."""
    scheduler = queue.scheduler
    if scheduler.schedule and command.work is None:
        await command.await_builds()  # The order must not depend on how long a build takes.
    await scheduler.waits.pace()
    # These might wait for ever for a command that only the caller can release.
    if not (
        (_has_room(queue, MAX_PENDING - 1, command.staged_bytes) and not queue.waiting_for_room)
        or scheduler.schedule
        or scheduler.waits.current_host()
        or _is_gated(queue)
        or _gate_of(queue, filter(scheduler.may_be_gated, wait_for))
    ):
        await _wait_for_room(queue, command.staged_bytes)
    scheduler.check_open()
    return scheduler.loop.current_task()


async def _wait_for_room(queue: QueueState, nbytes: int) -> None:
    """A fair wait queue. Only its head watches the graph, so that a crowd costs no more than its members."""

    def may_go_on(most: int) -> bool:
        return _has_room(queue, most, nbytes) or _is_gated(queue)

    line, turn = queue.waiting_for_room, loop.Signal()
    try:
        line[turn] = None
        if len(line) > 1:
            await turn.wait()
        # Waking for each command that ends would cost more than short commands do.
        for most, seconds in (MAX_PENDING // 2, _PATIENCE_SECONDS), (MAX_PENDING - 1, inf):
            if not may_go_on(MAX_PENDING - 1):
                await queue.scheduler.waits.until(partial(may_go_on, most), seconds)
    finally:
        line.pop(turn, None)
        if line:
            next(iter(line)).set()


def _has_room(queue: QueueState, commands: int, nbytes: int) -> bool:
    if nbytes and queue.staged_bytes and queue.staged_bytes + nbytes > MAX_STAGED_BYTES:
        return False
    return len(queue.pending) <= commands


def _is_gated(queue: QueueState) -> bool:
    """Whether one of its commands is behind an unset user event."""
    if not queue.maybe_gated:
        return False
    gate = queue.gate
    if gate is None or not (gate._dependents or gate in queue.scheduler.waits.watchers):
        queue.gate = _gate_of(queue, [*queue.unretired, *queue.pending])
        queue.maybe_gated = queue.gate is not None
    return queue.maybe_gated


def _gate_of(queue: QueueState, events: Iterable[Event]) -> UserEvent | None:
    if not queue.scheduler.gates:
        return None
    return next(
        (each for each in queue.scheduler.waits.upstream(events) if isinstance(each, UserEvent)), None
    )
