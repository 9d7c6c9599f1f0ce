"""What the sanitizer finds in a launch, and its wording."""

import struct
from collections.abc import Hashable, Sequence
from enum import Enum
from math import prod

from attrs import frozen

from clq.compiler import abi
from clq.compiler.faults import ObjectInfo, Place
from clq.compiler.guards import Guard
from clq.errors import KernelWarning, OutOfBoundsWarning, RaceWarning, UninitializedWarning

# `struct finding` in devices/cpu/native/sanitizer.h: rank, key, two work-items, detail and region.
FINDING = struct.Struct("<QQ2QqQ")
MAX_ACCESSES = (1 << 14) - 1
MAX_ORIGINS = 253  # The next number stands for all further ones.


class Touch(Enum):
    """How an access takes part in races, in the order of `enum kind`."""

    READ = "read"
    WRITE = "wrote"
    ATOMIC_READ = "atomically read"
    ATOMIC_WRITE = "atomically updated"


class Hazard(Enum):
    BRANCH = "branch"
    ADDRESS = "address"
    STORE = "store"
    PRINT = "print"
    ROW = "row"
    MEMBER = "member"
    MISALIGNED = "misaligned"
    DIVISION = "division"


_OF_UNSET = {
    Hazard.BRANCH: "branched on an uninitialized value",
    Hazard.ADDRESS: "took an address from an uninitialized value",
    Hazard.STORE: "stored an uninitialized value to global memory",
    Hazard.PRINT: "printed an uninitialized value",
}


@frozen
class AccessSite:
    touch: Touch
    place: Place
    object: ObjectInfo
    # In global memory, the word of the launch block that has an address, and how far past that it starts.
    # Of memory that stored pointers reach, the word is -1.
    start: tuple[int, int] | None = None


@frozen
class CheckSite:
    hazard: Hazard
    place: Place
    size: int = 0  # a row's or member's elements, or the alignment that an access needs
    object: str = ""  # its description


@frozen
class Origin:
    """Where an unset value comes from."""

    object: str  # its description
    place: Place | None = None  # of a private variable's declaration, or of the read of other memory
    is_read: bool = False

    def __str__(self) -> str:
        verb = "read before any write at" if self.is_read else "declared at"
        return f"{self.object}, {verb} {self.place}" if self.place else self.object


@frozen
class Report:
    category: type[KernelWarning]
    place: Place
    message: str
    key: Hashable  # the same for all that count as one warning
    objects: tuple[str, ...] = ()  # of a race, or the origin of an unset value
    other: Place | None = None  # of a race

    @property
    def order(self) -> tuple[object, ...]:
        return _in_source(self.place), _in_source(self.other or self.place)


