"""Memory objects, and places in them and in the host's memory."""

from __future__ import annotations

import ctypes
import weakref
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clq.compiler import abi
from clq.compiler.abi import Size3
from clq.devices.work import HostMemory
from clq.driver.entries import Type
from clq.driver.state import callbacks
from clq.driver.state.context import Context
from clq.driver.state.objects import HandleOwner
from clq.events.loop.on_threads import call
from clq.memory.storage import Access, Storage
from clq.queue.commands.transfers import Region

# A ctypes array would need a new type for each size.
_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200


class MemoryFlags(IntFlag):
    READ_WRITE = 1
    WRITE_ONLY = 2
    READ_ONLY = 4
    USE_HOST_PTR = 8
    ALLOC_HOST_PTR = 16
    COPY_HOST_PTR = 32
    HOST_WRITE_ONLY = 128
    HOST_READ_ONLY = 256
    HOST_NO_ACCESS = 512


_USE, _COPY = int(MemoryFlags.USE_HOST_PTR), int(MemoryFlags.COPY_HOST_PTR)
# The host's memory may then be mapped read-only. Other read-only objects take writes, as on other drivers.
_PROTECTED = int(MemoryFlags.USE_HOST_PTR | MemoryFlags.READ_ONLY)


class Place(NamedTuple):
    """One side of a transfer. Without a memory object, `offset` is an address of the host's."""

    memory: Memory | None
    offset: int
    row_pitch: int = 0
    slice_pitch: int = 0

    def span(self, extent: Size3) -> int:
        """The bytes from its first to its last."""
        return (extent[2] - 1) * self.slice_pitch + (extent[1] - 1) * self.row_pitch + extent[0]

    def on_host(self) -> Place:
        """In the host's copy of its memory object."""
        return Place(None, self.memory.address + self.offset, *self[2:]) if self.memory else self

    def region(self, extent: Size3) -> Region:
        memory, offset, row_pitch, slice_pitch = self
        if memory is None:
            return Region(host_memory(offset, self.span(extent)), 0, row_pitch, slice_pitch)
        return Region(memory.storage, memory.start + offset, row_pitch, slice_pitch)

    def view(self, extent: Size3) -> NDArray[np.uint8]:
        return self.region(extent).view(extent)


class Mapping(NamedTuple):
    host: Place
    extent: Size3
    writes: bool


class Memory(HandleOwner):
    """`size` bytes of a storage, from `start`. Its commands keep it alive, and it keeps its parent."""

    __slots__ = (
        *("address", "context", "destructors", "flags", "mappings", "parent", "properties"),
        *("read", "size", "slot", "start", "storage", "write"),
    )
    type = Type.MEMORY
    context: Context
    object_type: int

    def __init__(
        self,
        context: Context,
        flags: int,
        storage: Storage,
        start: int,
        size: int,
        parent: Memory | None,
        properties: list[int],
    ) -> None:
        self.destructors: list[tuple[int, int]] = []  # callbacks, each with its data
        self.context, self.flags, self.parent, self.properties = context, flags, parent, properties
        self.storage, self.start, self.size = storage, start, size
        self.address = storage.host.address + start
        self.mappings: list[Mapping] = []
        self._show_kernels(start, size)
        super().__init__(context)

    def _show_kernels(self, start: int, size: int) -> None:
        """These bytes of its storage are what a launch gets."""
        storage, is_writable = self.storage, self.flags & _PROTECTED != _PROTECTED
        self.read = Access(storage, start, start + size, False)
        self.write = Access(storage, start, start + size, is_writable)
        space = self.context.runtime.runner.space
        on_device = (call(storage.memory, space) if space else storage.host).address + start
        self.slot = abi.POINTER.pack(on_device, size, size * is_writable)

    @property
    def offset(self) -> int:
        """In its parent."""
        return self.start - self.parent.start if self.parent else 0

    def __del__(self) -> None:
        super().__del__()
        if not self.destructors:
            return
        if self.parent is None and self.storage.borrowed and self.context.runtime.state.heap.names:
            # They may free the host's memory, which a running kernel may still reach through a pointer.
            weakref.finalize(
                self.storage.host, callbacks.destroyed, self.handle, self.destructors
            ).atexit = False
        else:
            callbacks.destroyed(self.handle, self.destructors)


class Buffer(Memory):
    __slots__ = ()
    type = Type.BUFFER
    object_type = 0x10F0

    @classmethod
    def new(cls, context: Context, flags: int, size: int, pointer: int, properties: list[int]) -> Buffer:
        buffer = cls(context, flags, storage_for(context, flags, size, pointer), 0, size, None, properties)
        if flags & _COPY:
            ctypes.memmove(buffer.address, pointer, size)
        return buffer

    @classmethod
    def part_of(cls, parent: Buffer, flags: int, start: int, size: int) -> Buffer:
        part = cls(parent.context, flags, parent.storage, parent.start + start, size, parent, [])
        part.slot = abi.SUB_BUFFER.pack(*abi.POINTER.unpack(part.slot), start)
        return part


def storage_for(context: Context, flags: int, size: int, pointer: int) -> Storage:
    """With CL_MEM_COPY_HOST_PTR, the caller fills its host copy."""
    heap = context.runtime.state.heap
    if flags & _USE:
        return heap.borrow(host_memory(pointer, size))
    return Storage(heap.allocate(size)) if flags & _COPY else heap.unwritten(size)


def host_memory(address: int, size: int) -> HostMemory:
    return HostMemory(np.frombuffer(_memory_view(address, size, _WRITABLE), np.uint8), address)
