"""The implicit edges that each kind of queue gives a command. Recorded graphs use the same."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

from clq.memory.storage import Access
from clq.queue.command import Fence
from clq.queue.ranges import Crowd, Ranges

N = TypeVar("N", bound=Hashable)


class Order(ABC, Generic[N]):
    def __init__(self, is_spent: Callable[[N], bool]) -> None:
        """`is_spent` tells whether an edge from an earlier command would no longer do anything."""
        self._is_spent = is_spent

    @abstractmethod
    def place(self, node: N, accesses: Iterable[Access]) -> Iterable[N]:
        """Takes the next command, and returns the earlier ones that it must wait for."""

    @abstractmethod
    def place_fence(self, node: N, fence: Fence, waits_for_all: bool) -> Iterable[N]:
        """As `place`, for a marker or a barrier."""

    @abstractmethod
    def forget(self, node: N, accesses: Iterable[Access]) -> None:
        """Lets go of a command that is spent."""


class InOrder(Order[N]):
    _last: tuple[N] | tuple[()] = ()

    def place(self, node: N, accesses: Iterable[Access]) -> Iterable[N]:
        last, self._last = self._last, (node,)
        return last

    def place_fence(self, node: N, fence: Fence, waits_for_all: bool) -> Iterable[N]:
        return self.place(node, ())

    def forget(self, node: N, accesses: Iterable[Access]) -> None:
        if node in self._last:
            self._last = ()


class OutOfOrder(Order[N]):
    def __init__(self, is_spent: Callable[[N], bool]) -> None:
        super().__init__(is_spent)
        self._barrier: tuple[N] | tuple[()] = ()
        self._cover: tuple[N] | tuple[()] = ()  # the last fence that waited for all
        self._uncovered: Crowd[N] = Crowd()

    def place(self, node: N, accesses: Iterable[Access]) -> Iterable[N]:
        self._uncovered.add(node, self._is_spent)
        return self._barrier

    def place_fence(self, node: N, fence: Fence, waits_for_all: bool) -> Iterable[N]:
        if waits_for_all:
            earlier: Iterable[N] = dict.fromkeys([*self._cover, *self._barrier, *self._uncovered])
            self._cover, self._uncovered = (node,), Crowd()
        else:
            earlier = self.place(node, ())
        if fence is Fence.BARRIER:
            self._barrier = (node,)
        return earlier

    def forget(self, node: N, accesses: Iterable[Access]) -> None:
        self._uncovered.pop(node, None)


class Dataflow(OutOfOrder[N]):
    def __init__(self, is_spent: Callable[[N], bool]) -> None:
        super().__init__(is_spent)
        self._ranges = Ranges(is_spent)

    def place(self, node: N, accesses: Iterable[Access]) -> Iterable[N]:
        earlier = dict.fromkeys(super().place(node, accesses))
        for access in accesses:
            for other, _ in self._ranges.conflicts(access):
                earlier[other] = None
        for access in accesses:
            self._ranges.record(node, access)
        return earlier

    def forget(self, node: N, accesses: Iterable[Access]) -> None:
        super().forget(node, accesses)
        for access in accesses:
            self._ranges.forget(node, access)


ORDERS: dict[str, Callable[[Callable[[Any], bool]], Order[Any]]] = {
    "in_order": InOrder,
    "out_of_order": OutOfOrder,
    "dataflow": Dataflow,
}
