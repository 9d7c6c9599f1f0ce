"""One replay of a recorded graph: a single batch on the device where it can be, else node by node."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from clq.devices.work import Batch, Launch
from clq.errors import Error, ErrorCode
from clq.events import loop
from clq.events.event import Event
from clq.events.lane import Lane
from clq.events.tasks import Call
from clq.memory.buffer import Buffer
from clq.memory.storage import Access
from clq.queue.arguments import Local
from clq.queue.command import Command, Fence, commit
from clq.queue.deferred import Deferred
from clq.queue.engine import Engine
from clq.queue.makers import Maker, Param, attempt, launch
from clq.queue.order import ORDERS, Order
from clq.queue.races import Races


class Node:
    """A recorded command. It serves in its graph's `wait_for`, and as a key of a replay's result."""

    __slots__ = ("_command", "_label", "_make", "_number", "_operands", "_wait_for")

    def __init__(
        self,
        number: int,
        label: str | None,
        wait_for: Sequence[Node],
        command: Command | None,
        make: Maker,
        operands: Sequence[Any],
    ) -> None:
        self._number, self._label, self._wait_for = number, label, wait_for
        self._command = command  # None if each replay makes its own, from these:
        self._make, self._operands = make, operands

    @property
    def label(self) -> str | None:
        """What the enqueue's `label` gave."""
        return self._label

    def __repr__(self) -> str:
        return f"<clq.Node {self._describe()}>"

    def _describe(self) -> str:
        return f"node {self._number}" if self._label is None else f"{self._label!r} (node {self._number})"


