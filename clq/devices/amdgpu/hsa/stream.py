"""A user-mode queue of AQL packets, and copies through the runtime."""

import ctypes
from collections import deque
from collections.abc import Callable
from ctypes import c_uint32, c_void_p

from attrs import evolve

from clq.devices.amdgpu.gpu import Bytes, Shared, Stream
from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.hsa.library import Handle
from clq.devices.amdgpu.hsa.runtime import Agent, Runtime
from clq.devices.amdgpu.packets import PACKET_BYTES, Dispatch
from clq.errors import Error, ErrorCode, KernelFault

# The runtime would pin ordinary memory for each copy, so copies go through this much of its own.
STAGING_BYTES = 8 << 20
_WAITS_PER_SECOND = 100


class _Ring:
    """One hardware queue. The runtime gives it scratch when a packet first needs it."""

    def __init__(self, runtime: Runtime, agent: Agent, size: int) -> None:
        self._hsa = runtime.hsa
        self.error: int | None = None  # after one, the queue runs nothing more
        self._handler = hsa.QueueErrorHandler(lambda status, *_: setattr(self, "error", status))
        unknown = hsa.UNKNOWN_SEGMENT_SIZE
        self._address = self._hsa.output(
            c_void_p,
            "queue_create",
            agent.handle,
            size,
            hsa.QUEUE_TYPE_SINGLE,
            self._handler,
            None,
            unknown,
            unknown,
        )
        self._queue = hsa.Queue.from_address(self._address)

    def push(self, packet: bytes) -> None:
        index = self._hsa.queue_add_write_index_screlease(self._address, 1)
        # A packet's completion may be seen before its slot is released.
        while index - self._hsa.queue_load_read_index_scacquire(self._address) >= self._queue.size:
            if self.error is not None:
                return
        slot = self._queue.base_address + index % self._queue.size * PACKET_BYTES
        # The GPU may read the slot at any time, so the word that makes it valid goes last, in one store.
        # x86-64, ROCm's only host, keeps stores in order.
        ctypes.memmove(slot + 4, packet[4:], PACKET_BYTES - 4)
        memoryview((c_uint32 * 1).from_address(slot)).cast("B").cast("I")[0] = int.from_bytes(
            packet[:4], "little"
        )
        self._hsa.signal_store_screlease(self._queue.doorbell_signal, index)

    def close(self) -> None:
        self._hsa.queue_destroy(self._address)


class HardwareStream(Stream):
    depth = 32

    def __init__(self, runtime: Runtime, agent: Agent, staging: Shared) -> None:
        self._runtime, self._hsa, self._agent, self._staging = runtime, runtime.hsa, agent, staging
        self._ring: _Ring | None = None
        self._in_flight: deque[int] = deque()  # their completion signals
        self._spare_signals: list[int] = []

    def dispatch(self, packet: Dispatch) -> None:
        self._runtime.check_usable()
        if self._ring is None:
            self._ring = _Ring(self._runtime, self._agent, max(2 * self.depth, self._agent.min_queue_size))
        self._in_flight.append(signal := self._take_signal())
        self._ring.push(evolve(packet, completion_signal=signal).pack())

    def wait(self, should_stop: Callable[[], bool]) -> bool:
        assert self._ring is not None
        # Read first: an error belongs to the oldest dispatch only if that is incomplete after it.
        error = self._ring.error
        if self._has_completed(self._in_flight[0]):
            self._spare_signals.append(self._in_flight.popleft())
            return True
        try:
            self._runtime.check_usable()
            if error is not None:
                raise KernelFault(f"the GPU's queue failed: {self._hsa.describe(error)}")
        except Error:
            self._drop_ring()
            raise
        return False

    def upload(self, address: int, data: Bytes) -> None:
        for start in range(0, len(data), STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self._staging.data[: len(piece)] = piece
            self._copy(
                address + start, self._agent.handle, self._staging.address, self._runtime.host, len(piece)
            )

    def download(self, data: Bytes, address: int) -> None:
        for start in range(0, len(data), STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self._copy(
                self._staging.address, self._runtime.host, address + start, self._agent.handle, len(piece)
            )
            piece[:] = self._staging.data[: len(piece)]

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        self._copy(destination, self._agent.handle, source, self._agent.handle, nbytes)

    def close(self) -> None:
        self._drop_ring()
        while self._spare_signals:
            self._hsa.signal_destroy(self._spare_signals.pop())

    def _copy(self, destination: int, to_agent: int, source: int, from_agent: int, nbytes: int) -> None:
        self._runtime.check_usable()
        signal = self._take_signal()
        self._hsa.amd_memory_async_copy(destination, to_agent, source, from_agent, nbytes, 0, None, signal)
        while not self._has_completed(signal):
            self._runtime.check_usable()
        self._spare_signals.append(signal)

    def _take_signal(self) -> int:
        if not self._spare_signals:
            self._spare_signals.append(self._hsa.output(Handle, "signal_create", 1, 0, None))
        self._hsa.signal_store_screlease(signal := self._spare_signals.pop(), 1)
        return signal

    def _has_completed(self, signal: int) -> bool:
        ticks = self._runtime.ticks_per_second // _WAITS_PER_SECOND
        value: int = self._hsa.signal_wait_scacquire(
            signal, hsa.CONDITION_LT, 1, ticks, hsa.WAIT_STATE_BLOCKED
        )
        if value < 0:
            raise Error(ErrorCode.OUT_OF_RESOURCES, "the runtime reports that a copy failed")
        return value == 0

    def _drop_ring(self) -> None:
        if self._ring is not None:
            self._ring.close()
            self._ring = None
        self._spare_signals += self._in_flight
        self._in_flight.clear()
