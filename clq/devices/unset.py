"""Tells the CPU device of the buffers that nothing has written. cpu/native/unset.h has the rest.

Only a context whose devices are all CPUs does so, since no other device tells what it writes.
"""

from clq.devices.cpu import library
from clq.devices.work import HostMemory


def track(memory: HostMemory, *, is_set: bool = False) -> None:
    """With `is_set`, for a buffer that a copy may bring unset bytes."""
    if memory.nbytes and memory.unset is None:
        # A tuple lets go from its end, so the record ends before its addresses can be used again.
        memory.unset = memory.data, library.load().clq_track_unset(memory.address, memory.nbytes, is_set)


def exempt(memory: HostMemory, start: int, stop: int) -> None:
    """For memory whose writes nothing tells of: what stored pointers reach, and shared virtual memory."""
    note_written(memory, start, stop)
    memory.unset = memory.unset or ()


def note_written(memory: HostMemory, start: int, stop: int) -> None:
    """By the host."""
    if memory.unset:
        library.load().clq_note_written(memory.address + start, min(stop, memory.nbytes) - start)
