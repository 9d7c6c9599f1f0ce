"""A driver's memory. The event loop only hands out numbers; the device's thread makes what they stand for."""

from collections import deque
from ctypes import c_void_p
from functools import cached_property
from itertools import count

import pyopencl as cl

from clq.compiler import abi
from clq.devices.opencl import driver

# An address is an allocation's number, and then this many bits for an offset.
OFFSET_BITS = 42
_MAX_SUB_BUFFERS = 256


class Block:
    """One allocation inside the driver."""

    def __init__(self, context: cl.Context, nbytes: int) -> None:
        self.nbytes = nbytes
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, nbytes)
        # Drivers lay an image out as they like. So its pixels are kept in the buffer too, for copies.
        self.image: cl.Image | None = None
        self.image_is_stale = True
        self._parts: dict[tuple[int, int], cl.Buffer] = {}

    def part(self, offset: int, nbytes: int) -> cl.Buffer:
        """From an offset that has the device's alignment."""
        if offset == 0 and nbytes == self.nbytes:
            return self.buffer
        if (offset, nbytes) not in self._parts:
            if len(self._parts) == _MAX_SUB_BUFFERS:
                self._parts.clear()
            self._parts[offset, nbytes] = self.buffer.get_sub_region(offset, nbytes)
        return self._parts[offset, nbytes]


class Blocks:
    """A device's allocations, by their addresses."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._numbers = count(1)
        self._spare_numbers: deque[int] = deque()
        self._sizes: dict[int, int] = {}
        self._blocks: dict[int, Block] = {}

    def reserve(self, nbytes: int) -> int:
        """The only method for the event loop. Returns the address."""
        number = self._spare_numbers.popleft() if self._spare_numbers else next(self._numbers)
        self._sizes[number] = nbytes
        return number << OFFSET_BITS

    def at(self, address: int) -> Block:
        number = address >> OFFSET_BITS
        if number not in self._blocks:
            self._blocks[number] = Block(self._context, self._sizes[number])
        return self._blocks[number]

    def free(self, address: int) -> None:
        number = address >> OFFSET_BITS
        self._release(number)
        del self._sizes[number]
        self._spare_numbers.append(number)

    def close(self) -> None:
        for number in list(self._blocks):
            self._release(number)

    def _release(self, number: int) -> None:
        """The last reference goes without the GIL, since a driver may wait for its device to be idle."""
        if number in self._blocks:
            handle = c_void_p(self._blocks[number].buffer.int_ptr)
            driver.API.clRetainMemObject(handle)
            del self._blocks[number]
            driver.API.clReleaseMemObject(handle)


class ImageShape:
    """What an image's slot of a launch block says, in the driver's terms."""

    _TYPES = {  # noqa: RUF012
        "1d": cl.mem_object_type.IMAGE1D,
        "1d_buffer": cl.mem_object_type.IMAGE1D_BUFFER,
        "2d": cl.mem_object_type.IMAGE2D,
        "3d": cl.mem_object_type.IMAGE3D,
        "1d_array": cl.mem_object_type.IMAGE1D_ARRAY,
        "2d_array": cl.mem_object_type.IMAGE2D_ARRAY,
    }

    def __init__(self, kind: str, slot: bytes) -> None:
        self.type = self._TYPES[kind]
        fields = abi.IMAGE_FIELDS.unpack_from(slot, abi.POINTER.size)
        self._width, self._height, self._depth, _, self._channel_type, self._order, *_ = fields
        self._kind = kind

    @cached_property
    def region(self) -> tuple[int, int, int]:
        if self._kind == "1d_array":
            return self._width, self._depth, 1
        return self._width, self._height, self._depth

    def make(self, context: cl.Context, pixels: cl.Buffer) -> cl.Image:
        description = cl.ImageDescriptor()
        description.image_type = self.type
        description.shape = (self._width, self._height, self._depth)
        description.array_size = self._depth
        description.pitches = (0, 0)
        description.num_mip_levels = description.num_samples = 0
        description.buffer = pixels if self.type == cl.mem_object_type.IMAGE1D_BUFFER else None
        # The language's CLK_ constants have the values of the API's.
        layout = cl.ImageFormat(self._order, self._channel_type)
        return cl.Image(context, cl.mem_flags.READ_WRITE, layout, desc=description)
