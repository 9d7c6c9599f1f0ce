"""`check_races=True`: finds commands that touch the same bytes with nothing to order them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from clq.errors import RaceError
from clq.events.event import COMPLETE, Event
from clq.events.lane import Lane
from clq.memory.storage import Access
from clq.queue.ranges import Ranges


class Numbered(Protocol):
    _number: int

    def __hash__(self) -> int: ...

    def _describe(self) -> str: ...


N = TypeVar("N", bound=Numbered)


class Races(Generic[N]):
    """The verdict depends on edges and waits alone, never on what happens to have finished."""

    def __init__(self) -> None:
        # The commands that the host has not waited for, with the edges that they were enqueued with.
        self._parents: dict[N, Sequence[N]] = {}
        # What each of those touches, and whose places it took among the last to touch those bytes.
        self._touches: dict[N, tuple[Sequence[Access], Sequence[N]]] = {}
        self._ranges: Ranges[N] = Ranges(lambda node: node not in self._parents)

    def check(self, node: N, accesses: Iterable[Access], parents: Iterable[N]) -> RaceError | None:
        self._parents[node] = [parent for parent in parents if parent in self._parents]
        touched = list(accesses)
        rivals = {other: (access, writes) for access in touched for other, writes in self._rivals(access)}
        if unordered := self._not_before(node, set(rivals)):
            other = min(unordered, key=lambda each: each._number)
            return _race(node, other, *rivals[other])
        self._touches[node] = (touched, list(rivals))
        for access in touched:
            self._ranges.record(node, access)
        return None

    def _rivals(self, access: Access) -> Iterator[tuple[N, bool]]:
        """The last commands that conflict with it. One that never runs stands for those that it displaced."""
        pending = list(self._ranges.conflicts(access))
        visited = set(pending)
        while pending:
            other, writes = pending.pop()
            if other in self._parents and self._may_run(other):
                yield other, writes
            elif other in self._parents:
                displaced = [each for each in self._touches[other][1] if each in self._parents]
                found = {
                    (each, theirs.writes)
                    for each in displaced
                    for theirs in self._touches[each][0]
                    if theirs.conflicts_with(access)
                }
                pending += found - visited
                visited |= found

    def _may_run(self, node: N) -> bool:
        return True

    def _not_before(self, node: N, others: set[N]) -> set[N]:
        oldest = min((other._number for other in others), default=0)
        pending, visited = [node], set()
        while pending and others:
            for parent in self._parents.get(pending.pop(), ()):
                if parent._number >= oldest and parent not in visited:
                    visited.add(parent)
                    others.discard(parent)
                    pending.append(parent)
        return others


class RaceWitness(Races[Event]):
    def is_spent(self, event: Event) -> bool:
        return event not in self._parents and event._is_spent()

    def waited_for(self, event: Event) -> None:
        # One that failed early says nothing of those before it, which may still be running.
        if event._dependents is None:
            self._settle([event])

    def finished(self, lane: Lane, count: int) -> None:
        for event in [each for each in self._parents if each._lane is lane and each._number <= count]:
            self.waited_for(event)

    def _may_run(self, node: Event) -> bool:
        return node._status >= COMPLETE or bool(getattr(node, "_started", 0))

    def _settle(self, events: Iterable[Event]) -> None:
        pending = list(events)
        while pending:
            event = pending.pop()
            self._touches.pop(event, None)
            pending += self._parents.pop(event, ())


def _race(node: Numbered, other: Numbered, access: Access, other_writes: bool) -> RaceError:
    verbs = ("reads", "writes")
    return RaceError(
        f"{node._describe()} {verbs[access.writes]} bytes {access.start} to {access.stop} of buffer"
        f" #{access.storage.number}, which {other._describe()} {verbs[other_writes]}, and nothing orders"
        " the two; add a wait_for, or use a dataflow queue"
    )
