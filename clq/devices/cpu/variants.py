"""When a kernel is worth building again, and for which launches.

The ring shows the host samples of the launches whose variant does not know all of their launch block.

- Time on the quick build calls for a way off it: a *specialized* variant if the kernel has had only one
  shape, else a *general* one for the words that have never changed. If one of those changes too, the next
  general variant knows no size or scalar at all.
- Time on a general variant calls for a specialized one, if one shape takes much of that time or if more
  words have stayed the same of late. Each such build doubles the time that the next must wait for.

A general variant has a precondition in the place of most checks, until a launch fails to pass one.
"""

from collections import Counter
from collections.abc import Collection

from attrs import evolve

from clq.compiler import abi
from clq.compiler.abi import Facts
from clq.compiler.signature import Kind, Signature

HOT_NS = 10_000_000  # on the quick build, over two launches or more
VERY_HOT_NS = 50_000_000
STEADY_NS = 100_000_000  # on general variants
# A build of longer code takes a core from its launches for about a second, and sizes tell it little.
_SHORT_CODE_BYTES, _NS_PER_FURTHER_BYTE = 32 << 10, 150_000
_MAX_SIZELESS = 2  # general variants that know only stable words; the next knows nothing
_MAX_DOUBLINGS, _MIN_SAMPLES = 5, 4


def covers(wide: Facts, narrow: Facts) -> bool:
    """Whether a variant for `wide` serves every launch that one for `narrow` does."""
    asks_no_more = wide.disjoint <= narrow.disjoint and wide.admitted <= narrow.admitted
    return asks_no_more and set(narrow.words).issuperset(wide.words)


class _Window:
    """The samples since the last decision."""

    def __init__(self, debt_ns: int = 0) -> None:
        self.ns = -debt_ns
        self.shapes: Counter[Facts] = Counter()

    def add(self, facts: Facts, ns: int) -> None:
        self.ns += ns
        if self.ns > 0:
            self.shapes[facts] += 1


