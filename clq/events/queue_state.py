"""The graph's side of a queue: its commands, its order and its failures."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, MutableMapping, Sequence
from enum import Enum
from math import inf
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from clq.errors import Error
from clq.events import loop
from clq.events.command import Command
from clq.events.event import Event, UserEvent
from clq.events.failures import Failure

if TYPE_CHECKING:
    from clq.events.runner import Runner
    from clq.events.scheduler import Scheduler


class FailurePolicy(Enum):
    """For how long a failure passes a queue's implicit edges."""

    SEEN = "until it has been seen, and to a task whose command it stopped until that task has been told"
    REPORTED = "until it has been reported once, to any thread"


class Order:
    """Gives a queue's commands their implicit edges. This base gives none."""

    is_chain = False  # whether it remembers only the last command
    last: Any = None  # that command, if so

    def place(self, node: Any, command: Command, wait_for: Sequence[Any]) -> Iterable[Any]:
        """Takes the next command, and returns the earlier ones that it must wait for."""
        return ()

    def forget(self, node: Any) -> None:
        """Lets go of a command from which an edge would no longer do anything."""

    def clear(self) -> None:
        """Forgets all."""


class QueueObserver(Protocol):
    """Is told of a queue's commands and of the waits for them, as the race check is."""

    def enqueued(self, event: Event, command: Command, wait_for: Sequence[Event]) -> Error | None:
        """Returns an error to refuse the command with."""

    def ended(self, event: Event) -> None: ...

    def finished(self, mark: int) -> None:
        """The current task has waited for all commands that came before `mark` was taken."""

    def mark(self) -> int: ...


class QueueState:
    """One queue's part of the graph. It refers to an event only while that can still affect another."""

    def __init__(
        self,
        scheduler: Scheduler,
        order: Order | None = None,
        runner: Runner | None = None,
        policy: FailurePolicy = FailurePolicy.SEEN,
    ) -> None:
        self.scheduler = scheduler
        self.order = order or Order()
        self.runner = runner  # its device, where pictures show a command that has no runner
        self.policy = policy
        self.observer: QueueObserver | None = None
        self.holds_rounds = False  # of a repeated replay, which are all one command of the user's
        self.pending: dict[Event, None] = {}  # its events that are not done, oldest first
        self.staged_bytes = 0  # of the copies that those hold
        # Done, but still behind others. Such an event matters only to whoever can name it or waits for it.
        self.unretired: MutableMapping[Event, None] = {}
        self.ungated_in: int | None = scheduler.gate_epoch
        self.gate: UserEvent | None = None  # that one of them was last found to be behind
        self.waiting_for_room: OrderedDict[loop.Signal, None] = OrderedDict()
        self.failures: dict[Failure, Event] = {}  # each with the first event here that it stopped
        self._victims: dict[Failure, set[loop.Task]] = {}
        self._stopped_by: dict[loop.Task, set[Failure]] = {}
        self._carriers: dict[Failure, list[Event]] = {}  # retired, and kept by the order for that failure
        self._dismissed: WeakKeyDictionary[Failure, int] | None = None
        scheduler.queues.add(self)

    @property
    def maybe_gated(self) -> bool:
        """False if surely none of its events is behind an unset user event."""
        return self.ungated_in != self.scheduler.gate_epoch

    @maybe_gated.setter
    def maybe_gated(self, value: bool) -> None:
        self.ungated_in = None if value else self.scheduler.gate_epoch

    def add_victim(self, failure: Failure, event: Event) -> None:
        """The failure stops this command, although its runner may not have given it back yet."""
        if event._task is not None and self.policy is FailurePolicy.SEEN:
            failure.add_victim(event._number, event._task)

    def record(self, failure: Failure, event: Event) -> None:
        """The command has failed."""
        failure.queues[self] = None
        self.add_victim(failure, event)
        first = self.failures.get(failure)
        if first is None or event._number < first._number:
            self.failures[failure] = event
        if event._task is not None:
            self._victims.setdefault(failure, set()).add(event._task)
            self._stopped_by.setdefault(event._task, set()).add(failure)
            failure.stopped_in.setdefault(event._task, set()).add(self)

    def take_failures_of(self, task: loop.Task | None) -> Iterable[Failure]:
        return () if task is None else self._stopped_by.pop(task, ())

    def dismiss(self, failure: Failure) -> None:
        """It stops passing here, and stays news to other queues."""
        if self._dismissed is None:
            self._dismissed = WeakKeyDictionary()
        self._dismissed.setdefault(failure, self.scheduler.count)

    def dismissed_at(self, failure: Failure) -> float:
        return self._dismissed.get(failure, inf) if self._dismissed else inf

    def unseen(self, task: loop.Task | None) -> list[Event]:
        """For each failure that is news to the task, the first command here that it stopped, oldest first."""
        number = self.scheduler.count + 1
        for failure in list(self.failures):
            self.release_if_spent(failure)
        news = [event for failure, event in self.failures.items() if failure.passes_to(number, task, self)]
        return sorted(news, key=lambda event: event._number)

    def forget_once_spent(self, event: Event) -> None:
        """For a retired event. The order keeps it for as long as it has a failure to pass on."""
        failure = event._trail.first_unspent(self.scheduler.count + 1, self) if event._trail else None
        if failure is None:
            self.order.forget(event)
            return
        if self.order.is_chain:
            self._carriers.clear()
        failure.queues[self] = None
        self._carriers.setdefault(failure, []).append(event)

    def release_if_spent(self, failure: Failure) -> None:
        if not failure.is_spent(self.scheduler.count + 1, self):
            return
        failure.queues.pop(self, None)
        self.failures.pop(failure, None)
        for task in self._victims.pop(failure, ()):
            failure.stopped_in.get(task, set()).discard(self)
            if not failure.stopped_in.get(task, True):
                del failure.stopped_in[task]
            self._stopped_by.get(task, set()).discard(failure)
            if not self._stopped_by.get(task, True):
                del self._stopped_by[task]
        for event in self._carriers.pop(failure, ()):
            self.forget_once_spent(event)
