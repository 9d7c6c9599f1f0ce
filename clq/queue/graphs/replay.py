"""One replay of a recorded graph: a single batch on the device where it can be, else node by node."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from clq.devices.work import Batch
from clq.events import finishing, loop, queries
from clq.events.command import Command
from clq.events.event import Event, frozen_label
from clq.events.queue_state import QueueState
from clq.events.tasks import TaskCommand
from clq.events.waiting import raise_first
from clq.queue.graphs.node import Node
from clq.queue.runners.device import DeviceRunner

if TYPE_CHECKING:
    from clq.queue.state import ContextState


class BatchReplay(Command):
    """The device takes all nodes in one call. `steps` is that of `Batch`, over the distinct `commands`."""

    name = "graph"

    def __init__(
        self, runner: DeviceRunner, commands: Sequence[Command], steps: array[int], count: int, results: Any
    ) -> None:
        self.runner, self.result = runner, results
        self._commands, self._steps, self._count = commands, steps, count
        self._pending = [each for each in commands if each.runner and each.work is None]
        if not self._pending:
            self.resolve()

    def again(self, results: Any) -> BatchReplay:
        replay = copy(self)
        replay.result = results
        return replay

    def for_replay(self) -> Command:
        commands = [command.for_replay() for command in self._commands]
        replay = copy(self)
        replay._commands, replay._pending = (
            commands,
            [each for each in commands if each.runner and each.work is None],
        )
        return replay if replay._pending else self

    def builds(self) -> list[Event]:
        return [build for command in self._pending for build in command.builds()]

    async def await_builds(self) -> None:
        for command in self._pending:
            await command.await_builds()

    def resolve(self) -> None:
        for command in self._pending:
            command.publish()
        for command in self._pending:
            if command.work is None:
                command.resolve()
        if self._pending:  # Their code may have shown further writes.
            self.accesses = list(
                dict.fromkeys(each for command in self._commands for each in command.accesses)
            )
        self.work = Batch(tuple(command.work for command in self._commands), self._steps, self._count)


class UnrolledReplay(TaskCommand):
    """A task commits the nodes to a queue of its own, with their edges made explicit."""

    def __init__(
        self,
        context: ContextState,
        nodes: Sequence[Node],
        commands: Sequence[Command],
        edges: Sequence[Sequence[int]],
    ) -> None:
        super().__init__("graph", context.hosts)
        self._context, self._nodes, self._commands, self._edges = context, nodes, commands, edges

    async def run(self, event: Event) -> dict[Node, Any]:
        scheduler, races = self._context.scheduler, self._context.races
        queue, task = QueueState(scheduler), loop.current_task()
        events: list[Event] = []
        try:
            for node, recorded, parents in zip(self._nodes, self._commands, self._edges, strict=True):
                await scheduler.waits.pace()
                command = recorded.for_replay()
                if scheduler.schedule and command.work is None:
                    await command.await_builds()
                wait_for = [events[parent] for parent in parents]
                events.append(scheduler.add(queue, command, wait_for, frozen_label(node.label), task))
                if races:
                    races.add_node(event, events[-1])
            await scheduler.waits.until_all_done(events)
        except BaseException as reason:
            await finishing.stop(queue, reason)
            raise
        raise_first(finishing.unseen(queue))
        return {node: queries.result_of(each) for node, each in zip(self._nodes, events, strict=True)}
