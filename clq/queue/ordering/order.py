"""The implicit edges that each kind of queue gives a command. Recorded graphs use the same."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clq.events.command import Command, Fence
from clq.events.queue_state import Order
from clq.queue.ordering.ranges import Ranges


class InOrder(Order):
    """Each command follows the one before it."""

    is_chain = True

    def place(self, node: Any, command: Command, wait_for: Sequence[Any]) -> Iterable[Any]:
        last, self.last = self.last, node
        return () if last is None else (last,)

    def forget(self, node: Any) -> None:
        if node is self.last:
            self.last = None

    def clear(self) -> None:
        self.last = None


class OutOfOrder(Order):
    """Each command follows the last barrier. A fence with no `wait_for` follows all."""

    def __init__(self) -> None:
        self._barrier: dict[Any, None] = {}  # one at most
        self._unfenced: dict[Any, None] = {}  # that no later fence waits for

    def place(self, node: Any, command: Command, wait_for: Sequence[Any]) -> Iterable[Any]:
        earlier = self._barrier
        if command.fence and not wait_for:
            earlier, self._unfenced = {**self._barrier, **self._unfenced}, {}
        self._unfenced[node] = None
        if command.fence is Fence.BARRIER:
            self._barrier = {node: None}
        return list(earlier)

    def forget(self, node: Any) -> None:
        self._unfenced.pop(node, None)
        self._barrier.pop(node, None)

    def clear(self) -> None:
        self._barrier, self._unfenced = {}, {}


class Dataflow(OutOfOrder):
    """Each command also follows those that touch the same bytes, if either writes them.

    A kernel that follows pointers in memory may touch any, and so is a barrier too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._ranges: Ranges[Any] = Ranges()

    def place(self, node: Any, command: Command, wait_for: Sequence[Any]) -> Iterable[Any]:
        earlier, accesses = dict.fromkeys(super().place(node, command, wait_for)), list(command.accesses)
        if command.follows_pointers:
            earlier |= self._unfenced
            del earlier[node]
            self._barrier, self._unfenced = {node: None}, {node: None}
        for access in accesses:
            for other, _ in self._ranges.conflicts(access):
                earlier[other] = None
        for access in accesses:
            self._ranges.record(node, access)
        return earlier

    def forget(self, node: Any) -> None:
        super().forget(node)
        self._ranges.forget(node)

    def clear(self) -> None:
        super().clear()
        self._ranges = Ranges()


ORDERS: dict[str, Callable[[], Order]] = {
    "in_order": InOrder,
    "out_of_order": OutOfOrder,
    "dataflow": Dataflow,
}