class Tuner:
    """One kernel's policy of specialization. It plans no variant that it has, or that is being built."""

    def __init__(self, signature: Signature, more: range = range(0)) -> None:
        """`more` are the offsets of the sanitizer's facts."""
        self._offsets, self._stable = (
            [*fact_offsets(signature), *more],
            _stable_offsets(signature).union(more),
        )
        self._planned: dict[Facts, bool] = {}  # with whether it is built
        self._invariant: Facts | None = None  # what has held for every sample so far
        self._quick, self._general = _Window(), _Window()
        self._back_off_ns, self._doublings = HOT_NS, 0
        self._surcharge_ns = 0

    def facts_of(self, block: bytes, disjoint: bool) -> Facts:
        words = memoryview(block).cast("Q")
        return Facts(tuple((offset, words[offset // 8]) for offset in self._offsets), disjoint)

    def is_exact(self, facts: Facts) -> bool:
        return len(facts.words) == len(self._offsets)

    def for_any_size(self, facts: Facts) -> Facts:
        return evolve(facts, words=tuple(filter(self._outlasts_sizes, facts.words)))

    def serving(self, facts: Facts) -> list[Facts]:
        """The variants, built or only planned, that serve such launches."""
        return [each for each in self._planned if covers(each, facts)]

    def has_fallback(self, facts: Facts) -> bool:
        """Whether its launches would keep off the quick build without their variant."""
        return any(self._planned[each] and each != facts for each in self.serving(facts))

    def observe(self, facts: Facts, ns: int) -> Facts | None:
        """Takes a sample that stands for `ns` of running. Returns what to build now, if anything."""
        self._invariant = _common([self._invariant or facts, facts])
        serving = self.serving(facts)
        if any(self.is_exact(each) or not self._planned[each] for each in serving):
            return None
        choice = self._refine(facts, ns) if serving else self._leave_quick(facts, ns, self._invariant)
        if choice is not None:
            choice = evolve(
                choice, example=facts.words if choice.admitted and not self.is_exact(choice) else ()
            )
            self.plan(choice)
        return choice

    def plan(self, facts: Facts, *, is_built: bool = False) -> None:
        self._planned[facts] = is_built
        self._invariant = _common([self._invariant or facts, facts])

    def note_length(self, code_bytes: int) -> None:
        """Of the latest build. The next will be about as long."""
        self._surcharge_ns = max(code_bytes - _SHORT_CODE_BYTES, 0) * _NS_PER_FURTHER_BYTE

    def forget(self, facts: Facts) -> None:
        self._planned.pop(facts, None)

    def withdraw(self, facts: Facts) -> None:
        """A planned build may succeed another time. Each try waits four times as long as the last."""
        self.forget(facts)
        self._back_off_ns *= 4
        self._quick, self._general = _Window(self._back_off_ns), _Window(self._back_off_ns)

    def _leave_quick(self, facts: Facts, ns: int, invariant: Facts) -> Facts | None:
        window = self._quick
        window.add(facts, ns)
        if window.ns < (HOT_NS if window.shapes.total() > 1 else VERY_HOT_NS):
            return None
        self._quick = _Window()
        ((commonest, times),) = window.shapes.most_common(1)
        if not self._planned and 4 * times >= 3 * window.shapes.total():
            return commonest
        if all(map(self.is_exact, self._planned)) or any(
            each.words == invariant.words for each in self._planned
        ):
            return invariant
        if sum(all(map(self._outlasts_sizes, each.words)) for each in self._planned) >= _MAX_SIZELESS:
            return Facts()
        return self.for_any_size(invariant)

    def _outlasts_sizes(self, word: tuple[int, int]) -> bool:
        offset, value = word
        return offset in self._stable or (offset < abi.LOCAL_SIZE and value == 1)  # an unused axis

    def _refine(self, facts: Facts, ns: int) -> Facts | None:
        if not all(self._planned.values()):
            return None  # One at a time, and none after a build has failed.
        window = self._general
        window.add(facts, ns)
        wait_ns = (STEADY_NS << self._doublings) + self._surcharge_ns
        if window.ns < wait_ns or window.shapes.total() < _MIN_SAMPLES:
            return None
        self._general = _Window()
        ((choice, times),) = window.shapes.most_common(1)
        if times == 1 or 4 * times < window.shapes.total():
            choice = _common(window.shapes)
        if any(each.words == choice.words for each in self.serving(choice)):
            return None
        if not self.has_fallback(choice):  # The samples are from variants that have little in common.
            return None
        self._doublings = min(self._doublings + 1, _MAX_DOUBLINGS)
        return choice


def _common(shapes: Collection[Facts]) -> Facts:
    first, *others = shapes
    shared = set(first.words).intersection(*(each.words for each in others))
    disjoint, admitted = all(each.disjoint for each in shapes), all(each.admitted for each in shapes)
    return Facts(tuple(sorted(shared)), disjoint, admitted)


def fact_offsets(signature: Signature) -> list[int]:
    """Of the words of a launch block that do not tell where a buffer is."""
    offsets = list(range(0, abi.PRINTF_BUFFER, 8))
    for parameter, start in zip(signature.parameters, abi.slot_offsets(signature), strict=False):
        is_pointer = parameter.kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.IMAGE)
        skipped = (0, abi.BYTES_BEFORE) if is_pointer else ()
        offsets += (start + at for at in range(0, abi.slot_size(parameter), 8) if at not in skipped)
    return offsets


def _stable_offsets(signature: Signature) -> set[int]:
    """Of the words that seldom follow the size of the data: groups, local memory, samplers and formats."""
    offsets = set(range(abi.LOCAL_SIZE, abi.PRINTF_BUFFER, 8))
    for parameter, start in zip(signature.parameters, abi.slot_offsets(signature), strict=False):
        if parameter.kind in (Kind.LOCAL, Kind.SAMPLER):
            offsets.update(range(start, start + abi.slot_size(parameter), 8))
        elif parameter.kind is Kind.IMAGE:  # its depth and channels, and their type and order
            offsets.update((start + abi.POINTER.size + 8, start + abi.POINTER.size + 16))
    return offsets
