"""Shared virtual memory, for buffers. A kernel reaches all of it, whatever clSetKernelExecInfo has listed."""

import ctypes
from ctypes import CFUNCTYPE, c_size_t, c_uint32, c_void_p

from clq.compiler.signature import Kind
from clq.driver.api.buffer_commands import check_memory, check_migration_flags, read_pattern
from clq.driver.api.buffers import KERNEL_ACCESS, READ_WRITE, check_range
from clq.driver.api.kernels import find_parameter
from clq.driver.api.maps import check_map_flags, map_place, unmap
from clq.driver.api.pointers import invalid, read_list, read_words, require
from clq.driver.state import commands, shared
from clq.driver.state.context import Context
from clq.driver.state.device import Device, Sharing
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.kernel import Kernel
from clq.driver.state.memory import Place
from clq.driver.state.queue import Queue
from clq.driver.state.shared import SharedMemory
from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.queue.commands.host import HostCall

_FINE_GRAIN, _ATOMICS = 1 << 10, 1 << 11
_MAX_ALIGNMENT = 1 << 21
_POINTERS, _FINE_GRAIN_SYSTEM = 0x11B6, 0x11B7  # of clSetKernelExecInfo
_FREE_CALLBACK = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_void_p)


def clSVMAlloc(context: Context, flags: int, size: int, alignment: int) -> int:
    device = context.device
    _check_device(device)
    if unknown := flags & ~(KERNEL_ACCESS | _FINE_GRAIN | _ATOMICS):
        raise invalid(f"the flags have bits that mean nothing here: {unknown:#x}")
    if (flags & KERNEL_ACCESS).bit_count() > 1:
        raise invalid("CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY and CL_MEM_READ_ONLY exclude each other")
    if flags & _ATOMICS and not flags & _FINE_GRAIN:
        raise invalid("CL_MEM_SVM_ATOMICS needs CL_MEM_SVM_FINE_GRAIN_BUFFER")
    if flags & _FINE_GRAIN and Sharing.FINE_GRAIN_BUFFER not in device.sharing:
        raise invalid(f"{device.core.spec!r} has memory of its own, so it shares only coarse-grained buffers")
    if not 0 < size <= device.max_allocation:
        raise Error(
            ErrorCode.INVALID_BUFFER_SIZE, f"it has from 1 to {device.max_allocation} bytes, not {size}"
        )
    if alignment.bit_count() > 1 or alignment > _MAX_ALIGNMENT:
        raise invalid(f"alignment is 0, or a power of two up to {_MAX_ALIGNMENT}, not {alignment}")
    return SharedMemory.allocate(context, flags & KERNEL_ACCESS or READ_WRITE, size, alignment).address


def clSVMFree(context: Context, pointer: int) -> None:
    if pointer:
        _allocation_at(context, pointer).free()


def clEnqueueSVMFree(
    queue: Queue, count: int, pointers: int, callback: int, user_data: int, waits: Waits, wanted: bool
) -> Event | None:
    _check_device(queue.context.device)
    addresses = read_list(pointers, count, "svm_pointers")
    allocations = [] if callback else [_allocation_at(queue.context, each) for each in addresses if each]

    def free() -> None:
        if callback:
            _FREE_CALLBACK(callback)(queue.handle, count, (c_size_t * count)(*addresses), user_data)
        while allocations:
            allocations.pop().free()

    return queue.enqueue(
        HostCall(queue.runner.context.hosts, free, (), ()), CommandType.SVM_FREE, waits, wanted
    )


def clEnqueueSVMMemcpy(
    queue: Queue, blocking: int, dst: int, src: int, size: int, waits: Waits, wanted: bool
) -> Event | None:
    _check_device(queue.context.device)
    to, source = (
        _either_place(queue, each, size, name) for each, name in ((dst, "dst_ptr"), (src, "src_ptr"))
    )
    if abs(dst - src) < size:
        problem = f"the source and the destination overlap in {size - abs(dst - src)} bytes"
        raise Error(ErrorCode.MEM_COPY_OVERLAP, problem)
    command = commands.copy(queue, to, source, (size, 1, 1)) if size else Command("copy")
    return queue.enqueue(command, CommandType.SVM_MEMCPY, waits, wanted, blocking)


