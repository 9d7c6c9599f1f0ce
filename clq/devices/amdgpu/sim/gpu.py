"""The simulator as a GPU with memory of its own."""

import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from clq.compiler.amdgpu.code import DESCRIPTOR
from clq.compiler.amdgpu.descriptor import Descriptor
from clq.compiler.amdgpu.elf import CodeObject
from clq.devices.amdgpu.gpu import Bytes, Gpu, Shared, Stream
from clq.devices.amdgpu.packets import PACKET_BYTES, Dispatch
from clq.devices.amdgpu.sim.dispatch import run_dispatch
from clq.devices.amdgpu.sim.memory import Memory, SimulatorFault
from clq.devices.work import Allocation
from clq.errors import Error, ErrorCode, KernelFault

A = TypeVar("A", bound=Allocation)


class SimulatedGpu(Gpu):
    """A gfx1100 with an address space of its own."""

    def __init__(self) -> None:
        self._memory = Memory()

    def allocate(self, nbytes: int) -> Allocation:
        address = self._reserve(nbytes)
        return self._owning(Allocation(address, nbytes), address)

    def share(self, nbytes: int) -> Shared:
        address = self._reserve(nbytes)
        return self._owning(Shared(address, self._memory.view(address, nbytes)), address)

    def load(self, code_object: bytes) -> Allocation:
        elf = CodeObject(code_object)
        base = self._reserve(elf.loaded_size)
        self._memory.view(base, elf.loaded_size)[:] = np.frombuffer(elf.image(base), np.uint8)
        return self._owning(Allocation(base + elf.symbols()[DESCRIPTOR], Descriptor.SIZE), base)

    def open_stream(self) -> Stream:
        return _SimulatedStream(self._memory, self.share(PACKET_BYTES))

    def _reserve(self, nbytes: int) -> int:
        try:
            return self._memory.allocate(nbytes)
        except MemoryError:
            message = f"the simulator could not get {nbytes} bytes"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message) from None

    def _owning(self, owner: A, address: int) -> A:
        weakref.finalize(owner, self._memory.free, address).atexit = False
        return owner


class _SimulatedStream(Stream):
    depth = 1

    def __init__(self, memory: Memory, packet: Shared) -> None:
        self._memory = memory
        self._packet = packet

    def dispatch(self, packet: Dispatch) -> None:
        self._packet.data[:] = np.frombuffer(packet.pack(), np.uint8)

    def wait(self, should_stop: Callable[[], bool]) -> bool:
        try:
            run_dispatch(self._memory, self._packet.address, should_stop)
        except SimulatorFault as fault:
            raise KernelFault(f"the simulator stopped: {fault}") from None
        return True

    def upload(self, address: int, data: Bytes) -> None:
        self._memory.view(address, len(data))[:] = data

    def download(self, data: Bytes, address: int) -> None:
        data[:] = self._memory.view(address, len(data))

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        self.upload(destination, self._memory.view(source, nbytes))

    def close(self) -> None:
        """It holds nothing but memory."""
