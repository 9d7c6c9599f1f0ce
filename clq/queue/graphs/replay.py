"""One replay of a recorded graph: a single batch on the device where it can be, else node by node."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from copy import copy

from clq.devices.work import Batch, Rounds
from clq.events import finishing, loop, queries
from clq.events.command import Command
from clq.events.event import Event
from clq.events.queue_state import QueueState
from clq.events.tasks import TaskCommand
from clq.events.waiting import raise_first
from clq.queue.graphs.node import Node
from clq.queue.graphs.repetition import Repetition, Results
from clq.queue.requests.transfers import ReadRequest
from clq.queue.runners.device import DeviceRunner


class BatchReplay(Command):
    """The device takes all nodes in one call. `steps` is that of `Batch`, over the distinct `commands`."""

    name = "graph"

    def __init__(
        self,
        runner: DeviceRunner,
        commands: Sequence[Command],
        steps: array[int],
        count: int,
        results: Results,
        repeats: Repetition | None,
    ) -> None:
        self.runner, self.result = runner, results
        self._rounds = results._rounds = repeats and repeats.rounds
        self._commands, self._steps, self._count = commands, steps, count
        self._pending = [each for each in commands if each.runner and each.work is None]
        if not self._pending:
            self.resolve()

    def again(self, results: Results) -> BatchReplay:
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
            found = (each for command in self._commands for each in command.accesses)
            self.accesses = list(dict.fromkeys([*self.accesses, *found]))
        works = tuple(command.work for command in self._commands)
        self.work = Batch(works, self._steps, self._count, self._rounds)

    def round_ends(self) -> Sequence[int]:
        return self._rounds.ends() if self._rounds else ()


class UnrolledReplay(TaskCommand):
    """A task commits the nodes to a queue of its own, with their edges made explicit."""

    only_commits = True

    def __init__(
        self,
        runner: DeviceRunner,
        nodes: Sequence[Node],
        commands: Sequence[Command],
        edges: Sequence[Sequence[int]],
        repeats: Repetition | None,
    ) -> None:
        super().__init__("graph", runner.context.hosts)
        self._context, self._nodes, self._commands, self._edges = runner.context, nodes, commands, edges
        self._rounds = repeats.rounds if repeats else Rounds(1)
        self._read_flag = (
            ReadRequest(repeats.flag, None, 0).command(runner) if repeats and repeats.flag else None
        )

    async def run(self, event: Event) -> Results:
        queue, rounds = QueueState(self._context.scheduler), self._rounds
        queue.holds_rounds = rounds.limit > 1
        rounds.start()
        while True:
            try:
                events = await self._run_round(event, queue)
            except BaseException as reason:
                await finishing.stop(queue, reason)
                raise
            raise_first(finishing.unseen(queue))
            rounds.end_round()
            if rounds.count == rounds.limit or (self._read_flag and self._read_flag.result[0]):
                break
        results = Results(zip(self._nodes, map(queries.result_of, events), strict=True))
        results._rounds = rounds
        return results

    def round_ends(self) -> Sequence[int]:
        return self._rounds.ends()

    async def _run_round(self, replay: Event, queue: QueueState) -> list[Event]:
        scheduler, races, task = self._context.scheduler, self._context.races, loop.current_task()
        events: list[Event] = []
        for node, recorded, parents in zip(self._nodes, self._commands, self._edges, strict=True):
            await scheduler.waits.pace()
            command = recorded.for_replay()
            if scheduler.schedule and command.work is None:
                await command.await_builds()
            wait_for = [events[parent] for parent in parents]
            events.append(scheduler.add(queue, command, wait_for, node._label, task))
            if races:
                races.add_node(replay, events[-1])
        await scheduler.waits.until_all_done(events)
        if self._read_flag and not queue.failures:
            await scheduler.waits.until_done(scheduler.add(queue, self._read_flag, (), "until", task))
        return events
