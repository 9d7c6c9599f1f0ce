"""The report that a running kernel fills in, and its wording. All back ends share it."""

import struct
from collections.abc import Iterator
from enum import Enum

from attrs import frozen

from clq.compiler.abi import split_pointer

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
class Finding:
    place: Place
    message: str


@frozen
class Sites:
    """Explains the numbers in one kernel's reports."""

    kernel: str
    sites: tuple[Site, ...]
    objects: dict[int, ObjectInfo]
    xz_swapped: bool = False  # a report gives a global id as (z, y, x)

    def fault(self, report: bytes) -> Finding | None:
        _, faulted, _, _ = REPORT_HEAD.unpack_from(report)
        return self._explain(report, FAULT_OFFSET) if faulted else None

    def stray_reads(self, report: bytes) -> Iterator[Finding]:
        _, _, reads, _ = REPORT_HEAD.unpack_from(report)
        for index in range(min(reads, MAX_READS)):
            yield self._explain(report, READS_OFFSET + index * RECORD.size)

    def _explain(self, report: bytes, at: int) -> Finding:
        number, target, offset, size, *global_id = RECORD.unpack_from(report, at)
        site = self.sites[number]
        who = f"work-item {tuple(global_id[::-1] if self.xz_swapped else global_id)}"
        if site.action is Action.BARRIER:
            what = f"only part of the work-group of {who} reached this barrier"
        elif site.action is Action.ALLOCATE:
            what = f"a work-item needs {site.size} bytes of private memory, and the limit is 16 MiB"
        else:
            what = f"{who} {_access(site, self.objects.get(target), offset, size)}"
        place = site.place
        return Finding(place, f"{self.kernel}: {place}: {what}")


def _pixel(image: ObjectInfo, offset: int) -> str:
    """For an image the offset holds a coordinate (32 bits), the size of its axis (28), and that axis."""
    coordinate, size = (offset + 2**31) % 2**32 - 2**31, (offset >> 32) % 2**28
    axis, extent = (("x", "width"), ("y", "height"), ("z", "depth"), ("layer", "array size"))[
        offset >> 60 & 3
    ]
    return f"{axis} = {coordinate} in {image.description}, whose {extent} is {size}"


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
