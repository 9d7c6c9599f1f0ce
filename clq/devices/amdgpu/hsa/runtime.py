"""The process's one connection to ROCm: its agents, their pools, and faults that end it."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_bool, c_size_t, c_uint32, c_uint64
from queue import SimpleQueue
from typing import Any

from attrs import frozen

from clq.devices.amdgpu.hsa import library as hsa
from clq.devices.amdgpu.hsa.library import AgentInfo, Library, PoolInfo
from clq.devices.amdgpu.hsa.ring import Rings
from clq.errors import Error, ErrorCode, KernelFault
from clq.system import fork
from clq.system.shortage import shortage_behind

_DRIVER = "/dev/kfd"


@frozen
class Agent:
    """One GPU, as the runtime describes it."""

    handle: int
    chip: str
    name: str
    compute_units: int
    pool: int  # its own memory
    pool_bytes: int
    rings: Rings


class Runtime:
    """ROCm's HSA runtime. It is never shut down: other libraries of the process may use it too."""

    def __init__(self) -> None:
        self.hsa = Library()
        try:
            self.hsa.init()
        except Error as error:
            raise _why_not_started(error) from None
        self._pid = os.getpid()
        self._lost: str | None = None
        self._has_faulted = False
        self.busy_streams: set[object] = set()  # those with a kernel in flight
        self.ticks_per_second = self.hsa.output(
            c_uint64, "system_get_info", hsa.SYSTEM_INFO_TIMESTAMP_FREQUENCY
        )
        agents = self.hsa.collect("iterate_agents")
        kinds = {agent: self._agent_info(agent, AgentInfo.DEVICE) for agent in agents}
        self.gpus = [self._describe(agent) for agent in agents if kinds[agent] == hsa.DEVICE_TYPE_GPU]
        self.host = next(agent for agent in agents if kinds[agent] == hsa.DEVICE_TYPE_CPU)
        self.host_pool = self._pool(self.host, hsa.POOL_KERNARG_INIT)
        self._garbage: SimpleQueue[tuple[Callable[[Any], None], object]] = SimpleQueue()
        threading.Thread(target=self._free_garbage, name="clq-amdgpu-free", daemon=True).start()
        # Without a handler, the runtime answers a page fault by aborting the process. It comes last,
        # since it cannot be removed and would outlive a failed start.
        self._handler = hsa.SystemEventHandler(self._on_system_event)
        self.hsa.amd_register_system_event_handler(self._handler, None)

    def check_usable(self) -> None:
        if os.getpid() != self._pid:
            raise Error(
                ErrorCode.DEVICE_NOT_AVAILABLE, "ROCm does not work in a fork of a process that used it"
            )
        if self._lost:
            raise KernelFault(f"{self._lost}, and the driver has stopped all GPU work of this process")

    def free_with(self, owner: object, free: Callable[[Any], None], handle: object) -> None:
        # Freeing is a call into the driver, which may block; dropping a reference must not.
        weakref.finalize(owner, self._garbage.put, (free, handle)).atexit = False

    def _free_garbage(self) -> None:
        while True:
            free, handle = self._garbage.get()
            with suppress(Error):  # nobody is left to tell
                free(handle)

    def _on_system_event(self, event: Any, _: Any) -> int:
        """Success tells the runtime that the event has been dealt with."""
        if event.contents.type == hsa.MEMORY_FAULT_EVENT:
            is_ours = bool(self.busy_streams) or self._has_faulted
            self._has_faulted = is_ours  # Other waves of that kernel may fault later.
            whose = "a kernel" if is_ours else "another library's kernel"
            self._lost = (
                self._lost or f"{whose} touched the unmapped address {event.contents.fault_address:#x}"
            )
            # To claim another library's fault would leave it waiting for ever, with no message.
            return hsa.SUCCESS if is_ours else hsa.ERROR
        if event.contents.type == hsa.HW_EXCEPTION_EVENT:
            self._lost = "the GPU was reset"
            return hsa.SUCCESS
        return hsa.ERROR

    def _describe(self, agent: int) -> Agent:
        chip, name = (
            self._agent_info(agent, key, ctypes.c_char * 64).decode(errors="replace")
            for key in (AgentInfo.NAME, AgentInfo.PRODUCT_NAME)
        )
        pool = self._pool(agent, hsa.POOL_COARSE_GRAINED)
        return Agent(
            agent,
            chip,
            name or chip,
            self._agent_info(agent, AgentInfo.COMPUTE_UNIT_COUNT),
            pool,
            self._pool_info(pool, PoolInfo.SIZE, c_size_t),
            Rings(self.hsa, agent, self._agent_info(agent, AgentInfo.QUEUE_MIN_SIZE)),
        )

    def _pool(self, agent: int, flag: int) -> int:
        for pool in self.hsa.collect("amd_agent_iterate_memory_pools", agent):
            if (
                self._pool_info(pool, PoolInfo.SEGMENT) == hsa.SEGMENT_GLOBAL
                and self._pool_info(pool, PoolInfo.RUNTIME_ALLOC_ALLOWED, c_bool)
                and self._pool_info(pool, PoolInfo.GLOBAL_FLAGS) & flag
            ):
                return pool
        raise Error(ErrorCode.DEVICE_NOT_FOUND, "ROCm lists an agent without the memory pool that clq needs")

    def _agent_info(self, agent: int, key: AgentInfo, kind: Any = c_uint32) -> Any:
        return self.hsa.output(kind, "agent_get_info", agent, key)

    def _pool_info(self, pool: int, key: PoolInfo, kind: Any = c_uint32) -> Any:
        return self.hsa.output(kind, "amd_memory_pool_get_info", pool, key)


def _why_not_started(error: Error) -> Error:
    """ROCm's status does not tell, so this tries what it must have tried."""
    problem = f"ROCm did not start: {error}"
    try:
        os.close(os.open(_DRIVER, os.O_RDWR))
    except FileNotFoundError:
        problem = (
            f"ROCm is installed, but there is no {_DRIVER}: no AMD GPU, or its driver (amdgpu) is not loaded"
        )
    except PermissionError:
        problem = f"this user may not open {_DRIVER}; joining the group 'render' usually allows it"
    except OSError as refusal:
        if shortage := shortage_behind(refusal, "starting ROCm"):
            return shortage
    return Error(ErrorCode.DEVICE_NOT_FOUND, problem)


@fork.once
def runtime() -> Runtime:
    """Raises Error (-1), which says what is missing, or Shortage."""
    return Runtime()