def clEnqueueSVMMemFill(
    queue: Queue, pointer: int, pattern: int, pattern_size: int, size: int, waits: Waits, wanted: bool
) -> Event | None:
    place = _shared_place(queue, pointer, size, "svm_ptr")
    data = read_pattern(pattern, pattern_size, pointer, size, "svm_ptr")
    return queue.enqueue(
        commands.fill(queue, place, (size, 1, 1), data), CommandType.SVM_MEMFILL, waits, wanted
    )


def clEnqueueSVMMap(
    queue: Queue, blocking: int, flags: int, pointer: int, size: int, waits: Waits, wanted: bool
) -> Event | None:
    place = _shared_place(queue, pointer, size, "svm_ptr")
    check_map_flags(flags)
    if not size:
        raise invalid("size is 0")
    return map_place(queue, place, (size, 1, 1), flags, CommandType.SVM_MAP, waits, wanted, blocking)[1]


def clEnqueueSVMUnmap(queue: Queue, pointer: int, waits: Waits, wanted: bool) -> Event | None:
    memory = _shared_place(queue, pointer, 0, "svm_ptr").memory
    assert memory is not None
    return unmap(queue, memory, pointer, CommandType.SVM_UNMAP, waits, wanted)


def clEnqueueSVMMigrateMem(
    queue: Queue, count: int, pointers: int, sizes: int, flags: int, waits: Waits, wanted: bool
) -> Event | None:
    """Memory moves by itself to where a command needs it, so this only orders."""
    _check_device(queue.context.device)
    if not count:
        raise invalid("num_svm_pointers is 0")
    addresses = read_list(pointers, count, "svm_pointers")
    for address, size in zip(addresses, read_words(sizes, count) if sizes else [0] * count, strict=True):
        _shared_place(queue, address, size, "one of svm_pointers")
    check_migration_flags(flags)
    return queue.enqueue(Command("migrate"), CommandType.SVM_MIGRATE_MEM, waits, wanted)


def clSetKernelArgSVMPointer(kernel: Kernel, index: int, pointer: int) -> None:
    _check_device(kernel.context.device)
    if find_parameter(kernel, index).kind not in (Kind.GLOBAL, Kind.CONSTANT):
        raise Error(
            ErrorCode.INVALID_ARG_VALUE, f"{kernel.describe(index)} is no __global or __constant pointer"
        )
    memory = shared.find(pointer)
    if pointer and (memory is None or memory.context is not kernel.context):
        problem = f"{pointer:#x} is in no memory that clSVMAlloc has given this context, or it has been freed"
        raise Error(ErrorCode.INVALID_ARG_VALUE, f"{kernel.describe(index)}: {problem}")
    kernel.set_shared_argument(index, memory, pointer - memory.address if memory else 0)


def clSetKernelExecInfo(kernel: Kernel, name: int, size: int, value: int) -> None:
    _check_device(kernel.context.device)
    if name == _POINTERS:
        if size % ctypes.sizeof(c_void_p) or (size and not value):
            raise invalid(f"param_value is NULL, or its {size} bytes are no whole number of pointers")
    elif name != _FINE_GRAIN_SYSTEM:
        raise invalid(f"param_name {name:#x} is not one that clq has here")
    elif size != ctypes.sizeof(c_uint32):
        raise invalid(f"it takes a cl_bool, and got {size} bytes")
    elif c_uint32.from_address(require(value, "param_value")).value:
        raise Error(
            ErrorCode.INVALID_OPERATION, "kernels reach only the memory of clSVMAlloc, not all the host's"
        )


def _check_device(device: Device) -> None:
    if not device.sharing:
        raise Error(ErrorCode.INVALID_OPERATION, f"{device.core.spec!r} has no shared virtual memory")


def _allocation_at(context: Context, pointer: int) -> SharedMemory:
    memory = shared.find(pointer)
    if memory is None or memory.address != pointer or memory.context is not context:
        raise invalid(
            f"{pointer:#x} is not one that clSVMAlloc has given this context, or has been freed already"
        )
    return memory


def _either_place(queue: Queue, pointer: int, size: int, name: str) -> Place:
    """In shared memory, or else in the host's own."""
    memory = shared.find(require(pointer, name))
    if memory is None:
        return Place(None, pointer)
    check_memory(queue, memory)
    check_range(memory, pointer - memory.address, size, f"the part at {name}")
    return memory.place_of(pointer)


def _shared_place(queue: Queue, pointer: int, size: int, name: str) -> Place:
    _check_device(queue.context.device)
    place = _either_place(queue, pointer, size, name)
    if place.memory is None:
        raise invalid(f"{name} is in no memory that clSVMAlloc has given, or it has been freed")
    return place
