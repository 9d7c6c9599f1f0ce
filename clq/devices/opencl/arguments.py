"""From a launch block to a driver's arguments."""

from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple
from weakref import WeakSet

import pyopencl as cl

from clq.compiler import abi
from clq.compiler.signature import Kind, Parameter
from clq.devices.opencl import driver, samplers
from clq.devices.opencl.executable import DriverExecutable
from clq.devices.opencl.memory import OFFSET_BITS, Block, Blocks, ImageShape
from clq.devices.opencl.stream import Stream, encode_argument, encode_launch, encode_object
from clq.devices.opencl.transfers import Transfers
from clq.errors import Error, ErrorCode


class Slice(NamedTuple):
    parameter: Parameter
    address: int
    nbytes: int


class Arguments:
    """A launch block in the driver's terms."""

    def __init__(self, block: bytes) -> None:
        self.block, self.encoded = block, b""
        self.parts: list[bytes] = []  # each argument, encoded
        self.objects: dict[int, Any] = {}  # that they refer to
        self.stand_ins: dict[tuple[int, int], cl.Buffer] = {}
        self.has_copies = False
        # Copies that go with the launch.
        self.before: list[Callable[[], cl.Event]] = []
        self.after: list[Callable[[], cl.Event]] = []


class Binder:
    """Turns launch blocks into a driver's arguments. It keeps each kernel's latest until `forget`."""

    def __init__(self, device: cl.Device, stream: Stream, blocks: Blocks, transfers: Transfers) -> None:
        self._stream, self._blocks, self._transfers = stream, blocks, transfers
        self._context, self._alignment = stream.context, device.mem_base_addr_align // 8
        self._samplers: dict[bytes, cl.Sampler] = {}
        self._bound: WeakSet[DriverExecutable] = WeakSet()

    def forget(self) -> None:
        while self._bound:
            self._bound.pop().latest = None

    def bind(self, executable: DriverExecutable, block: bytes) -> Arguments:
        """Works out only those that differ from the kernel's last launch."""
        last: Arguments | None = executable.latest
        if last and last.block == block:
            return last
        arguments = Arguments(block)
        arguments.objects.update(last.objects if last else {})
        for number, (parameter, slot) in enumerate(executable.slots):
            is_same = last and last.block[slot] == block[slot]
            arguments.parts.append(
                last.parts[number]
                if last and is_same
                else self._encode(number, parameter, block[slot], arguments)
            )
        arguments.encoded = encode_launch(executable.kernel.address, block, arguments.parts)
        if arguments.stand_ins:
            self._check_stand_ins(executable, block)
        if not arguments.has_copies:
            executable.latest = arguments
            self._bound.add(executable)
        return arguments

    def _encode(self, number: int, parameter: Parameter, slot: bytes, arguments: Arguments) -> bytes:
        if parameter.kind is Kind.VALUE:
            assert parameter.type is not None
            return encode_argument(parameter.type.size, slot)
        if parameter.kind is Kind.LOCAL:
            return encode_argument(abi.LOCAL.unpack(slot)[1])
        if parameter.kind is Kind.SAMPLER:
            return encode_object(self._sampler(slot))
        make = self._image if parameter.kind is Kind.IMAGE else self._pointer
        memory = arguments.objects[number] = make(parameter, slot, arguments)
        return encode_object(memory)

    def _pointer(self, parameter: Parameter, slot: bytes, arguments: Arguments) -> cl.Buffer | None:
        address, nbytes, _ = abi.POINTER.unpack(slot)
        if not nbytes:
            return None
        block, offset = self._blocks.at(address), address % (1 << OFFSET_BITS)
        if offset % self._alignment == 0:
            return block.part(offset, nbytes)
        # A driver passes only aligned slices, so the kernel gets a copy of this one.
        arguments.has_copies = True
        stand_in = arguments.stand_ins.get((address, nbytes))
        if stand_in is None:
            stand_in = arguments.stand_ins[address, nbytes] = Block(self._context, nbytes).buffer
            arguments.before.append(
                partial(self._transfers.copy_row, stand_in, 0, block.buffer, offset, nbytes)
            )
        if parameter.writable:
            arguments.after.append(
                partial(self._transfers.copy_row, block.buffer, offset, stand_in, 0, nbytes)
            )
        return stand_in

    def _check_stand_ins(self, executable: DriverExecutable, block: bytes) -> None:
        """Copying one back would undo what the kernel wrote to the same bytes through another pointer."""
        written = [
            Slice(parameter, *abi.POINTER.unpack(block[slot])[:2])
            for parameter, slot in executable.slots
            if parameter.kind is Kind.GLOBAL and parameter.writable
        ]
        for one, other in permutations([each for each in written if each.nbytes], 2):
            overlap = one.address < other.address + other.nbytes and other.address < one.address + one.nbytes
            if overlap and one.address % self._alignment and one[1:] != other[1:]:
                raise Error(
                    ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET,
                    f"{executable.name}: `{one.parameter.declaration}` and"
                    f" `{other.parameter.declaration}` overlap and may both be written, so on this"
                    f" device they must start at multiples of {self._alignment} bytes; or make one const",
                )

    def _image(self, parameter: Parameter, slot: bytes, arguments: Arguments) -> cl.Image:
        arguments.has_copies = True
        block, shape = self._blocks.at(abi.IMAGE.unpack(slot)[0]), ImageShape(str(parameter.image_kind), slot)
        if shape.type == cl.mem_object_type.IMAGE1D_BUFFER:
            block.image_is_stale |= parameter.writable
            return shape.make(self._context, block.buffer)
        image = block.image = block.image or shape.make(self._context, block.buffer)
        copy = partial(_copy, self._stream.queue, block.buffer, image, shape.region)

        def refresh() -> cl.Event:
            event = copy(to_image=True)
            block.image_is_stale = False
            return event

        if block.image_is_stale:
            arguments.before.append(refresh)
        if parameter.writable:
            arguments.after.append(partial(copy, to_image=False))
        return image

    def _sampler(self, slot: bytes) -> cl.Sampler:
        if slot not in self._samplers:
            (bits,) = abi.SAMPLER.unpack(slot)
            samplers.check_argument(bits)
            # The API numbers the modes in the order of the language's CLK_ constants.
            addressing = cl.addressing_mode.NONE + (bits >> 1 & 7)
            filtering = cl.filter_mode.NEAREST + (bits >> 5 & 1)
            self._samplers[slot] = cl.Sampler(self._context, bool(bits & 1), addressing, filtering)
        return self._samplers[slot]


def _copy(
    queue: cl.CommandQueue,
    buffer: cl.MemoryObjectHolder,
    image: cl.Image,
    region: tuple[int, ...],
    *,
    to_image: bool,
) -> cl.Event:
    """PyOpenCL's `enqueue_copy` knows only 2d and 3d images."""
    on, linear, tiled = (c_void_p(each.int_ptr) for each in (queue, buffer, image))
    whole, event = ((c_size_t * 3)(), (c_size_t * 3)(*region)), c_void_p()
    if to_image:
        status = driver.API.clEnqueueCopyBufferToImage(
            on, linear, tiled, c_size_t(), *whole, 0, None, byref(event)
        )
    else:
        status = driver.API.clEnqueueCopyImageToBuffer(
            on, tiled, linear, *whole, c_size_t(), 0, None, byref(event)
        )
    if status:
        raise driver.failure(status, "the driver did not copy an image")
    return cl.Event.from_int_ptr(event.value or 0, retain=False)
