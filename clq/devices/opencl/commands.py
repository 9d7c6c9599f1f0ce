"""From work to commands in a driver's in-order queue. Only the device's thread runs this."""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from math import prod
from typing import Any
from weakref import WeakSet

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from clq.compiler import abi
from clq.compiler.signature import Kind, Parameter
from clq.devices.opencl import driver
from clq.devices.opencl.executable import Arguments, DriverExecutable, Slice
from clq.devices.opencl.memory import OFFSET_BITS, Block, ImageShape
from clq.devices.work import Allocation, Copy, Fill, HostMemory, Span
from clq.errors import Error, ErrorCode

_PATTERN_SIZES = frozenset(1 << bits for bits in range(8))
_enqueue_copy: Callable[..., cl.Event] = cl.enqueue_copy


class Commands:
    def __init__(self, device: cl.Device) -> None:
        self._context = driver.context_of(device)
        self._alignment = device.mem_base_addr_align // 8
        self._sizes: dict[int, int] = {}  # of each allocation, by number
        self._blocks: dict[int, Block] = {}
        self._samplers: dict[bytes, cl.Sampler] = {}
        self._with_arguments: WeakSet[DriverExecutable] = WeakSet()
        self.renew_queue()

    def renew_queue(self) -> None:
        """Some drivers fail all that is ever put behind a failed command."""
        self.queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def reserve(self, number: int, nbytes: int) -> None:
        """Any thread may call this."""
        self._sizes[number] = nbytes

    def free(self, number: int) -> None:
        del self._sizes[number]
        if self._blocks.pop(number, None):
            self._forget_arguments()  # They keep the buffer, and its number will come to mean another.

    def close(self) -> None:
        self._forget_arguments()
        self._blocks.clear()
        self._samplers.clear()
        del self.queue

    def transfer(self, work: Copy | Fill, events: list[cl.Event]) -> int:
        """Returns its size in bytes. Like `launch`, it adds its commands' events even if it then raises."""
        if isinstance(work, Copy):
            self._copy(work, events)
            return prod(work.extent)
        self._fill(work, events)
        return work.nbytes

    def _forget_arguments(self) -> None:
        while self._with_arguments:
            self._with_arguments.pop().arguments = None

    def _block(self, address: int) -> Block:
        number = address >> OFFSET_BITS
        if number not in self._blocks:
            self._blocks[number] = Block(self._context, self._sizes[number])
        return self._blocks[number]

    def _target(self, memory: Allocation) -> cl.Buffer:
        block = self._block(memory.address)
        block.image_is_stale = True
        return block.buffer

    def _copy(self, copy: Copy, events: list[cl.Event]) -> None:
        dst, src, (width, rows, planes) = copy.dst, copy.src, copy.extent
        to = dst.memory.data if isinstance(dst.memory, HostMemory) else self._target(dst.memory)
        source = (
            src.memory.data if isinstance(src.memory, HostMemory) else self._block(src.memory.address).buffer
        )
        # A driver takes a rectangle within one buffer only if both sides have the same pitches.
        if rows * planes == 1 or to is source:
            for dst_offset, src_offset in copy.rows():
                events.append(self._copy_row(to, dst_offset, source, src_offset, width))
            return
        dst_name = (
            "host" if isinstance(to, np.ndarray) else "buffer" if isinstance(source, np.ndarray) else "dst"
        )
        src_name = {"host": "buffer", "buffer": "host", "dst": "src"}[dst_name]
        where = _rectangle(dst_name, dst, copy) | _rectangle(src_name, src, copy)
        waits = {} if dst_name == "dst" else {"is_blocking": False}
        events.append(_enqueue_copy(self.queue, to, source, region=copy.extent, **where, **waits))

    def _copy_row(self, to: Any, dst_offset: int, source: Any, src_offset: int, nbytes: int) -> cl.Event:
        copy = partial(_enqueue_copy, self.queue)
        if isinstance(to, np.ndarray):
            return copy(
                to[dst_offset : dst_offset + nbytes], source, src_offset=src_offset, is_blocking=False
            )
        if isinstance(source, np.ndarray):
            return copy(
                to, source[src_offset : src_offset + nbytes], dst_offset=dst_offset, is_blocking=False
            )
        return copy(to, source, dst_offset=dst_offset, src_offset=src_offset, byte_count=nbytes)

    def _fill(self, fill: Fill, events: list[cl.Event]) -> None:
        buffer, pattern, start = self._target(fill.memory), np.frombuffer(fill.pattern, np.uint8), fill.offset
        if pattern.size in _PATTERN_SIZES and start % pattern.size == 0:
            events.append(cl.enqueue_fill_buffer(self.queue, buffer, pattern, start, fill.nbytes))
            return
        # Drivers take no other patterns, so write one and go on doubling it.
        events.append(self._copy_row(buffer, start, pattern, 0, pattern.size))
        done = pattern.size
        while done < fill.nbytes:
            events.append(self._copy_row(buffer, start + done, buffer, start, min(done, fill.nbytes - done)))
            done *= 2

    def launch(self, executable: DriverExecutable, block: bytes, events: list[cl.Event]) -> Arguments:
        """Keep the result until the events are over: PoCL does not retain every kind of argument."""
        arguments = executable.arguments
        if arguments is None or arguments.block != block:
            executable.arguments = None
            arguments = self._set_arguments(executable, block, arguments)
            if arguments.is_reusable:
                executable.arguments = arguments
                self._with_arguments.add(executable)
        for step in arguments.before:
            events.append(step())
        events.append(cl.enqueue_nd_range_kernel(self.queue, executable.kernel.handle, *arguments.sizes))
        for step in arguments.after:
            events.append(step())
        return arguments

    def _set_arguments(self, executable: DriverExecutable, block: bytes, last: Arguments | None) -> Arguments:
        """Sets those that differ from the kernel's last."""
        same_sizes = last and block.startswith(last.block[: abi.HEADER.size])
        arguments = Arguments(block, last.sizes if last and same_sizes else _sizes(executable, block))
        kernel: Any = executable.kernel.handle
        for number, (parameter, slot) in enumerate(executable.slots):
            is_same = last is not None and last.block[slot] == block[slot]
            if parameter.kind is Kind.VALUE:
                assert parameter.type is not None
                if not is_same:  # `set_arg` takes 30 us to find out that it has bytes.
                    kernel._set_arg_buf(number, block[slot][: parameter.type.size])
            elif not (is_same and parameter.kind in (Kind.LOCAL, Kind.SAMPLER)):
                arguments.values.append(self._argument(parameter, block[slot], arguments))
                kernel.set_arg(number, arguments.values[-1])
        if arguments.stand_ins:
            self._check_stand_ins(executable, arguments.slices)
        return arguments

    def _argument(self, parameter: Parameter, slot: bytes, arguments: Arguments) -> Any:
        if parameter.kind is Kind.LOCAL:
            return cl.LocalMemory(abi.LOCAL.unpack(slot)[1])
        if parameter.kind is Kind.SAMPLER:
            return self._sampler(slot)
        if parameter.kind is Kind.IMAGE:
            return self._image(parameter, slot, arguments)
        return self._pointer(parameter, slot, arguments)

    def _pointer(self, parameter: Parameter, slot: bytes, arguments: Arguments) -> cl.Buffer | None:
        address, nbytes, _ = abi.POINTER.unpack(slot)
        if not nbytes:
            return None
        block, offset = self._block(address), address % (1 << OFFSET_BITS)
        arguments.slices.append(Slice(parameter, address, nbytes))
        if offset % self._alignment == 0:
            return block.part(offset, nbytes)
        # A driver passes only aligned slices, so the kernel gets a copy of this one.
        stand_in = arguments.stand_ins.get((address, nbytes))
        if stand_in is None:
            stand_in = arguments.stand_ins[address, nbytes] = Block(self._context, nbytes).buffer
            arguments.before.append(partial(self._copy_row, stand_in, 0, block.buffer, offset, nbytes))
        if parameter.writable:
            arguments.after.append(partial(self._copy_row, block.buffer, offset, stand_in, 0, nbytes))
        return stand_in

    def _check_stand_ins(self, executable: DriverExecutable, slices: list[Slice]) -> None:
        """Copying one back would undo what the kernel wrote to the same bytes through another pointer."""
        for one, other in permutations([each for each in slices if each.parameter.writable], 2):
            overlap = one.address < other.address + other.nbytes and other.address < one.address + one.nbytes
            if overlap and one.address % self._alignment and one[1:] != other[1:]:
                raise Error(
                    ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET,
                    f"{executable.signature.name}: `{one.parameter.declaration}` and"
                    f" `{other.parameter.declaration}` overlap and may both be written, so on this"
                    f" device they must start at multiples of {self._alignment} bytes; or make one const",
                )

    def _image(self, parameter: Parameter, slot: bytes, arguments: Arguments) -> cl.Image:
        arguments.has_images = True
        block, shape = self._block(abi.IMAGE.unpack(slot)[0]), ImageShape(str(parameter.image_kind), slot)
        if shape.type == cl.mem_object_type.IMAGE1D_BUFFER:
            block.image_is_stale |= parameter.writable
            return shape.make(self._context, block.buffer)
        image = block.image = block.image or shape.make(self._context, block.buffer)
        # `enqueue_copy` knows only 2d and 3d images.
        where: dict[str, Any] = {"offset": 0, "origin": (0, 0, 0), "region": shape.region}

        def refresh() -> cl.Event:
            event = _cl._enqueue_copy_buffer_to_image(self.queue, block.buffer, image, **where)
            block.image_is_stale = False
            return event

        if block.image_is_stale:
            arguments.before.append(refresh)
        if parameter.writable:
            arguments.after.append(
                partial(_cl._enqueue_copy_image_to_buffer, self.queue, image, block.buffer, **where)
            )
        return image

    def _sampler(self, slot: bytes) -> cl.Sampler:
        if slot not in self._samplers:
            (bits,) = abi.SAMPLER.unpack(slot)
            # The API numbers the modes in the order of the language's CLK_ constants.
            addressing = cl.addressing_mode.NONE + (bits >> 1 & 7)
            filtering = cl.filter_mode.NEAREST + (bits >> 5 & 1)
            self._samplers[slot] = cl.Sampler(self._context, bool(bits & 1), addressing, filtering)
        return self._samplers[slot]


def _rectangle(side: str, span: Span, copy: Copy) -> dict[str, Any]:
    width, rows, planes = copy.extent
    row_pitch = span.row_pitch or width
    plane_pitch = span.plane_pitch if planes > 1 else row_pitch * rows
    return {f"{side}_origin": (span.offset, 0, 0), f"{side}_pitches": (row_pitch, plane_pitch)}


def _sizes(executable: DriverExecutable, block: bytes) -> tuple[Any, ...]:
    """The global size, the local size and the offset."""
    header = abi.HEADER.unpack_from(block)
    dimensions, most = header[abi.WORK_DIM // 8], executable.kernel.max_group_items
    size, local, offset = (header[start : start + dimensions] for start in (0, 3, 6))
    if prod(local) > most:
        problem = f"its groups have at most {most} work-items here, not {local}; give a smaller local_size"
        raise Error(ErrorCode.INVALID_WORK_GROUP_SIZE, f"{executable.signature.name}: {problem}")
    return size, local, offset if any(offset) else None
