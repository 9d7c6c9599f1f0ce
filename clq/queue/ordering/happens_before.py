"""Reachability in a graph that only grows, by a decomposition into chains.

A node continues the chain of a parent that is still its chain's last. Within a chain, order is a comparison
of times, so a search steps from chain to chain, however long each is.
"""

from bisect import bisect_right
from collections.abc import Iterable
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple


class _Chain:
    """Nodes that follow one another, and the other chains that they follow."""

    __slots__ = ("born", "joins", "last", "shortcuts")

    def __init__(self, time: int) -> None:
        self.born = self.last = time
        # For each other chain, pairs of a time here and the latest there that it follows. Both ascend, and
        # the chain that was joined last comes last.
        self.joins: dict[_Chain, list[tuple[int, int]]] = {}
        self.shortcuts: dict[_Chain, tuple[int, int]] = {}  # such pairs, as searches have found them

    def reach(self, time: int, other: "_Chain") -> int:
        """The latest time of `other` that this one is known to follow at `time`, or 0."""
        if other is self:
            return time
        pairs = self.joins.get(other, ())
        index = bisect_right(pairs, (time, inf))
        since, found = self.shortcuts.get(other, (0, 0))
        return max(pairs[index - 1][1] if index else 0, found if since <= time else 0)


class Stamp(NamedTuple):
    """A node. It refers to nothing of what it stands for."""

    chain: _Chain
    time: int


class HappensBefore:
    """Makes the nodes. Their times are the order of their making."""

    def __init__(self) -> None:
        self._time = 0

    def add(self, parents: Iterable[Stamp | None]) -> Stamp:
        self._time += 1
        known = [parent for parent in parents if parent]
        ends = (parent.chain for parent in known if parent.chain.last == parent.time)
        chain = min(ends, key=lambda each: each.born, default=None) or _Chain(self._time)
        chain.last = self._time
        for other, time in known:
            if chain.reach(self._time, other) < time:
                chain.joins[other] = pairs = chain.joins.pop(other, [])
                pairs.append((self._time, time))
        return Stamp(chain, self._time)


def precedes(earlier: Stamp, later: Stamp | None) -> bool:
    """Whether `later` is `earlier`, or follows it."""
    if later is None or later.time < earlier.time:
        return False
    if later.chain.reach(later.time, earlier.chain) >= earlier.time:
        return True
    # The chains that have joined few others go first, and often spare the search those that joined many.
    pending, visited = [(0, later.time, later.chain)], {later.chain: later.time}
    while pending:
        _, time, chain = heappop(pending)
        for other, pairs in reversed(chain.joins.items()):
            if pairs[-1][0] < earlier.time:
                break
            reached = chain.reach(time, other)
            if reached < earlier.time or reached <= visited.get(other, 0):
                continue
            if (found := other.reach(reached, earlier.chain)) >= earlier.time:
                chain.shortcuts[earlier.chain] = time, found
                later.chain.shortcuts[earlier.chain] = later.time, found
                return True
            visited[other] = reached
            heappush(pending, (len(other.joins), reached, other))
    return False