class Recording:
    """The nodes of a graph at one moment, and all about them that does not change between replays."""

    def __init__(self, engine: Engine, order: str, nodes: Sequence[Node]) -> None:
        self._engine, self._order_name, self._nodes = engine, order, nodes
        # A loop records the same command many times, and a replay makes it once.
        slots: dict[Hashable, int] = {}
        self._slot_of = [slots.setdefault(_identity(node), len(slots)) for node in nodes]
        self._distinct = list(dict(zip(self._slot_of, nodes, strict=True)).values())
        self._varying = [slot for slot, node in enumerate(self._distinct) if node._command is None]
        self._commands = [node._command or Command("") for node in self._distinct]
        self._names = {
            each.name for node in self._distinct for each in node._operands if isinstance(each, Param)
        }
        self._results: dict[Node, Any] = {}
        self._edges: list[list[int]] = []
        self._steps = array("I")
        self._footprint: object = None  # what `_edges` were worked out for
        self._fixed: Command | None = None  # the replay, once it is the same each time

    def replay(self, engine: Engine, names: Sequence[str], *values: Any) -> Command:
        """Raises Error."""
        self._check(engine)
        if self._fixed is not None and not names:
            return self._fixed._replace(result=self._results.copy())
        commands = self._bind(dict(zip(names, values, strict=True)))
        accesses = list(dict.fromkeys(access for command in commands for access in command.accesses))
        if self._names != set(names):
            # A node that was refused when it was recorded has not kept its Params.
            error: Error | None = _first_error(self._commands) or self._misnamed(names)
        else:
            error = _first_error(commands)
        if error:
            return Command("graph", accesses=[each for each in accesses if each.writes], error=error)
        self._plan(commands)
        results = self._results.copy()
        for slot in self._varying:
            if commands[slot].result is not None:
                results[self._distinct[slot]] = commands[slot].result
        if not engine.backend.batches or any(
            command.runner not in (engine, None) or _is_batch(command) for command in commands
        ):
            unrolled = [commands[slot] for slot in self._slot_of]
            work = Call(partial(_run_each, engine.site.races, self._nodes, unrolled, self._edges))
            return Command("graph", engine.site.hosts, work, accesses)
        works = [command.work if command.runner else None for command in commands]
        pending = _PendingBatch(works, self._steps, len(self._nodes))
        if not pending.is_ready():
            return Command("graph", engine, pending, accesses, results)
        command = Command("graph", engine, pending.resolve(accesses), accesses, results)
        if not self._varying:
            self._fixed = command._replace(result=None)
        return command

    def _check(self, engine: Engine) -> None:
        if engine.site is not self._engine.site:
            raise Error(ErrorCode.INVALID_CONTEXT, "the graph was recorded in another context")
        if engine is not self._engine:
            problem = (
                f"the graph was recorded for {self._engine.device!r}, and this queue is on {engine.device!r}"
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

    def _bind(self, params: Mapping[str, Any]) -> list[Command]:
        commands = self._commands.copy()
        for slot in self._varying:
            node = self._distinct[slot]
            operands = [params.get(o.name, o) if type(o) is Param else o for o in node._operands]
            commands[slot] = attempt(node._make, self._engine, operands)
        return commands

    def _plan(self, commands: Sequence[Command]) -> None:
        """Works out the edges, unless the last replay's hold: they depend on no more than the buffers."""
        checks_races = self._engine.site.races is not None
        by_bytes = checks_races or self._order_name == "dataflow"
        footprint = [[_key(each) for each in commands[slot].accesses] for slot in self._varying if by_bytes]
        if footprint == self._footprint:
            return
        order: Order[Node] = ORDERS[self._order_name](lambda _: False)
        races: Races[Node] = Races()
        edges, steps = [], array("I")
        for node, slot in zip(self._nodes, self._slot_of, strict=True):
            command = commands[slot]
            parents = parents_of(node, command, order)
            if checks_races and (race := races.check(node, command.accesses, parents)):
                raise race
            edges.append([parent._number for parent in parents])
            steps.extend([slot, len(parents), *edges[-1]])
        self._edges, self._steps, self._footprint = edges, steps, footprint
        self._results = {node: node._command.result if node._command else None for node in self._nodes}


def parents_of(node: Node, command: Command, order: Order[Node]) -> dict[Node, None]:
    """Gives the next node its place in `order`, and returns all that it waits for."""
    if isinstance(command.work, Fence):
        earlier = order.place_fence(node, command.work, not node._wait_for)
    else:
        earlier = order.place(node, command.accesses)
    return dict.fromkeys([*earlier, *node._wait_for])


class _PendingBatch(Deferred):
    def __init__(self, works: Sequence[Any], steps: array[int], count: int) -> None:
        self._works, self._steps, self._count = works, steps, count
        self._deferred: list[Deferred] = [
            w for w in works if type(w) is not Launch and isinstance(w, Deferred)
        ]

    def is_ready(self) -> bool:
        return all(work.is_ready() for work in self._deferred)

    def builds(self) -> list[Event]:
        return [build for work in self._deferred for build in work.builds()]

    async def await_builds(self) -> None:
        for work in self._deferred:
            await work.await_builds()

    def resolve(self, accesses: list[Access]) -> Batch:
        resolved = {work: work.resolve(accesses) for work in self._deferred}
        works: Sequence[Any] = [resolved.get(work, work) for work in self._works] if resolved else self._works
        return Batch(tuple(works), self._steps, self._count)


async def _run_each(
    races: Races[Event] | None,
    nodes: Sequence[Node],
    commands: Sequence[Command],
    edges: Sequence[Sequence[int]],
    replay: Event,
) -> dict[Node, Any]:
    scheduler = replay._lane.scheduler
    lane = Lane(scheduler)
    events: list[Event] = []
    try:
        for node, command, parents in zip(nodes, commands, edges, strict=True):
            await scheduler.waits.pace()
            if scheduler.schedule and isinstance(command.work, Deferred):
                await command.work.await_builds()
            events.append(command.event(lane, node.label, loop.current_task()))
            if races:  # for what a host function among them enqueues
                races.check(events[-1], (), [replay])
            commit(events[-1], None, [events[parent] for parent in parents], ())
        await scheduler.waits.until_all_done(events)
        failed = lane.first_unseen()
    finally:
        await lane.stop()
    if failed:
        raise scheduler.reveal(failed)
    return {node: event._result for node, event in zip(nodes, events, strict=True)}


def _first_error(commands: Sequence[Command]) -> Error | None:
    return next((copy(command.error) for command in commands if command.error), None)


def _is_batch(command: Command) -> bool:
    return type(command.work) in (Batch, _PendingBatch)


def _key(access: Access) -> tuple[int, int, int]:
    return access.storage.number, access.start, access.stop


def _identity(node: Node) -> Hashable:
    """Equal for nodes that one command can serve: launches with the same arguments."""
    if node._command is not None or node._make is not launch:
        return node
    return tuple(map(_operand_identity, node._operands))


def _operand_identity(operand: Any) -> Hashable:
    if isinstance(operand, Buffer):
        return operand._read, operand._layout
    if isinstance(operand, tuple | list):
        return type(operand), *map(_operand_identity, operand)
    if isinstance(operand, int | float | str | Param | Local | np.number | None):
        return type(operand).__name__, repr(operand)  # -0.0 equals 0.0, and 1.0 equals 1
    return id(operand)
