"""Dispatches with their completion signals, and copies through the runtime."""

from collections import deque
from collections.abc import Callable

from attrs import evolve

from clq.devices.amdgpu.gpu import Bytes, Shared, Stream
from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.hsa.library import Handle
from clq.devices.amdgpu.hsa.ring import Ring
from clq.devices.amdgpu.hsa.runtime import Agent, Runtime
from clq.devices.amdgpu.packets import Dispatch
from clq.errors import Error, ErrorCode, KernelFault

# The runtime would pin ordinary memory for each copy, so copies go through this much of its own.
STAGING_BYTES = 8 << 20
_WAITS_PER_SECOND = 100


class HardwareStream(Stream):
    """It takes one of the GPU's queues at its first dispatch, and another after a queue error."""

    depth = 32

    def __init__(self, runtime: Runtime, agent: Agent, staging: Shared) -> None:
        self._runtime, self._hsa, self._agent, self._staging = runtime, runtime.hsa, agent, staging
        self._ring: Ring | None = None
        self._in_flight: deque[int] = deque()  # their completion signals
        self._spare_signals: list[int] = []

    def dispatch(self, packet: Dispatch) -> None:
        self._runtime.check_usable()
        if self._ring is None:
            self._ring = self._agent.rings.take(2 * self.depth)
        signal = self._take_signal()
        self._runtime.busy_streams.add(self)
        self._ring.push(evolve(packet, completion_signal=signal).pack())
        self._in_flight.append(signal)

    def wait(self, should_stop: Callable[[], bool]) -> bool:
        assert self._ring is not None
        # Read first: an error belongs to the oldest dispatch only if that is incomplete after it.
        error = self._ring.error
        if self._await(self._in_flight[0]) == 0:
            self._spare_signals.append(self._in_flight.popleft())
            if not self._in_flight:
                self._runtime.busy_streams.discard(self)
            return True
        try:
            self._runtime.check_usable()
            if error is not None:
                raise KernelFault(f"the GPU's queue failed: {self._hsa.describe(error)}")
        except Error:
            ring, self._ring = self._ring, None
            self._in_flight.clear()  # the runtime may still write these signals
            ring.stop()
            self._runtime.busy_streams.discard(self)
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
        if self._ring is not None:
            self._agent.rings.give_back(self._ring)
        while self._spare_signals:
            self._hsa.signal_destroy(self._spare_signals.pop())

    def _copy(self, destination: int, to_agent: int, source: int, from_agent: int, nbytes: int) -> None:
        self._runtime.check_usable()
        signal = self._take_signal()
        self._hsa.amd_memory_async_copy(destination, to_agent, source, from_agent, nbytes, 0, None, signal)
        while (value := self._await(signal)) > 0:
            self._runtime.check_usable()
        self._spare_signals.append(signal)
        if value < 0:
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"ROCm failed to copy {nbytes} bytes")

    def _take_signal(self) -> int:
        if not self._spare_signals:
            self._spare_signals.append(self._hsa.output(Handle, "signal_create", 1, 0, None))
        self._hsa.signal_store_screlease(signal := self._spare_signals.pop(), 1)
        return signal

    def _await(self, signal: int) -> int:
        """The signal's value, once it is below 1 or a moment has passed."""
        ticks = self._runtime.ticks_per_second // _WAITS_PER_SECOND
        return int(
            self._hsa.signal_wait_scacquire(signal, hsa.CONDITION_LT, 1, ticks, hsa.WAIT_STATE_BLOCKED)
        )
