"""First failures, who has seen them, and which of them pass along an implicit edge.

Commands are numbered as they are enqueued, and those numbers are the clock here. So whether a failure
passes to a command depends on when the command was enqueued, never on when the failure reaches it.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import TYPE_CHECKING

from clq.errors import Error
from clq.events.loop import Task, has_ended

if TYPE_CHECKING:
    from clq.events.queue_state import QueueState

MAX_NOTES = 100


class Failure:
    """A first failure. Every command that it stops refers to it.

    It passes implicit edges until it is seen, or until their queue dismisses it. After that it still passes
    to the commands of a *victim*, a task of which it stopped a command, until that task is acknowledged.
    Once it passes to no new command, it is *spent*.
    """

    __slots__ = (
        "__weakref__",
        "_acknowledged",
        "_last_acknowledged",
        "_prune_at",
        "_unaware",
        "_victims",
        "error",
        "number",
        "origin",
        "queues",
        "seen_at",
        "stopped_in",
    )

    def __init__(self, error: Error, number: int, origin: QueueState | None) -> None:
        self.error = error
        self.number = number  # of the command that failed
        self.origin = origin  # that command's queue; None for a user event and for clq's own commands
        self.queues: dict[QueueState, None] = {}  # that keep a record of it
        self.stopped_in: dict[
            Task, set[QueueState]
        ] = {}  # those of them in which it stopped a task's command
        self.seen_at: float = inf
        self._victims: dict[Task, int] = {}  # each with the first of its commands that was stopped
        self._acknowledged: dict[Task, int] = {}
        self._unaware: list[Task] = []  # the victims that may be neither acknowledged nor ended
        self._last_acknowledged, self._prune_at = 0, 16

    @property
    def seen(self) -> bool:
        return self.seen_at != inf

    def acknowledge(self, now: int, task: Task | None) -> None:
        """Stops propagating it to `task`'s later commands, once any task has seen it."""
        if task is not None and task not in self._acknowledged:
            self._acknowledged[task] = self._last_acknowledged = now

    def add_victim(self, number: int, task: Task | None) -> None:
        if task is None:
            return
        if task not in self._victims:
            self._forget_ended_tasks()
            self._unaware.append(task)
        self._victims[task] = min(number, self._victims.get(task, number))

    def passes_to(self, number: int, task: Task | None, queue: QueueState) -> bool:
        """Whether it stops command `number`, which `task` enqueued, through an implicit edge."""
        if self._is_news(number, queue):
            return True
        return task in self._victims and self._victims[task] < number <= self._acknowledged.get(task, inf)

    def is_spent(self, number: int, queue: QueueState) -> bool:
        """Whether it passes to none of the queue's commands from `number` on."""
        if self._is_news(number, queue) or number <= self._last_acknowledged:
            return False
        unaware = self._unaware
        while unaware and (unaware[-1] in self._acknowledged or has_ended(unaware[-1])):
            unaware.pop()
        return not unaware

    def _is_news(self, number: int, queue: QueueState) -> bool:
        return number <= self.seen_at and number <= queue.dismissed_at(self)

    def _forget_ended_tasks(self) -> None:
        """A failure that nobody sees may stop every request of a service."""
        if len(self._victims) >= self._prune_at and not self.seen:
            self._victims = {task: first for task, first in self._victims.items() if not has_ended(task)}
            self._acknowledged = {task: at for task, at in self._acknowledged.items() if not has_ended(task)}
            self._unaware = list(self._victims)
            self._prune_at = 2 * len(self._victims) + 16


class Trail:
    """The failures behind a command. Commands share trails, so that joining two takes constant time."""

    __slots__ = ("_failures", "_joined", "_oldest", "_spent_in")

    def __init__(self, *failures: Failure, joined: tuple[Trail, ...] = ()) -> None:
        self._failures, self._joined = failures, joined
        self._spent_in: QueueState | None = None  # saves the commands that share it from searching it again
        self._oldest: Failure = min((*failures, *(trail._oldest for trail in joined)), key=_number)

    def join(self, other: Trail | None) -> Trail:
        return self if other is None or other is self else Trail(joined=(self, other))

    def reach(self, number: int, task: Task | None, queue: QueueState) -> tuple[Failure | None, Trail | None]:
        """The first failure that stops this command, and what is left of the trail for later ones."""
        if self._oldest.passes_to(number, task, queue):
            return self._oldest, self
        left = [failure for failure in self._flatten() if not failure.is_spent(number, queue)]
        if not left:
            return None, None
        first = next((failure for failure in left if failure.passes_to(number, task, queue)), None)
        return first, self if len(left) == len(self._failures) else Trail(*left)

    def first_unspent(self, number: int, queue: QueueState) -> Failure | None:
        """One that may still stop a command from `number` on. `number` is that of the next enqueue."""
        if not self._oldest.is_spent(number, queue):
            return self._oldest
        pending, visited = [(self, False)], set()
        while pending:  # The newest come first, since they tend to be seen last.
            trail, is_searched = pending.pop()
            if is_searched:
                trail._spent_in = queue
            elif trail._spent_in is not queue and trail not in visited:
                visited.add(trail)
                for failure in reversed(trail._failures):
                    if not failure.is_spent(number, queue):
                        return failure
                pending += (trail, True), *((each, False) for each in reversed(trail._joined))
        return None

    def _flatten(self) -> list[Failure]:
        if self._joined:
            failures: dict[Failure, None] = {}
            pending, visited = [self], set()
            while pending:
                trail = pending.pop()
                if trail not in visited:
                    visited.add(trail)
                    failures.update(dict.fromkeys(trail._failures))
                    pending += trail._joined
            return sorted(failures, key=_number)
        return sorted(self._failures, key=_number)


def errors_of(failures: Iterable[Failure]) -> list[Error]:
    """In the order in which their commands were enqueued."""
    return [failure.error for failure in sorted(failures, key=_number)]


def add_notes(raised: BaseException, others: Iterable[BaseException]) -> None:
    """Has one exception tell of the failures that it is raised in place of."""
    errors = [
        error for error in dict.fromkeys(others) if error is not raised and error is not raised.__cause__
    ]
    notes = [f"Also: {error}" for error in errors[:MAX_NOTES]]
    if len(errors) > MAX_NOTES:
        notes.append(f"And {len(errors) - MAX_NOTES} more failures.")
    # An event always raises the same error, which must not grow with each wait.
    known = vars(raised).get("__notes__", [])
    if notes and isinstance(known, list) and len(known) <= MAX_NOTES:
        # Not `add_note`, which a frozen dataclass refuses.
        vars(raised)["__notes__"] = known + [note for note in notes if note not in known]


def _number(failure: Failure) -> int:
    return failure.number
