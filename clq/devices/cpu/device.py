"""The CPU as a device: what it offers, and how a kernel gets onto it."""

from importlib import import_module

import trio
from attrs import frozen

from clq.compiler.cpu.code import MAX_WORK_GROUP_SIZE, CpuTarget
from clq.compiler.job import Job
from clq.compiler.library.language import EXTENSIONS, FEATURES
from clq.compiler.service import tasks
from clq.compiler.targets import SPIR
from clq.devices.backend import Backend, Report
from clq.devices.cpu import library, machine
from clq.devices.cpu.backend import CpuBackend
from clq.devices.cpu.executable import CpuExecutable
from clq.devices.device import Device
from clq.devices.executable import Executable, ProgramState
from clq.devices.host import PHYSICAL_BYTES, aligned


@frozen(eq=False, repr=False, kw_only=True)
class CpuDevice(Device):
    _width: int | None = None  # work-items in a vector, if not the host's; 1 runs them one at a time

    @property
    def _triple(self) -> str:
        return SPIR

    @property
    def _binary_kind(self) -> str:
        return "cpu"

    async def _load(self, job: Job, program: ProgramState) -> Executable:
        target = await self._target()
        code = await program.generate(tasks.cpu_code, job, target, None)
        if program.variables is None and job.has_variables:
            await _make_variables(job, program)
        return CpuExecutable(program, job, target, code)

    async def _assembly(self, job: Job, program: ProgramState) -> str:
        target = await self._target()
        return await program.generate(tasks.cpu_assembly, job, target)

    async def _open(self, report: Report) -> Backend:
        await trio.to_thread.run_sync(library.load, limiter=trio.CapacityLimiter(1))
        return CpuBackend(self.compute_units, report)

    async def _target(self) -> CpuTarget:
        if self._width not in _targets:
            limiter = trio.CapacityLimiter(1)  # Host functions may have taken all of trio's threads.
            _targets[self._width] = await trio.to_thread.run_sync(_prepare, self._width, limiter=limiter)
        return _targets[self._width]


_targets: dict[int | None, CpuTarget] = {}


def _prepare(width: int | None) -> CpuTarget:
    """Loading LLVM takes too long for the event loop."""
    from clq.compiler.cpu.target import host_target

    library.load()
    import_module("clq.devices.cpu.loader").engine()
    return host_target(width)


async def _make_variables(job: Job, program: ProgramState) -> None:
    initial = await program.generate(tasks.variables, job.ir)
    if program.variables is None:  # Another kernel of the program may have been quicker.
        program.variables = aligned(len(initial))
        program.variables.data[:] = memoryview(initial)


def describe(spec: str, threads: int) -> CpuDevice:
    name, vendor = machine.name_and_vendor()
    return CpuDevice(
        spec=spec,
        name=name,
        vendor=vendor,
        type="cpu",
        compute_units=threads,
        global_mem_size=PHYSICAL_BYTES,
        max_mem_alloc_size=PHYSICAL_BYTES,
        local_mem_size=1 << 20,
        max_constant_buffer_size=PHYSICAL_BYTES,
        max_work_group_size=MAX_WORK_GROUP_SIZE,
        max_work_item_sizes=(MAX_WORK_GROUP_SIZE,) * 3,
        preferred_work_group_size_multiple=16,
        extensions=tuple(name for name in EXTENSIONS if name not in FEATURES),
        features=tuple(FEATURES),
        image_support=True,
        host_unified_memory=True,
    )
