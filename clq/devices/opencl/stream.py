"""A driver's in-order queue, and the commands in it.

Through PyOpenCL each launch would take several calls that keep the GIL, and the event loop would wait for
them. So native/stream.c enqueues and collects launches in batches.
"""

import ctypes
import struct
from array import array
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int64, c_size_t, c_void_p
from pathlib import Path

import pyopencl as cl

from clq.compiler import abi
from clq.devices.opencl import driver
from clq.system import fork, native
from clq.system.clock import monotonic_ns

# In the order of clq_driver in stream.c.
_CALLS = (
    "clSetKernelArg",
    "clEnqueueNDRangeKernel",
    "clFlush",
    "clWaitForEvents",
    "clGetEventInfo",
    "clGetEventProfilingInfo",
    "clReleaseEvent",
)
_PAIR = struct.Struct("2Q")
_OUTCOME = _CLOCK = struct.Struct("3q")
_MAX_OUTCOMES = 512


def encode_launch(kernel: int, block: bytes, arguments: Sequence[bytes]) -> bytes:
    return b"".join([_PAIR.pack(kernel, len(arguments)), block[: abi.WORK_DIM + 8], *arguments])


def encode_argument(size: int, value: bytes = b"") -> bytes:
    """`value` is padded to whole words. A __local argument has none."""
    return _PAIR.pack(size, len(value) // 8) + value


def encode_object(value: cl.MemoryObject | cl.Sampler | None) -> bytes:
    return encode_argument(8, struct.pack("Q", 0 if value is None else value.int_ptr))


@fork.once
def _library() -> ctypes.CDLL:
    library = native.load(Path(__file__).with_name("native"), ctypes.CDLL)
    native.bind(library, "clq_driver", driver.API, _CALLS)
    return library


class Stream:
    """One in-order queue of a driver. Each command is a step, and steps are collected in order."""

    def __init__(self, device: cl.Device) -> None:
        self.context, self._native = driver.context_of(device), _library()
        self._steps = array("Q")  # two words each
        self._clock = ctypes.create_string_buffer(_CLOCK.size)
        self._outcomes = ctypes.create_string_buffer(_MAX_OUTCOMES * _OUTCOME.size)
        self._make_queue()

    @property
    def count(self) -> int:
        """Of the steps that have not been collected."""
        return len(self._steps) // 2

    def renew_queue(self) -> None:
        """Some drivers fail all that is ever put behind a failed command."""
        driver.note_failure(self.context)
        self._make_queue()

    def _make_queue(self) -> None:
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def add(self, event: cl.Event | None, handed_ns: int) -> None:
        """A step for a command that PyOpenCL has enqueued, or one that only keeps a place."""
        if event is not None:
            driver.API.clRetainEvent(c_void_p(event.int_ptr))
        self._steps.extend((0 if event is None else event.int_ptr, handed_ns))

    def launch(self, launches: Sequence[bytes]) -> tuple[int, int]:
        """Adds steps up to the first that the driver refuses. Returns their number, and that one's status."""
        steps, done = ctypes.create_string_buffer(len(launches) * _PAIR.size), c_size_t()
        queue, count, now = c_void_p(self.queue.int_ptr), c_size_t(len(launches)), c_int64(monotonic_ns())
        status = self._native.clq_launch(queue, b"".join(launches), count, now, steps, byref(done))
        if status:
            driver.note_failure(self.context)
        self._steps.frombytes(steps.raw[: done.value * _PAIR.size])
        return done.value, status

    def collect(self) -> Iterator[tuple[int, int, int]]:
        """Waits for the oldest step. Gives the status, start and end of each that is over; 0 is no time."""
        address, _ = self._steps.buffer_info()
        queue, most = c_void_p(self.queue.int_ptr), c_size_t(min(self.count, _MAX_OUTCOMES))
        count = self._native.clq_collect(queue, c_void_p(address), most, self._clock, self._outcomes)
        del self._steps[: 2 * count]
        return _OUTCOME.iter_unpack(ctypes.string_at(self._outcomes, count * _OUTCOME.size))
