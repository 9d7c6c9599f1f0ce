"""Launching kernels."""

import struct

from clq.driver.state.arguments import State
from clq.driver.state.commands import holding
from clq.driver.state.event import CommandType, Event, Waits
from clq.driver.state.kernel import Kernel
from clq.driver.state.memory import Memory
from clq.driver.state.queue import Queue
from clq.driver.state.sampler import Sampler
from clq.driver.state.shared import SharedView
from clq.errors import Error, ErrorCode
from clq.events.command import Command
from clq.memory.storage import Access

# `struct sizes` of native/calls.c: the dimensions; whether the offset, the global and the local size are
# given; and those three.
SIZES = struct.Struct("<I3?x9Q")
_ONE_WORK_ITEM = SIZES.pack(1, False, True, True, *(0, 0, 0), *(1, 0, 0), *(1, 0, 0))
_MAX_HEADERS = 64

Objects = tuple[Memory | Sampler | None, ...]


def clEnqueueNDRangeKernel(
    queue: Queue,
    kernel: Kernel,
    slots: bytes | None,
    objects: Objects,
    sizes: bytes,
    waits: Waits,
    wanted: bool,
) -> Event | None:
    command = _launch(queue, kernel, slots, objects, sizes)
    return queue.enqueue(command, CommandType.NDRANGE_KERNEL, waits, wanted)


def clEnqueueTask(
    queue: Queue, kernel: Kernel, slots: bytes | None, objects: Objects, waits: Waits, wanted: bool
) -> Event | None:
    return queue.enqueue(
        _launch(queue, kernel, slots, objects, _ONE_WORK_ITEM), CommandType.TASK, waits, wanted
    )


def _launch(queue: Queue, kernel: Kernel, slots: bytes | None, objects: Objects, sizes: bytes) -> Command:
    if kernel.context is not queue.context:
        raise Error(ErrorCode.INVALID_CONTEXT, "the kernel and the queue belong to different contexts")
    header = kernel.headers.get(sizes) or _header(kernel, sizes)
    if slots is None:
        raise _missing_argument(kernel)
    launcher, local_bytes = kernel.launcher, 0
    if kernel.layout.locals:
        slots, local_bytes = kernel.layout.place_locals(slots)
        _check_local_memory(kernel, local_bytes)
    if queue.context.may_displace and any(displacements := _displacements(kernel, objects)):
        launcher = kernel.displaced_launcher
        slots += displacements
    # The driver's queues take no order from the accesses.
    accesses = _accesses(kernel, objects) if launcher.needs_accesses else []
    return holding(launcher.command(kernel.core, header, slots, accesses, local_bytes), objects)


def _accesses(kernel: Kernel, objects: Objects) -> list[Access]:
    return [
        access
        for writes, given in zip(kernel.layout.writes, objects, strict=True)
        if given and (access := given.write if writes else given.read)
    ]


def _displacements(kernel: Kernel, objects: Objects) -> bytes:
    """How far into shared virtual memory each pointer is. C stores that in the slot, unless it is a view."""
    slots = kernel.layout.stored_slots(kernel.memory)
    return b"".join(
        given.start.to_bytes(8, "little")
        if isinstance(given := objects[index], SharedView)
        else slots[at : at + 8]
        for index, at in kernel.layout.pointers
    )


def _header(kernel: Kernel, sizes: bytes) -> bytes | None:
    """None for a launch with no work-items."""
    dimensions, has_offset, _, has_local, *each = SIZES.unpack(sizes)
    if not 1 <= dimensions <= 3:
        problem = f"{kernel.signature.name}: work_dim is from 1 to 3, not {dimensions}"
        raise Error(ErrorCode.INVALID_WORK_DIMENSION, problem)
    _check_local_memory(kernel, 0)
    offset, size, local = (each[start : start + dimensions] for start in (0, 3, 6))
    header = kernel.launcher.geometry.header(
        size, local if has_local else None, offset if has_offset else None
    )
    if len(kernel.headers) >= _MAX_HEADERS:
        kernel.headers.clear()
    kernel.headers[sizes] = header
    return header


def _check_local_memory(kernel: Kernel, argument_bytes: int) -> None:
    """By the declarations, since C wants to hear of it before the kernel has code."""
    kernel.launcher.check_local_memory(argument_bytes, kernel.prototype.declared_local_bytes)


def _missing_argument(kernel: Kernel) -> Error:
    states = [kernel.layout.state(kernel.memory, index) for index in range(len(kernel.signature.parameters))]
    problems = {State.UNSET: "has not been set", State.RELEASED: "has been released since it was set"}
    wrong = [
        f"{kernel.describe(index)} {problems[each]}" for index, each in enumerate(states) if each in problems
    ]
    return Error(ErrorCode.INVALID_KERNEL_ARGS, "; ".join(wrong))
