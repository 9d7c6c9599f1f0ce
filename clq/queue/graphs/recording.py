"""What a replay needs of a recorded graph."""

from array import array
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from attrs import define

from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.memory.storage import Access
from clq.queue.commands.refused import Refused
from clq.queue.graphs.node import Node
from clq.queue.graphs.repetition import Repetition, Results, repetition
from clq.queue.graphs.replay import BatchReplay, UnrolledReplay
from clq.queue.ordering.order import ORDERS
from clq.queue.ordering.races import Races, Record
from clq.queue.requests.base import Request
from clq.queue.requests.launch import LaunchRequest
from clq.queue.runners.device import DeviceRunner


class Recording:
    """The nodes of a graph at one moment, and all about them that does not change between replays."""

    def __init__(self, runner: DeviceRunner, order: str, nodes: Sequence[Node]) -> None:
        self._runner, self._order_name, self._nodes = runner, order, nodes
        # A loop records the same command many times, and a replay makes it once.
        slots: dict[Hashable, int] = {}
        self._slot_of = [slots.setdefault(_identity(node), len(slots)) for node in nodes]
        self._distinct = list(dict(zip(self._slot_of, nodes, strict=True)).values())
        recorded = [node._recorded for node in self._distinct]
        self._requests = {slot: each for slot, each in enumerate(recorded) if isinstance(each, Request)}
        self._commands = [Command("") if isinstance(each, Request) else each for each in recorded]
        self._names = {name for request in self._requests.values() for name in request.params()}
        self._results: dict[Node, Any] = {}
        self._edges: list[list[int]] = []
        self._steps = array("I")
        self._footprint: object = None  # what `_edges` were worked out for
        self._fixed: BatchReplay | None = None  # the replay, once it is the same each time

    def replay(self, runner: DeviceRunner, params: Mapping[str, Any], repeat: Any, until: Any) -> Command:
        """Raises Error."""
        self._check(runner)
        if self._fixed is not None and not params and repeat is None and until is None:
            return self._fixed.again(Results(self._results))
        commands = self._commands.copy()
        for slot, request in self._requests.items():
            commands[slot] = request.bound(params).attempt(runner)
        accesses = list(dict.fromkeys(access for command in commands for access in command.accesses))
        if self._names != params.keys():
            # A node that was refused when it was recorded has not kept its Params.
            error: Error | None = _first_error(self._commands) or self._misnamed(list(params))
        else:
            error = _first_error(commands)
        repeats = None
        if not error and (repeat is not None or until is not None):
            try:
                repeats = repetition(runner, repeat, until)
            except Error as raised:
                error = raised
        if error:
            refused = Refused("graph", error, runner.context.heap)
            refused.accesses = [each for each in accesses if each.writes]
            return refused
        self._plan(commands)
        replay = self._command(commands, repeats)
        replay.accesses = [*accesses, repeats.access] if repeats and repeats.access else accesses
        replay.follows_pointers = any(command.follows_pointers for command in commands)
        replay.staged_bytes = sum(commands[slot].staged_bytes for slot in self._requests)
        return replay

    def _command(self, commands: Sequence[Command], repeats: Repetition | None) -> Command:
        runner = self._runner
        # A device would go round a graph with no work in it without ever looking up.
        is_batch = runner.backend.batches and (not repeats or any(command.runner for command in commands))
        if not is_batch or any(
            command.runner not in (runner, None) or isinstance(command, BatchReplay) for command in commands
        ):
            unrolled = [commands[slot] for slot in self._slot_of]
            return UnrolledReplay(runner, self._nodes, unrolled, self._edges, repeats)
        results = Results(self._results)
        for slot in self._requests:
            if commands[slot].result is not None:
                results[self._distinct[slot]] = commands[slot].result
        commands = [each.for_replay() for each in commands]
        replay = BatchReplay(runner, commands, self._steps, len(self._nodes), results, repeats)
        if not (self._requests or repeats) and replay.work is not None:
            self._fixed = replay
        return replay

    def _check(self, runner: DeviceRunner) -> None:
        if runner.context is not self._runner.context:
            raise Error(ErrorCode.INVALID_CONTEXT, "the graph was recorded in another context")
        if runner is not self._runner:
            problem = (
                f"the graph was recorded for {self._runner.device!r}, and this queue is on {runner.device!r}"
            )
            raise Error(ErrorCode.INVALID_COMMAND_QUEUE, problem)

    def _misnamed(self, names: Sequence[str]) -> Error:
        if missing := self._names.difference(names):
            problem = f"the replay has no value for the graph's Param {', '.join(map(repr, sorted(missing)))}"
        else:
            unknown = next(name for name in names if name not in self._names)
            known = ", ".join(map(repr, sorted(self._names))) or "none"
            problem = f"the graph has no Param {unknown!r}; it has {known}"
        return Error(ErrorCode.INVALID_KERNEL_ARGS, problem)

    def _plan(self, commands: Sequence[Command]) -> None:
        """Works out the edges, unless the last replay's hold: they depend on no more than the buffers."""
        races = Races() if self._runner.context.races else None
        by_bytes = races or self._order_name == "dataflow"
        footprint = [[_key(each) for each in commands[slot].accesses] for slot in self._requests if by_bytes]
        if footprint == self._footprint:
            return
        order, edges, steps = ORDERS[self._order_name](), [], array("I")
        records: list[Record] = []
        for node, slot in zip(self._nodes, self._slot_of, strict=True):
            parents = node._place(commands[slot], order)
            if races:
                records.append(Record(node._describe(), races.graph.add(records[n].stamp for n in parents)))
                if race := races.check(records[-1], commands[slot].accesses):
                    raise race
            edges.append(parents)
            steps.extend([slot, len(parents), *parents])
        self._results = {node: self._commands[slot].result for node, slot in zip(self._nodes, self._slot_of)}  # noqa: B905
        self._edges, self._steps, self._footprint = edges, steps, footprint


@define(eq=False)
class ReplayRequest(Request):
    """The operands of `enqueue_graph`."""

    name, _groups = "graph", ("values",)
    recording: Recording
    values: dict[str, Any]
    repeat: Any
    until: Any
    unbuilt: Sequence[LaunchRequest]  # for a graph that records this

    def command(self, runner: DeviceRunner) -> Command:
        return self.recording.replay(runner, self.values, self.repeat, self.until)

    def varies(self) -> bool:
        return True  # Each replay has results of its own.


def _first_error(commands: Sequence[Command]) -> Error | None:
    return next((command.error for command in commands if command.error), None)


def _key(access: Access) -> tuple[int, int, int]:
    return access.storage.number, access.start, access.stop


def _identity(node: Node) -> Hashable:
    return node._recorded.identity() if isinstance(node._recorded, Request) else node
