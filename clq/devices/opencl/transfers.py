"""Copies and fills as a driver's commands."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl

from clq.devices.opencl.memory import Blocks
from clq.devices.opencl.stream import Stream
from clq.devices.work import Allocation, Copy, Fill, HostMemory, Span

_PATTERN_SIZES = frozenset(1 << bits for bits in range(8))
_MAX_FILL_BYTES = 1 << 30  # NVIDIA's driver hangs on a fill of 2 GiB.
_enqueue_copy: Callable[..., cl.Event] = cl.enqueue_copy

Keep = Callable[[cl.Event], None]


class Transfers:
    """Enqueues copies and fills on one stream, in pieces that every driver takes. None of them blocks."""

    def __init__(self, stream: Stream, blocks: Blocks) -> None:
        self._stream, self._blocks = stream, blocks

    def enqueue(self, work: Copy | Fill, keep: Keep) -> int:
        """Gives `keep` each command's event as it goes, since a later one may raise. Returns the bytes."""
        if isinstance(work, Copy):
            self._copy(work, keep)
            return prod(work.extent)
        self._fill(work, keep)
        return work.nbytes

    def _target(self, memory: Allocation) -> cl.Buffer:
        block = self._blocks.at(memory.address)
        block.image_is_stale = True
        return block.buffer

    def _copy(self, copy: Copy, keep: Keep) -> None:
        dst, src, (width, rows, planes) = copy.dst, copy.src, copy.extent
        to = dst.memory.data if isinstance(dst.memory, HostMemory) else self._target(dst.memory)
        source = (
            src.memory.data
            if isinstance(src.memory, HostMemory)
            else self._blocks.at(src.memory.address).buffer
        )
        # A driver takes a rectangle within one buffer only if both sides have the same pitches.
        if rows * planes == 1 or to is source:
            for dst_offset, src_offset in copy.rows():
                keep(self.copy_row(to, dst_offset, source, src_offset, width))
            return
        dst_name = (
            "host" if isinstance(to, np.ndarray) else "buffer" if isinstance(source, np.ndarray) else "dst"
        )
        src_name = {"host": "buffer", "buffer": "host", "dst": "src"}[dst_name]
        where = _rectangle(dst_name, dst, copy) | _rectangle(src_name, src, copy)
        waits = {} if dst_name == "dst" else {"is_blocking": False}
        keep(_enqueue_copy(self._stream.queue, to, source, region=copy.extent, **where, **waits))

    def copy_row(self, to: Any, dst_offset: int, source: Any, src_offset: int, nbytes: int) -> cl.Event:
        copy = partial(_enqueue_copy, self._stream.queue)
        if isinstance(to, np.ndarray):
            return copy(
                to[dst_offset : dst_offset + nbytes], source, src_offset=src_offset, is_blocking=False
            )
        if isinstance(source, np.ndarray):
            return copy(
                to, source[src_offset : src_offset + nbytes], dst_offset=dst_offset, is_blocking=False
            )
        return copy(to, source, dst_offset=dst_offset, src_offset=src_offset, byte_count=nbytes)

    def _fill(self, fill: Fill, keep: Keep) -> None:
        buffer, pattern, start = self._target(fill.memory), np.frombuffer(fill.pattern, np.uint8), fill.offset
        if pattern.size in _PATTERN_SIZES and start % pattern.size == 0:
            for done in range(0, fill.nbytes, _MAX_FILL_BYTES):
                nbytes = min(fill.nbytes - done, _MAX_FILL_BYTES)
                keep(cl.enqueue_fill_buffer(self._stream.queue, buffer, pattern, start + done, nbytes))
            return
        # Drivers take no other patterns, so write one and go on doubling it.
        keep(self.copy_row(buffer, start, pattern, 0, pattern.size))
        done = pattern.size
        while done < fill.nbytes:
            keep(self.copy_row(buffer, start + done, buffer, start, min(done, fill.nbytes - done)))
            done *= 2


def _rectangle(side: str, span: Span, copy: Copy) -> dict[str, Any]:
    width, rows, planes = copy.extent
    row_pitch = span.row_pitch or width
    plane_pitch = span.plane_pitch if planes > 1 else row_pitch * rows
    return {f"{side}_origin": (span.offset, 0, 0), f"{side}_pitches": (row_pitch, plane_pitch)}
