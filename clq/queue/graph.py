"""Recorded graphs: commands that are validated once, and replayed as one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clq.errors import Error, ErrorCode
from clq.queue import drawing
from clq.queue.command import Command
from clq.queue.engine import Engine
from clq.queue.enqueue import Commands
from clq.queue.makers import Maker, attempt, captured, varies
from clq.queue.replay import Node, Recording


class Graph(Commands[Node]):
    """Has a queue's enqueue methods, and only records. `Queue.enqueue_graph` replays it."""

    def __init__(self, engine: Engine, order: str) -> None:
        self._engine, self._order_name = engine, order
        self._nodes: list[Node] = []
        self._latest: Recording | None = None

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In the order of recording."""
        return tuple(self._nodes)

    def to_dot(self, params: Mapping[str, Any] | None = None) -> str:
        """The graph in Graphviz's language. In dataflow, a node with a Param needs `params` for its edges."""
        self._engine.site.scheduler.check_open()
        return drawing.to_dot(self._engine, self._order_name, self._nodes, params or {})

    def __repr__(self) -> str:
        return f"<clq.Graph {self._order_name} on {self._engine.device.spec!r}: {len(self._nodes)} nodes>"

    def _recording(self) -> Recording:
        if self._latest is None:
            self._latest = Recording(self._engine, self._order_name, self.nodes)
        return self._latest

    def _dependencies(self, wait_for: Iterable[Node]) -> Sequence[Node]:
        self._engine.site.scheduler.check_open()
        nodes = list(wait_for)
        for node in nodes:
            if not isinstance(node, Node):
                raise TypeError(
                    f"a graph's wait_for takes its own nodes, not {node!r}; give events to enqueue_graph"
                )
        return nodes

    async def _enqueue(
        self, make: Maker, operands: Sequence[Any], wait_for: Iterable[Node], label: str | None
    ) -> Node:
        wait_for = self._dependencies(wait_for)
        strangers = [node for node in wait_for if self._nodes[node._number : node._number + 1] != [node]]
        command: Command | None = None
        if strangers:
            problem = f"wait_for holds {strangers[0]._describe()}, a node of another graph"
            command, wait_for = (
                Command("command", error=Error(ErrorCode.INVALID_EVENT_WAIT_LIST, problem)),
                (),
            )
        elif varies(make, operands) or isinstance(getattr(make, "__self__", None), Recording):
            operands = captured(make, operands)
        else:
            command = attempt(make, self._engine, operands)
        await self._engine.site.scheduler.waits.pace()
        node = Node(len(self._nodes), label, wait_for, command, make, () if command else operands)
        self._nodes.append(node)
        self._latest = None
        return node
