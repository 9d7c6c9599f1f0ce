"""The synchronous core of a queue, through which every API commits its commands."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from clq.errors import Error, ErrorCode
from clq.events import loop, queries
from clq.events.command import Command
from clq.events.event import Event, frozen_label
from clq.events.queue_state import FailurePolicy, QueueState
from clq.queue.ordering.order import ORDERS
from clq.queue.runners.device import DeviceRunner


class CommandQueue(QueueState):
    """A queue on one device. Whatever must be awaited, such as room, is the caller's to await first."""

    runner: DeviceRunner

    def __init__(self, runner: DeviceRunner, order: str, policy: FailurePolicy = FailurePolicy.SEEN) -> None:
        if order not in ORDERS:
            problem = f"a queue's order is one of {', '.join(map(repr, ORDERS))}, not {order!r}"
            raise Error(ErrorCode.INVALID_VALUE, problem)
        context = runner.context
        super().__init__(context.scheduler, ORDERS[order](), runner, policy)
        self.order_name = order
        self.observer = context.races.observe_queue(order) if context.races else None
        self._placement = context.placement if runner.space else None

    def commit(
        self,
        command: Command,
        wait_for: Sequence[Event] = (),
        label: Any = None,
        task: loop.Task | None = None,
    ) -> Event:
        """Adds the command to the graph, for `task`. A mistake fails its event."""
        scheduler = self.scheduler
        if scheduler.closed:
            scheduler.check_open()
        if label is not None:
            label = frozen_label(label)
        for event in wait_for:
            if queries.scheduler_of(event) is not scheduler:
                problem = f"wait_for holds {queries.describe(event)}, an event of another context"
                command, wait_for = copy(command), ()
                command.error = Error(ErrorCode.INVALID_CONTEXT, problem)
                break
        event = scheduler.add(self, command, wait_for, label, task)
        if self._placement:
            self._placement.write_back(self, event, command)
        return event
