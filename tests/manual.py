"""A device in Python whose commands a test completes by hand. It can have memory of its own."""

import ctypes
import struct
import weakref
from itertools import count

import numpy as np
import trio
from attrs import Factory, define, evolve, fields, frozen

import clq
from clq.compiler import abi
from clq.compiler.targets import SPIR
from clq.devices.backend import Backend, Halt
from clq.devices.executable import Executable
from clq.devices.work import Copy, Fill, HostMemory, Launch
from clq.events.loop import trio_entry
from clq.system.clock import monotonic_ns

# The one kernel that it can run, which it does in `_mix`.
MIX = """
__kernel void mix_in(__global uint *dst, __global const uint *src, uint salt, int astray) {
    size_t i = get_global_id(0);
    dst[i + astray] = dst[i] * 31 + src[i] + salt;
}
"""


def mixed(dst, src, salt):
    return dst * np.uint32(31) + src + np.uint32(salt)


class DeviceMemory(HostMemory):
    __slots__ = ()


@define(eq=False)
class Job:
    work: object
    after: list
    outcome: object = None
    started: int = 0
    cancelled: bool = False
    finished: bool = False


class ManualBackend(Backend):
    def __init__(self, device, report):
        self.shares_host_memory, self.skips = device.host_unified_memory, device.skips
        self.automatic = device.automatic
        self.jobs = {}
        self.copies = []  # "up" or "down", for each copy between the host and its own memory
        self._report, self._tickets = report, count(1)
        self._allocations = weakref.WeakSet()
        self._capacity = device.global_mem_size
        self._notified, self._in_trio = trio.Event(), trio_entry()

    def allocate(self, nbytes):
        if nbytes + sum(each.nbytes for each in self._allocations) > self._capacity:
            raise clq.Error(clq.ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, "the device is full")
        memory = DeviceMemory(np.full(nbytes, 0xAB, np.uint8))
        self._allocations.add(memory)
        return memory

    def submit(self, work, after):
        before = [self.jobs[ticket] for ticket in after]
        assert self.skips or not any(isinstance(job.work, Launch) for job in before)
        ticket = next(self._tickets)
        self.jobs[ticket] = Job(work, before)
        self._in_trio(self._notified.set)
        return ticket

    def cancel(self, ticket):
        job = self.jobs[ticket]
        job.cancelled = self.skips
        return job.cancelled and not job.started

    def has_started(self, ticket):
        return bool(self.jobs[ticket].started)

    async def serve(self):
        while True:
            self._notified = trio.Event()
            while self.automatic and (tickets := self.runnable()):
                self.finish(tickets[-1])
            await self._notified.wait()

    def abort(self):
        self.jobs.clear()

    def run_by_itself(self, automatic=True):
        self.automatic = automatic
        self._in_trio(self._notified.set)

    def runnable(self):
        return [ticket for ticket, job in self.jobs.items() if all(each.finished for each in job.after)]

    def step(self, ticket):
        """Starts the job or, if it is running, finishes it."""
        job = self.jobs[ticket]
        if job.started or job.cancelled or any(each.outcome for each in job.after):
            self.finish(ticket)
        else:
            job.started = monotonic_ns()

    def finish(self, ticket, error=None):
        assert ticket in self.runnable()
        job = self.jobs.pop(ticket)
        if self.skips and any(each.outcome for each in job.after):
            job.outcome = Halt.SKIPPED
        elif job.cancelled:
            job.outcome = Halt.STOPPED
        else:
            job.started = job.started or monotonic_ns()
            job.outcome = error or self._execute(job.work)
        job.finished, job.work, job.after = True, None, []
        self._report([(ticket, job.outcome, job.started, monotonic_ns())])

    def _execute(self, work):
        if isinstance(work, Launch):
            return self._mix(work.block)
        if isinstance(work, Fill):
            assert self.shares_host_memory or work.memory in self._allocations
            part = work.memory.data[work.offset : work.offset + work.nbytes]
            part.reshape(-1, len(work.pattern))[:] = np.frombuffer(work.pattern, np.uint8)
            return None
        assert isinstance(work, Copy)
        own = [side.memory in self._allocations for side in (work.dst, work.src)]
        assert own == [isinstance(side.memory, DeviceMemory) for side in (work.dst, work.src)]
        if own[0] != own[1]:
            self.copies.append("up" if own[0] else "down")
        width = work.extent[0]
        for to, source in work.rows():
            work.dst.memory.data[to : to + width] = work.src.memory.data[source : source + width]
        return None

    def _mix(self, block):
        items = abi.HEADER.unpack_from(block)[0]
        slots = "<" + abi.POINTER.format[1:] * 2 + "I4xi"
        dst, _, _, src, _, _, salt, astray = struct.unpack_from(slots, block, abi.HEADER.size)
        if astray:
            return clq.KernelFault("mix_in: wrote out of bounds")
        dst, src = (self._words(address, items) for address in (dst, src))
        dst[:] = mixed(dst, src, salt)
        return None

    def _words(self, address, items):
        assert self.shares_host_memory or any(0 <= address - a.address < a.nbytes for a in self._allocations)
        return np.frombuffer((ctypes.c_uint32 * items).from_address(address), np.uint32)


@frozen(eq=False, repr=False, kw_only=True)
class ManualDevice(clq.Device):
    skips: bool = True
    automatic: bool = False
    backends: list = Factory(list)
    _triple = SPIR
    _binary_kind = "manual"

    @property
    def backend(self):
        return self.backends[-1]

    async def _load(self, job, program):
        return Executable(program)

    async def _open(self, report):
        self.backends.append(ManualBackend(self, report))
        return self.backend

    def start(self, event):
        assert event.status == clq.EventStatus.SUBMITTED
        self.backend.step(event._ticket)

    def finish(self, event):
        self.backend.finish(event._ticket)

    def fail(self, event):
        self.backend.finish(event._ticket, clq.KernelFault("failed by hand"))


_CPU = clq.get_devices()[0]


def manual_device(*, separate=False, **changes):
    queries = {field.name: getattr(_CPU, field.name) for field in fields(clq.Device)}
    return evolve(ManualDevice(**queries), spec="manual", host_unified_memory=not separate, **changes)
