"""The report that a running kernel fills in, and its wording. All back ends share it."""

import struct
from collections.abc import Callable, Iterator
from enum import Enum

from attrs import frozen

from clq.compiler.abi import split_pointer
from clq.compiler.pointers import END_NUMBER, FIRST_PROGRAM_NUMBER, NAMES

# The layout of `struct clq_report` in devices/cpu/native/report.h. A launch starts with a zero head.
REPORT_HEAD = struct.Struct("<IIII")  # stop, faulted, reads, lock
RECORD = struct.Struct("<IIqQ3Q")  # site, object, byte offset, the object's size, global id
MAX_READS = 64
FAULT_OFFSET = REPORT_HEAD.size
READS_OFFSET = FAULT_OFFSET + RECORD.size
REPORT_BYTES = READS_OFFSET + MAX_READS * RECORD.size
MAX_PRIVATE_BYTES = 16 << 20


class Action(Enum):
    READ = "read"
    WRITE = "write"
    BARRIER = "barrier"
    ALLOCATE = "allocate"
    WAIT = "wait"


@frozen
class Place:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@frozen
class Site:
    """Something in the source that can go wrong."""

    action: Action
    place: Place
    size: int = 0  # bytes touched


@frozen
class ObjectInfo:
    description: str  # such as "argument 0 (__global float *x)"
    element_size: int
    constant: bool = False
    is_image: bool = False
    members: tuple[tuple["ObjectInfo", int] | None, ...] = ()  # of a constant pool, each with its size


@frozen
class Pointee:
    """The buffer of a pointer that came from memory. One that is gone has no offset."""

    info: ObjectInfo
    offset: int | None = None
    size: int = 0
    is_writable: bool = True


FindPointee = Callable[[int], Pointee | None]


@frozen
class Finding:
    place: Place
    message: str
    is_fatal: bool = False  # even for a read


@frozen
class Sites:
    """Explains the numbers in one kernel's reports."""

    kernel: str
    sites: tuple[Site, ...]
    objects: dict[int, ObjectInfo]
    xz_swapped: bool = False  # a report gives a global id as (z, y, x)

    def fault(self, report: bytes, find: FindPointee = lambda _: None) -> Finding | None:
        _, faulted, _, _ = REPORT_HEAD.unpack_from(report)
        return self._explain(report, FAULT_OFFSET, find) if faulted else None

    def stray_reads(self, report: bytes, find: FindPointee = lambda _: None) -> Iterator[Finding]:
        _, _, reads, _ = REPORT_HEAD.unpack_from(report)
        for index in range(min(reads, MAX_READS)):
            yield self._explain(report, READS_OFFSET + index * RECORD.size, find)

    def deadlock(self, groups: int | None) -> str:
        """For a simulated GPU, on which all work-items wait. `groups` run, if there are more to come."""
        places = " or ".join(str(site.place) for site in self.sites if site.action is Action.WAIT)
        what = "waits for what no other writes, or for one of its own wave, which runs in step with it"
        return f"{self.kernel}: {places}: a work-item {what if groups is None else _too_many_groups(groups)}"

    def _explain(self, report: bytes, at: int, find: FindPointee) -> Finding:
        number, target, offset, size, *global_id = RECORD.unpack_from(report, at)
        site = self.sites[number]
        who = f"work-item {tuple(global_id[::-1] if self.xz_swapped else global_id)}"
        is_gone = False
        if site.action is Action.BARRIER:
            what = f"only part of the work-group of {who} reached this barrier"
        elif site.action is Action.WAIT:
            what = f"the work-group of {who} {_too_many_groups(offset)}"
        elif site.action is Action.ALLOCATE:
            what = f"a work-item needs {site.size} bytes of private memory, and the limit is 16 MiB"
        elif target in self.objects:
            what = f"{who} {_access(site, self.objects[target], offset, size)}"
        else:
            pointee = find(pointer := offset % 2**64)
            is_gone = pointee.offset is None if pointee else NAMES.start <= pointer < NAMES.stop
            what = f"{who} {_followed(site, pointer, pointee)}"
        place = site.place
        return Finding(place, f"{self.kernel}: {place}: {what}", is_gone)


def _too_many_groups(groups: int) -> str:
    return (
        f"waits for a work-group that cannot start: {groups} are running, which is the most that can at once,"
        " and they all wait. A barrier between groups needs them all to run together, so launch fewer, or"
        " end the kernel at the barrier and go on in another"
    )


def _pixel(image: ObjectInfo, offset: int) -> str:
    """For an image the offset holds a coordinate (32 bits), the size of its axis (28), and that axis."""
    coordinate, size = (offset + 2**31) % 2**32 - 2**31, (offset >> 32) % 2**28
    axis, extent = (("x", "width"), ("y", "height"), ("z", "depth"), ("layer", "array size"))[
        offset >> 60 & 3
    ]
    return f"{axis} = {coordinate} in {image.description}, whose {extent} is {size}"


def _followed(site: Site, pointer: int, pointee: Pointee | None) -> str:
    """An access through a pointer that has none of the launch's own objects."""
    through = f"{'read' if site.action is Action.READ else 'wrote'} through a pointer to"
    if pointee and pointee.offset is None:
        return f"{through} a buffer that is gone: it was {pointee.info.description}, and has been released"
    if pointee and pointee.offset is not None:
        is_refused = site.action is Action.WRITE and not pointee.is_writable
        if is_refused or not 0 <= pointee.offset <= pointee.size - site.size:
            return _access(site, pointee.info, pointee.offset, pointee.size)
        return (
            f"{through} {pointee.info.description}, which belongs to another context or a concurrent launch"
        )
    if NAMES.start <= pointer < NAMES.stop:
        return f"{through} a buffer that is gone, or through an invalid pointer"
    if FIRST_PROGRAM_NUMBER <= split_pointer(pointer)[0] < END_NUMBER:
        return f"{through} a variable or constant of another program or device, or through an invalid pointer"
    return _access(site, None, 0, 0)


def _access(site: Site, target: ObjectInfo | None, offset: int, size: int) -> str:
    verb = "read" if site.action is Action.READ else "wrote"
    if target and target.members:  # the offset is packed like a pointer, with the members numbered from 1
        number, offset = split_pointer(offset)
        target, size = target.members[number - 1] or (None, 0)
    if target is None:
        return f"{verb} through a null or invalid pointer"
    if target.is_image:
        return f"{verb} out of bounds: {_pixel(target, offset)}"
    index, within = divmod(offset, target.element_size)
    where = f"index {index}"
    if within or site.size != target.element_size:
        where += f" ({_counted(site.size, 'byte')} at byte {offset})"
    if site.action is Action.WRITE and (target.constant or 0 <= offset <= size - site.size):
        return f"wrote {where} of {target.description}, which is constant (read-only) memory"
    elements = _counted(size // target.element_size, "element")
    extent = f"has {elements} ({_counted(size, 'byte')})" if size else "is null or empty"
    return f"{verb} out of bounds: {where} of {target.description}, which {extent}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
