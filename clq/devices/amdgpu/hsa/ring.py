"""Hardware queues of AQL packets."""

import ctypes
from ctypes import c_void_p

from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.packets import PACKET_BYTES


class Ring:
    """One AQL queue. The runtime gives it scratch when a packet first needs that."""

    def __init__(self, library: hsa.Library, agent: int, size: int) -> None:
        self._hsa = library
        self.error: int | None = None  # after one, it runs nothing more
        self._handler = hsa.QueueErrorHandler(lambda status, *_: setattr(self, "error", status))
        hints = [hsa.UNKNOWN_SEGMENT_SIZE] * 2
        self._address = library.output(
            c_void_p, "queue_create", agent, size, hsa.QUEUE_TYPE_SINGLE, self._handler, None, *hints
        )
        self._queue = hsa.Queue.from_address(self._address)
        slots = (ctypes.c_uint8 * (size * PACKET_BYTES)).from_address(self._queue.base_address)
        self._words = memoryview(slots).cast("B").cast("I")

    def push(self, packet: bytes) -> None:
        index = self._hsa.queue_add_write_index_screlease(self._address, 1)
        # A packet's completion may be seen before its slot is released.
        while index - self._hsa.queue_load_read_index_scacquire(self._address) >= self._queue.size:
            if self.error is not None:
                return
        words = memoryview(packet).cast("I")
        slot = self._words[index % self._queue.size * len(words) :][: len(words)]
        # The GPU may read the slot at any time, so the word that makes it valid goes last, in one store.
        # x86-64, the only host that clq expects ROCm on, keeps stores in order.
        slot[1:] = words[1:]
        slot[0] = words[0]
        self._hsa.signal_store_screlease(self._queue.doorbell_signal, index)

    def stop(self) -> None:
        self._hsa.queue_inactivate(self._address)


class Rings:
    """One GPU's queues, which are reused and never destroyed.

    The runtime keeps a pointer to a destroyed queue, and follows it when memory runs out.
    """

    def __init__(self, library: hsa.Library, agent: int, min_size: int) -> None:
        self._hsa, self._agent, self._min_size = library, agent, min_size
        self._all: list[Ring] = []  # the runtime may call their handlers at any time
        self._idle: list[Ring] = []

    def take(self, size: int) -> Ring:
        try:
            return self._idle.pop()
        except IndexError:
            self._all.append(ring := Ring(self._hsa, self._agent, max(size, self._min_size)))
            return ring

    def give_back(self, ring: Ring) -> None:
        self._idle.append(ring)
