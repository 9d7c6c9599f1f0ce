"""First failures, who has seen them, and which of them pass along an implicit edge.

Commands are numbered as they are enqueued, and those numbers are the clock here. So whether a failure
passes to a command depends on when the command was enqueued, never on when the failure reaches it.
"""

from math import inf

from clq.errors import Error
from clq.events.loop import Task, has_ended


class Failure:
    """A first failure. Every command that it stops refers to it."""

    __slots__ = ("_seen_by", "_victims", "error", "number", "seen_at")

    def __init__(self, error: Error, number: int) -> None:
        self.error = error
        self.number = number  # of the command that failed
        self.seen_at: float = inf
        self._seen_by: dict[Task, int] = {}
        self._victims: dict[Task, int] = {}  # each with the first of its commands that was stopped

    @property
    def seen(self) -> bool:
        return self.seen_at != inf

    def see(self, now: int, task: Task | None = None) -> None:
        self.seen_at = min(self.seen_at, now)
        if task is not None:
            self.let_off(now, task)

    def let_off(self, now: int, task: Task) -> None:
        """From now on another task's handling counts for this one too."""
        self._seen_by.setdefault(task, now)

    def add_victim(self, number: int, task: Task | None) -> None:
        """It stopped a command of `task`, for which another task's handling therefore does not count."""
        if task is not None:
            self._victims[task] = min(number, self._victims.get(task, number))

    def passes_to(self, number: int, task: Task | None) -> bool:
        """Whether it stops command `number`, which `task` enqueued, through an implicit edge."""
        if number <= self.seen_at:
            return True
        return task in self._victims and self._victims[task] < number <= self._seen_by.get(task, inf)

    def is_spent(self, number: int) -> bool:
        """Whether it passes to no command from `number` on."""
        if number <= self.seen_at:
            return False
        return all(number > self._seen_by.get(task, inf) or has_ended(task) for task in self._victims)


class Trail:
    """The failures behind a command. Commands share trails, so that joining two takes constant time."""

    __slots__ = ("_failures", "_joined", "_oldest")

    def __init__(self, *failures: Failure, joined: tuple["Trail", ...] = ()) -> None:
        self._failures, self._joined = failures, joined
        self._oldest: Failure = min((*failures, *(trail._oldest for trail in joined)), key=_number)

    def join(self, other: "Trail | None") -> "Trail":
        return self if other is None or other is self else Trail(joined=(self, other))

    def reach(self, number: int, task: Task | None) -> tuple[Failure | None, "Trail | None"]:
        """The first failure that stops this command, and what is left of the trail for later ones."""
        if self._oldest.passes_to(number, task):
            return self._oldest, self
        left = [failure for failure in self._flatten() if not failure.is_spent(number)]
        if not left:
            return None, None
        first = next((failure for failure in left if failure.passes_to(number, task)), None)
        return first, self if len(left) == len(self._failures) else Trail(*left)

    def _flatten(self) -> list[Failure]:
        failures: dict[Failure, None] = {}
        pending, visited = [self], set()
        while pending:
            trail = pending.pop()
            if trail not in visited:
                visited.add(trail)
                failures.update(dict.fromkeys(trail._failures))
                pending += trail._joined
        return sorted(failures, key=_number)


def _number(failure: Failure) -> int:
    return failure.number