@frozen
class Mistake:
    """One that the compiler sees without the sanitizer. It is made by a launch that is long on these axes."""

    place: Place
    axes: tuple[int, ...]
    what: str
    guards: tuple[Guard, ...] = ()  # Two work-items must pass them all.

    def report(self, kernel: str, block: bytes) -> Report | None:
        words = memoryview(block).cast("Q")
        sizes = tuple(words[abi.GLOBAL_SIZE // 8 :][: words[abi.WORK_DIM // 8]])
        long_axes = [axis for axis, size in enumerate(sizes) if size > 1 and axis in self.axes]
        firsts = [(0, 0, 0), *(tuple(int(each == axis) for each in range(3)) for axis in long_axes)]
        if sum(all(guard.admits(block, index) for guard in self.guards) for index in firsts) < 2:
            return None
        return Report(
            KernelWarning, self.place, f"{kernel}: {self.place}: the range is {sizes}, {self.what}", self
        )


@frozen
class Legend:
    """Explains the numbers in findings, which count from 1.

    Later builds of a kernel add to the quick one's, since one launch may run on two of them.
    """

    accesses: tuple[AccessSite, ...] = ()
    checks: tuple[CheckSite, ...] = ()
    origins: tuple[Origin, ...] = ()


class Launch:
    """Words the findings of one launch."""

    def __init__(self, kernel: str, legend: Legend, block: bytes, sub_group_size: int) -> None:
        self._kernel, self._legend, self._sub_group_size = kernel, legend, sub_group_size
        self._words = memoryview(block).cast("Q")
        self._whole, self._group, self._origin = (
            self._words[start // 8 :][:3].tolist()
            for start in (abi.GLOBAL_SIZE, abi.LOCAL_SIZE, abi.GLOBAL_OFFSET)
        )

    def explain(self, finding: Sequence[int]) -> Report:
        _, key, first, second, detail, region = finding
        if not key >> 32:
            return self._check(self._legend.checks[key - 1], first, detail)
        sites = [self._legend.accesses[number - 1] for number in divmod(key, 1 << 32)]
        sides = sorted(zip(sites, (first, second), strict=True), key=lambda side: _in_source(side[0].place))
        return self._race(sides, detail, region)

    def _check(self, site: CheckSite, index: int, detail: int) -> Report:
        start = f"{self._kernel}: {site.place}: {self._work_item(_position(index, self._whole))}"
        if site.hazard in _OF_UNSET:
            origin = self._origin_of(detail)
            message = f"{start} {_OF_UNSET[site.hazard]}, which comes from {origin}"
            return Report(UninitializedWarning, site.place, message, (site.place, "unset"), (origin.object,))
        if site.hazard in (Hazard.ROW, Hazard.MEMBER):
            part = "a row of an array" if site.hazard is Hazard.ROW else "a member of a struct"
            message = f"{start} went out of bounds: index {detail} of {part}, which has {site.size} elements"
            return Report(OutOfBoundsWarning, site.place, message, site.place)
        what = "made an integer division by zero"
        if site.hazard is Hazard.MISALIGNED:
            where = f"at byte {detail} of {site.object}" if site.object else "through a stored pointer"
            what = f"made a misaligned access {where}: its type needs an address that {site.size} divides"
        return Report(KernelWarning, site.place, f"{start} {what}", (site.place, site.hazard))

    def _origin_of(self, tags: int) -> Origin:
        number, origins = max(tags.to_bytes(8, signed=True)), self._legend.origins
        return origins[number - 1] if number <= len(origins) else Origin("a variable or buffer")

    def _race(self, sides: list[tuple[AccessSite, int]], place: int, region: int) -> Report:
        (first, _), (second, _) = sides
        items = [divmod(item, 1 << (prod(self._group) - 1).bit_length()) for _, item in sides]
        who, whom = (self._work_item(self._of_item(*item)) for item in items)
        what, same = (self._element(site, place, region) for site in (first, second))
        same = "it" if same == what else f"the same bytes, as {same},"
        message = (
            f"{self._kernel}: {first.place}: data race: {who} {first.touch.value} {what}, and {whom}"
            f" {second.touch.value} {same} at {second.place}; {self._why_unordered(first, *items)}"
        )
        key, objects = (
            frozenset((first.place, second.place)),
            (first.object.description, second.object.description),
        )
        return Report(RaceWarning, first.place, message, key, objects, second.place)

    def _why_unordered(self, site: AccessSite, one: tuple[int, int], other: tuple[int, int]) -> str:
        """Each work-item is its group's number and its own."""
        if one[0] != other[0]:
            return "they are in different work-groups, which no barrier orders"
        why = f"no barrier with CLK_{'GLOBAL' if site.start else 'LOCAL'}_MEM_FENCE lies between the two"
        if one[1] // self._sub_group_size != other[1] // self._sub_group_size:
            return why
        return f"{why}. They share a sub-group, but code that counts on a warp works only in step"

    def _element(self, site: AccessSite, place: int, region: int) -> str:
        if site.start:
            word, skip = site.start
            place -= region if word < 0 else self._words[word // 8] + skip
        index, within = divmod(place, site.object.element_size)
        if site.object.is_image or (site.start and site.start[0] < 0):
            return f"byte {place} of {site.object.description}"
        return f"index {index}{f' (byte {place})' if within else ''} of {site.object.description}"

    def _of_item(self, group: int, local: int) -> list[int]:
        counts = [-(-whole // size) for whole, size in zip(self._whole, self._group, strict=True)]
        starts = [at * size for at, size in zip(_position(group, counts), self._group, strict=True)]
        sizes = [
            min(size, whole - at) for size, whole, at in zip(self._group, self._whole, starts, strict=True)
        ]
        return [start + at for start, at in zip(starts, _position(local, sizes), strict=True)]

    def _work_item(self, index: list[int]) -> str:
        return f"work-item {tuple(start + at for start, at in zip(self._origin, index, strict=True))}"


def _position(number: int, sizes: list[int]) -> list[int]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])]


def _in_source(place: Place) -> tuple[str, int, int]:
    return place.file, place.line, place.column
