"""Shared virtual memory: buffers that the host knows by their addresses."""

from __future__ import annotations

from threading import RLock
from typing import Any

from sortedcontainers import SortedDict

from clq.compiler.faults import ObjectInfo
from clq.devices.pointers import SHARED_MARGIN
from clq.devices.work import HostMemory
from clq.driver.state.context import Context
from clq.driver.state.memory import Buffer, Place
from clq.events.loop.on_threads import call
from clq.memory.storage import Storage

_allocations: SortedDict = SortedDict()  # by address
_lock = RLock()  # A finalizer of the host's may free one at any time.


class SharedMemory(Buffer):
    """One of clSVMAlloc's. The host never sees its handle, through which a kernel's argument refers to it."""

    __slots__ = ()

    @classmethod
    def allocate(cls, context: Context, flags: int, size: int, alignment: int) -> SharedMemory:
        heap, alignment = context.runtime.state.heap, max(alignment, SHARED_MARGIN)
        whole = heap.allocate(alignment + size + SHARED_MARGIN)
        start = alignment - whole.address % alignment
        storage = Storage(HostMemory(whole.data[start : start + size], whole.address + start), defined=False)
        info = ObjectInfo(f"the shared virtual memory at {storage.host.address:#x}", 1)
        call(heap.names.share, storage, info)
        memory = cls(context, flags, storage, 0, size, None, [])
        with _lock:
            _allocations[memory.address] = memory
        return memory

    def free(self) -> None:
        """Its memory lasts until the commands that may touch it are done."""
        with _lock:
            _allocations.pop(self.address, None)

    def place_of(self, address: int) -> Place:
        return Place(self, address - self.address)


class SharedView(Buffer):
    """A cl_mem over shared memory. To a kernel it is a pointer into that, all of which it may reach."""

    __slots__ = ()

    def __init__(self, context: Context, *rest: Any) -> None:
        super().__init__(context, *rest)
        self._show_kernels(0, self.storage.host.nbytes)
        context.may_displace |= self.start != 0


def find(address: int) -> SharedMemory | None:
    """The one that holds an address, or ends at it."""
    if not _allocations:
        return None
    with _lock:
        start = next(_allocations.irange(maximum=address, reverse=True), None)
        memory: SharedMemory | None = _allocations.get(start)
    return memory if memory and address <= memory.address + memory.size else None
