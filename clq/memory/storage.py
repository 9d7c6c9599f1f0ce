"""The bytes that a buffer and its views share, and which of their copies are up to date."""

from collections import deque
from itertools import count
from typing import NamedTuple, TypeAlias
from weakref import ref

from clq.devices.backend import Backend
from clq.devices.work import Allocation, HostMemory
from clq.events.event import Event
from clq.memory.aliases import Extent

# A device with memory of its own, or None for the host's, which all other devices share.
Space: TypeAlias = Backend | None

_numbers = count(1)


class Storage:
    """The memory behind a buffer and its views: the host's copy, and one for each device that needs it."""

    __slots__ = ("__weakref__", "borrowed", "extent", "host", "is_pinned", "number", "read_only", "residency")

    def __init__(self, host: HostMemory, *, borrowed: bool = False, defined: bool = True) -> None:
        self.host = host
        self.extent = Extent(host.address, host.address + host.nbytes)
        self.borrowed = borrowed  # from an array of the user's
        self.is_pinned = False  # the array of a read or a write, which every device uses in place
        self.read_only = not host.data.flags.writeable
        self.number = next(_numbers)
        # Made when it first matters: most contexts have no device with memory of its own.
        self.residency: Residency | None = None if defined else Residency(current=None)

    def aliases(self) -> list["Storage"]:
        """The context's other storages over any of its host bytes."""
        extent = self.extent
        others = extent.index.storages_in(extent.start, extent.stop) if extent.is_shared else ()
        return [each for each in others if each is not self]

    def reside(self) -> "Residency":
        if self.residency is None:
            self.residency = Residency(current={None})
        return self.residency

    def memory(self, space: Space) -> Allocation:
        """Its copy in `space`, which may be stale. Raises Error (-4)."""
        if space is None:
            return self.host
        copies = self.reside().copies
        if space not in copies:
            copies[space] = space.allocate(max(self.host.nbytes, 1))
        return copies[space]


class Residency:
    """Where a storage's copies are, and which of them hold its latest values."""

    __slots__ = ("arriving", "copies", "current", "writers")

    def __init__(self, current: set[Space] | None) -> None:
        self.current = current  # where it is up to date; None, which is anywhere, until it is first written
        self.copies: dict[Backend, Allocation] = {}
        self.writers: deque[ref[Event]] = deque()  # that have been handed to the one current space
        self.arriving: dict[Space, Event] = {}  # the transfers under way, by destination

    def is_current(self, space: Space) -> bool:
        return self.current is None or space in self.current

    def next_move(self, space: Space) -> tuple[Space, Space]:
        """The source and destination of the transfer that brings it nearer to a space where it is stale."""
        assert self.current is not None
        # Devices know only their own memory and the host's.
        return (None, space) if None in self.current else (next(iter(self.current)), None)


class Access(NamedTuple):
    """Bytes that a command may touch."""

    storage: Storage
    start: int
    stop: int
    writes: bool

    def addresses(self) -> tuple[int, int]:
        """Of the host's copy, by which buffers over one array can be compared."""
        origin = self.storage.extent.start
        return origin + self.start, origin + self.stop
