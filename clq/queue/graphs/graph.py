"""Recorded graphs: commands that are validated once, and replayed as one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.queue.commands.refused import Refused
from clq.queue.enqueue import Commands, Replayable
from clq.queue.graphs import drawing
from clq.queue.graphs.node import Node
from clq.queue.graphs.recording import Recording, ReplayRequest
from clq.queue.requests.base import Request
from clq.queue.requests.launch import LaunchRequest
from clq.queue.runners.device import DeviceRunner


class Graph(Commands[Node], Replayable):
    """Has a queue's enqueue methods, and only records. `Queue.enqueue_graph` replays it."""

    def __init__(self, runner: DeviceRunner, order: str) -> None:
        self._runner, self._order_name = runner, order
        self._scheduler = runner.context.scheduler
        self._nodes: list[Node] = []
        self._recording: Recording | None = None
        self._unbuilt: list[LaunchRequest] = []  # whose front end failed, perhaps for a passing shortage

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In the order of recording."""
        return tuple(self._nodes)

    def to_dot(self, params: Mapping[str, Any] | None = None) -> str:
        """The graph in Graphviz's language. In dataflow, a node with a Param needs `params` for its edges."""
        self._scheduler.check_open()
        return drawing.to_dot(self._runner, self._order_name, self._nodes, params or {})

    def __repr__(self) -> str:
        return f"<clq.Graph {self._order_name} on {self._runner.device.spec!r}: {len(self._nodes)} nodes>"

    async def _replay(self, params: dict[str, Any], repeat: Any, until: Any) -> Request:
        for request in self._unbuilt:
            await request.find_launcher(self._runner)
        self._unbuilt = [each for each in self._unbuilt if isinstance(each.launcher, Error)]
        if self._recording is None:
            self._recording = Recording(self._runner, self._order_name, self.nodes)
        return ReplayRequest(self._recording, params, repeat, until, self._unbuilt)

    def _dependencies(self, wait_for: Iterable[Node]) -> Sequence[Node]:
        self._scheduler.check_open()
        nodes = list(wait_for)
        for node in nodes:
            if not isinstance(node, Node):
                raise TypeError(
                    f"a graph's wait_for takes its own nodes, not {node!r}; give events to enqueue_graph"
                )
        return nodes

    async def _enqueue(self, request: Request, wait_for: Iterable[Node], label: str | None) -> Node:
        wait_for = self._dependencies(wait_for)
        recorded: Command | Request
        if strangers := [node for node in wait_for if self._nodes[node._number : node._number + 1] != [node]]:
            problem = f"wait_for holds {strangers[0]._describe()}, a node of another graph"
            error = Error(ErrorCode.INVALID_EVENT_WAIT_LIST, problem)
            recorded, wait_for = Refused("command", error, self._runner.context.heap), ()
        else:
            recorded = request.captured() if request.varies() else request.attempt(self._runner)
        await self._scheduler.waits.pace()
        node = Node(len(self._nodes), label, wait_for, recorded)
        if isinstance(recorded, LaunchRequest) and isinstance(recorded.launcher, Error):
            self._unbuilt.append(recorded)
        elif isinstance(recorded, ReplayRequest):
            self._unbuilt += recorded.unbuilt
        self._recording = None
        self._nodes.append(node)
        return node
