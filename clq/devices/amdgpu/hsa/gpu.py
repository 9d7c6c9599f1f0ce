"""One GPU's memory and code."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_uint64, c_void_p

import numpy as np

from clq.compiler.amdgpu.code import DESCRIPTOR
from clq.compiler.amdgpu.descriptor import Descriptor
from clq.devices.amdgpu.gpu import Gpu, Shared, Stream
from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.hsa.library import Handle
from clq.devices.amdgpu.hsa.runtime import Agent, Runtime
from clq.devices.amdgpu.hsa.stream import STAGING_BYTES, HardwareStream
from clq.devices.work import Allocation


class HardwareGpu(Gpu):
    """A GPU behind ROCm's runtime."""

    def __init__(self, runtime: Runtime, agent: Agent) -> None:
        self._runtime, self._hsa, self._agent = runtime, runtime.hsa, agent

    def allocate(self, nbytes: int) -> Allocation:
        allocation = Allocation(self._from_pool(self._agent.pool, nbytes), nbytes)
        self._runtime.free_with(allocation, self._hsa.amd_memory_pool_free, allocation.address)
        return allocation

    def share(self, nbytes: int) -> Shared:
        address = self._from_pool(self._runtime.host_pool, nbytes)
        # Every view of the array refers to this object, so none outlives the memory.
        memory = (ctypes.c_uint8 * nbytes).from_address(address)
        self._runtime.free_with(memory, self._hsa.amd_memory_pool_free, address)
        self._hsa.amd_agents_allow_access(1, byref(Handle(self._agent.handle)), None, address)
        return Shared(address, np.frombuffer(memoryview(memory), np.uint8))

    def load(self, code_object: bytes) -> Allocation:
        self._runtime.check_usable()
        call, agent = self._hsa, self._agent.handle
        with ExitStack() as undo:
            reader = call.output(
                Handle, "code_object_reader_create_from_memory", code_object, len(code_object)
            )
            undo.callback(call.code_object_reader_destroy, reader)
            executable = call.output(
                Handle, "executable_create_alt", hsa.PROFILE_FULL, hsa.ROUNDING_MODE_DEFAULT, None
            )
            undo.callback(call.executable_destroy, executable)
            call.executable_load_agent_code_object(executable, agent, reader, None, None)
            call.executable_freeze(executable, None)
            symbol = call.output(
                Handle, "executable_get_symbol_by_name", executable, DESCRIPTOR.encode(), byref(Handle(agent))
            )
            address = call.output(
                c_uint64, "executable_symbol_get_info", symbol, hsa.SYMBOL_INFO_KERNEL_OBJECT
            )
            unload = undo.pop_all()
        loaded = Allocation(address, Descriptor.SIZE)
        # The reader must outlive the executable, and the bytes must outlive the reader.
        self._runtime.free_with(loaded, lambda _: unload.close(), code_object)
        return loaded

    def open_stream(self) -> Stream:
        return HardwareStream(self._runtime, self._agent, self.share(STAGING_BYTES))

    def _from_pool(self, pool: int, nbytes: int) -> int:
        self._runtime.check_usable()
        address: int = self._hsa.output(c_void_p, "amd_memory_pool_allocate", pool, nbytes, 0)
        return address
