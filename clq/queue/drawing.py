"""A recorded graph as a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

from clq.events import dot
from clq.queue.command import Command
from clq.queue.engine import Engine
from clq.queue.makers import Param, attempt, name_of
from clq.queue.order import ORDERS, Order
from clq.queue.replay import Node, parents_of


def to_dot(engine: Engine, order_name: str, nodes: Sequence[Node], params: Mapping[str, Any]) -> str:
    order: Order[Node] = ORDERS[order_name](lambda _: False)
    boxes = []
    for node in nodes:
        names = dict.fromkeys(each.name for each in node._operands if isinstance(each, Param))
        command = node._command or _command(engine, node, params)
        details = [f"{command.name} (node {node._number})", *(f"Param {name}" for name in names)]
        status = command.error.code.name if command.error else "RECORDED"
        after = [parent._number for parent in parents_of(node, command, order)]
        boxes.append(dot.Box(node._number, node.label, details, status, after))
    return dot.digraph(boxes)


def _command(engine: Engine, node: Node, params: Mapping[str, Any]) -> Command:
    """What a replay would make of it. Without a value for each Param, only its name is known."""
    operands = [params.get(each.name, each) if isinstance(each, Param) else each for each in node._operands]
    if any(isinstance(each, Param) for each in operands):
        return Command(name_of(node._make, operands))
    return attempt(node._make, engine, operands)
