"""A context's failures: which are still news, and when each can be forgotten."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from clq.errors import Error
from clq.events.event import Event
from clq.events.failures import Failure
from clq.events.loop import Task

if TYPE_CHECKING:
    from clq.events.queue_state import QueueState
    from clq.events.scheduler import Scheduler


class FailureLog:
    """Holds a failure until it is seen, and has the queues drop it as soon as it is spent."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.unseen: dict[Failure, None] = {}
        # Is told of each first failure, after the change that it happened in.
        self.listener: Callable[[QueueState, Event, Error], object] | None = None
        # Seen, but not by a task that it stopped. Nothing announces a task's end, so these are swept.
        self._awaiting_victims: dict[Failure, None] = {}
        self._sweep_at = 16
        self.changed: dict[tuple[Failure | Event, QueueState | None], None] = {}

    def see(self, failure: Failure, task: Task | None) -> None:
        failure.seen_at = min(failure.seen_at, self._scheduler.count)
        failure.acknowledge(self._scheduler.count, task)
        self.unseen.pop(failure, None)
        self.review(failure, None)

    def dismiss(self, failure: Failure, queue: QueueState, task: Task | None) -> None:
        """A cancellation tells nobody of the failure, so it counts as seeing only for the queue's own."""
        concerns_no_other = failure.queues.keys() <= {queue, self._scheduler.internal_queue}
        if failure.origin is queue or (failure.origin is None and concerns_no_other):
            self.see(failure, task)
            return
        queue.dismiss(failure)
        if task is None or failure.stopped_in.get(task, set()) <= {queue}:
            failure.acknowledge(self._scheduler.count, task)
        self.review(failure, queue)

    def acknowledge(self, queue: QueueState, task: Task | None) -> None:
        """The task now knows that not all went well on the queue, however many failures there were."""
        for failure in queue.take_failures_of(task):
            failure.acknowledge(self._scheduler.count, task)
            self.review(failure, queue)

    def review(self, failure: Failure, queue: QueueState | None) -> None:
        """Notes that it may be spent, in `queue` or everywhere, once the change under way is over."""
        self.changed[failure, queue] = None

    def review_carrier(self, event: Event) -> None:
        """The same for a retired event that has failures behind it."""
        self.changed[event, event._queue] = None

    def release_spent(self) -> None:
        """Only when nothing propagates, since a failure that has yet to reach its victims looks spent."""
        changed, self.changed = self.changed, {}
        for each, queue in changed:
            if isinstance(each, Event):
                each._queue.forget_once_spent(each)
            else:
                if queue is not None:
                    queue.release_if_spent(each)
                self._release(each)
        if len(self._awaiting_victims) >= self._sweep_at:
            for failure in list(self._awaiting_victims):
                self._release(failure)
            self._sweep_at = 2 * len(self._awaiting_victims) + 16

    def _release(self, failure: Failure) -> None:
        while failure.seen and failure.queues:
            queue = next(reversed(failure.queues))
            queue.release_if_spent(failure)
            if queue in failure.queues:
                self._awaiting_victims[failure] = None
                return
        self._awaiting_victims.pop(failure, None)
