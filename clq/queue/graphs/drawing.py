"""A recorded graph as a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

from clq.events import dot
from clq.events.command import Command
from clq.queue.graphs.node import Node
from clq.queue.ordering.order import ORDERS
from clq.queue.requests.base import Request
from clq.queue.runners.device import DeviceRunner


def to_dot(runner: DeviceRunner, order_name: str, nodes: Sequence[Node], params: Mapping[str, Any]) -> str:
    order, boxes = ORDERS[order_name](), []
    for node in nodes:
        command, names = node._recorded, []
        if isinstance(command, Request):
            # Without a value for each Param, only its name is known.
            names, request = command.params(), command.bound(params)
            command = Command(request.name) if request.params() else request.attempt(runner)
        details = [f"{command.name} (node {node._number})", *(f"Param {name}" for name in names)]
        status = command.error.code.name if command.error else "RECORDED"
        boxes.append(dot.Box(node._number, node.label, details, status, node._place(command, order)))
    return dot.digraph(boxes)
