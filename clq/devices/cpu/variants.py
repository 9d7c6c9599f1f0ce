"""When a kernel is worth building again, and for which launches.

The ring shows the host samples of the launches that no variant serves. Once they add up, a variant
is built for the words of the launch block that stay the same.
"""

from collections import Counter

from clq.compiler import abi
from clq.compiler.abi import Facts
from clq.compiler.signature import Kind, Signature

MAX_BUILDS = 8
MAX_SHAPES = 3  # a kernel that alternates between this many launch blocks gets a variant for each
HOT_NS = 10_000_000  # over two launches or more
VERY_HOT_NS = 50_000_000


class Tuner:
    """One kernel's policy of specialization. It plans at most MAX_BUILDS variants, none of them twice."""

    def __init__(self, signature: Signature) -> None:
        self._offsets = _fact_offsets(signature)
        self._planned: list[Facts] = []
        self._invariant: Facts | None = None  # what has held for every sample so far
        self._shapes: Counter[Facts] = Counter()  # of the samples since the last plan
        self._ns = 0
        self._back_off_ns = HOT_NS

    def facts_of(self, block: bytes, disjoint: bool) -> Facts:
        words = memoryview(block).cast("Q")
        return Facts(tuple((offset, words[offset // 8]) for offset in self._offsets), disjoint)

    def observe(self, facts: Facts, ns: int) -> Facts | None:
        """Takes a sample that stands for `ns` of running. Returns what to build now, if anything."""
        self._invariant = _common(self._invariant or facts, facts)
        if any(_common(planned, facts) == planned for planned in self._planned):
            return None
        self._ns += ns
        if len(self._shapes) <= MAX_SHAPES or facts in self._shapes:
            self._shapes[facts] += 1
        if self._ns < (HOT_NS if self._shapes.total() > 1 else VERY_HOT_NS):
            return None
        choice = self._choose(self._invariant)
        if choice is not None:
            self.plan(choice)
        return choice

    def plan(self, facts: Facts) -> None:
        self._planned.append(facts)
        self._shapes.clear()
        self._ns = 0

    def withdraw(self, facts: Facts) -> None:
        """A planned build may succeed another time. Each try waits four times as long as the last."""
        self._planned = [planned for planned in self._planned if planned != facts]
        self._back_off_ns *= 4
        self._ns = -self._back_off_ns

    def _choose(self, invariant: Facts) -> Facts | None:
        if len(self._planned) >= MAX_BUILDS - 1:
            return Facts()
        if len(self._shapes) > MAX_SHAPES or len(self._planned) > MAX_SHAPES:
            return invariant
        ((commonest, times),) = self._shapes.most_common(1)
        if times > 1 or not (self._planned or len(self._shapes) > 1):
            return commonest
        # So far every sample differs. A few more will tell an alternation from a counter.
        return None


def _common(a: Facts, b: Facts) -> Facts:
    others = set(b.words)
    return Facts(tuple(word for word in a.words if word in others), a.disjoint and b.disjoint)


def _fact_offsets(signature: Signature) -> list[int]:
    """Of the words of a launch block that are not addresses."""
    offsets = list(range(0, abi.PRINTF_BUFFER, 8))
    for parameter, start in zip(signature.parameters, abi.slot_offsets(signature), strict=False):
        address_bytes = 8 if parameter.kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.IMAGE) else 0
        offsets += range(start + address_bytes, start + abi.slot_size(parameter), 8)
    return offsets
