"""Buffers, and the rules and queries that images share with them."""

from clq.driver.api import queries
from clq.driver.api.pointers import invalid, read_properties, read_words, require
from clq.driver.api.queries import Queries, handle, uint, word, words
from clq.driver.state import shared
from clq.driver.state.context import Context
from clq.driver.state.device import BASE_ALIGNMENT
from clq.driver.state.memory import Buffer, Memory, MemoryFlags
from clq.errors import Error, ErrorCode

_F = MemoryFlags
READ_WRITE = int(_F.READ_WRITE)
KERNEL_ACCESS = int(_F.READ_WRITE | _F.WRITE_ONLY | _F.READ_ONLY)
HOST_ACCESS = int(_F.HOST_WRITE_ONLY | _F.HOST_READ_ONLY | _F.HOST_NO_ACCESS)
HOST_POINTER = int(_F.USE_HOST_PTR | _F.ALLOC_HOST_PTR | _F.COPY_HOST_PTR)
_USE_HOST_PTR = int(_F.USE_HOST_PTR)
_NEEDS_POINTER = int(_F.USE_HOST_PTR | _F.COPY_HOST_PTR)
_EXCLUSIVE = (KERNEL_ACCESS, HOST_ACCESS, _NEEDS_POINTER, int(_F.USE_HOST_PTR | _F.ALLOC_HOST_PTR))
_REGION = 0x1220


def clCreateBuffer(context: Context, flags: int, size: int, pointer: int) -> Buffer:
    return clCreateBufferWithProperties(context, 0, flags, size, pointer)


def clCreateBufferWithProperties(
    context: Context, properties: int, flags: int, size: int, pointer: int
) -> Buffer:
    _, given = read_properties(properties, (), ErrorCode.INVALID_PROPERTY)
    check_flags(flags)
    if not 0 < size <= context.device.max_allocation:
        problem = f"a buffer has from 1 to {context.device.max_allocation} bytes, not {size}"
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, problem)
    check_host_pointer(flags, pointer)
    if flags & _USE_HOST_PTR and (memory := shared.find(pointer)):
        if (start := pointer - memory.address) + size > memory.size:
            problem = f"the shared virtual memory has {memory.size - start} bytes from host_ptr, not {size}"
            raise Error(ErrorCode.INVALID_BUFFER_SIZE, problem)
        return shared.SharedView(context, flags, memory.storage, start, size, None, given)
    return Buffer.new(context, flags or READ_WRITE, size, pointer, given)


def clCreateSubBuffer(parent: Buffer, flags: int, kind: int, region: int) -> Buffer:
    if parent.parent is not None:
        raise Error(
            ErrorCode.INVALID_MEM_OBJECT, "the buffer is a sub-buffer itself; use the one that it is of"
        )
    flags = inherit_flags(flags, parent)
    if kind != _REGION:
        raise invalid(f"buffer_create_type is {kind:#x}, and not CL_BUFFER_CREATE_TYPE_REGION")
    start, size = read_words(require(region, "buffer_create_info"), 2)
    if not size:
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, "the region's size is 0")
    check_range(parent, start, size, "the region")
    if start % BASE_ALIGNMENT:  # Libraries try each offset in turn, so all get one sentence.
        problem = f"a sub-buffer starts at a multiple of {BASE_ALIGNMENT} bytes"
        raise Error(ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET, problem)
    return type(parent).part_of(parent, flags, start, size)


def clSetMemObjectDestructorCallback(memory: Memory, callback: int, user_data: int) -> None:
    memory.destructors.append((require(callback, "the callback"), user_data))


def check_flags(flags: int, also: int = 0) -> None:
    if unknown := flags & ~(KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER | also):
        raise invalid(f"the flags have bits that mean nothing here: {unknown:#x}")
    for group in _EXCLUSIVE:
        if (flags & group).bit_count() > 1:
            raise invalid(f"{_names(flags & group)} exclude each other")


def check_host_pointer(flags: int, pointer: int) -> None:
    if pointer and not flags & _NEEDS_POINTER:
        problem = "host_ptr is given, but neither CL_MEM_USE_HOST_PTR nor CL_MEM_COPY_HOST_PTR is"
        raise Error(ErrorCode.INVALID_HOST_PTR, problem)
    if flags & _NEEDS_POINTER and not pointer:
        raise Error(ErrorCode.INVALID_HOST_PTR, f"{_names(flags & _NEEDS_POINTER)} needs a host_ptr")


def inherit_flags(flags: int, parent: Memory) -> int:
    """Those of an object over another's memory. It may allow less than its parent, but no more."""
    check_flags(flags)
    if flags & HOST_POINTER:
        raise invalid(f"{_names(flags & HOST_POINTER)} cannot be given for another object's memory")
    for group, least, most in ((KERNEL_ACCESS, 0, _F.READ_WRITE), (HOST_ACCESS, _F.HOST_NO_ACCESS, 0)):
        own, parents = flags & group, parent.flags & group
        if own not in (0, least, parents) and parents not in (0, most):
            raise invalid(f"it cannot be {_names(own)}, since its memory is {_names(parents)}")
        flags |= own or parents
    return flags | parent.flags & HOST_POINTER


def check_range(memory: Memory, start: int, size: int, what: str) -> None:
    if start + size > memory.size:
        raise invalid(f"{what} is bytes {start} to {start + size}, and the buffer has {memory.size}")


def _names(flags: int) -> str:
    return " and ".join(f"CL_MEM_{flag.name}" for flag in MemoryFlags(flags))


clGetMemObjectInfo = Queries[Memory](
    {
        0x1100: lambda memory: uint(memory.object_type),
        0x1101: lambda memory: word(memory.flags),
        0x1102: lambda memory: word(memory.size),
        0x1103: lambda memory: word(memory.address if memory.flags & _F.USE_HOST_PTR else 0),
        0x1106: queries.context,
        0x1107: lambda memory: handle(memory.parent),
        0x1108: lambda memory: word(memory.offset),
        0x1109: lambda memory: uint(isinstance(memory, shared.SharedView)),  # USES_SVM_POINTER
        0x110A: lambda memory: words(memory.properties),
    },
    varying={0x1104: lambda memory: uint(len(memory.mappings)), 0x1105: queries.references},
).answer
