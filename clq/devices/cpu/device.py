"""The CPU as a device: what it offers, and how a kernel gets onto it."""

from functools import partial

from attrs import evolve, frozen

from clq.compiler.abi import Facts
from clq.compiler.cpu.code import MAX_WORK_GROUP_SIZE, CpuTarget
from clq.compiler.library.language import EXTENSIONS, FEATURES
from clq.compiler.request import CodegenRequest
from clq.compiler.service import tasks
from clq.compiler.signature import SUB_GROUP_SIZES, WARP_SIZE
from clq.compiler.targets import SPIR
from clq.devices.backend import Backend, Report
from clq.devices.cpu import library
from clq.devices.cpu.backend import CpuBackend
from clq.devices.cpu.executable import CpuExecutable
from clq.devices.cpu.history import Build, History, history_of
from clq.devices.device import Device
from clq.devices.executable import Executable, ProgramState
from clq.devices.host import aligned
from clq.devices.offload import in_thread
from clq.system import machine
from clq.system.shortage import explaining_shortages


@frozen(eq=False, repr=False, kw_only=True)
class CpuDevice(Device):
    """The host's processors. Its kernels are loaded into this process, and work on buffers in place."""

    _width: int | None = None  # work-items in a vector, if not the host's; 1 runs them one at a time

    @property
    def _triple(self) -> str:
        return SPIR

    @property
    def _sanitizes(self) -> bool:
        return True

    @property
    def _binary_kind(self) -> str:
        return "cpu"

    async def _load(self, request: CodegenRequest, program: ProgramState) -> Executable:
        target = await self._target()
        code = await program.generate(tasks.cpu_code, request, target, None)
        if program.variables is None and request.has_variables:
            await _make_variables(request, program)
        # Later builds must agree with it on these.
        legend = code.sanitizer.legend if code.sanitizer else None
        request = evolve(request, pointers_escape=code.pointers is not None, legend=legend)
        quick, history = await in_thread(
            "loading a kernel", lambda: (Build(code, Facts()), self._history(request, target))
        )
        executable = CpuExecutable(program, request, target, quick, history)
        await executable.catch_up()
        return executable

    def _history(self, request: CodegenRequest, target: CpuTarget) -> History:
        return history_of(request, target)

    async def _assembly(self, request: CodegenRequest, program: ProgramState) -> str:
        target = await self._target()
        return await program.generate(tasks.cpu_assembly, request, target)

    async def _open(self, report: Report) -> Backend:
        doing = "opening the CPU device"
        await in_thread(doing, library.load)
        with explaining_shortages(doing):
            return CpuBackend(self.compute_units, report)

    async def _target(self) -> CpuTarget:
        if self._width not in _targets:
            _targets[self._width] = await in_thread("loading LLVM", partial(_prepare, self._width))
        return _targets[self._width]


_targets: dict[int | None, CpuTarget] = {}


def _prepare(width: int | None) -> CpuTarget:
    """Loading LLVM takes too long for the event loop."""
    from clq.compiler.cpu.target import host_target
    from clq.devices.cpu import loader

    loader.prepare()
    return host_target(width)


async def _make_variables(request: CodegenRequest, program: ProgramState) -> None:
    initial = await program.generate(tasks.variables, request.ir)
    if program.variables is None:  # Another kernel of the program may have been quicker.
        variables = aligned(len(initial))
        variables.data[:] = memoryview(initial)
        program.variables = variables


def describe(spec: str, threads: int) -> CpuDevice:
    name, vendor = machine.name_and_vendor()
    memory_bytes = machine.usable_memory()
    return CpuDevice(
        spec=spec,
        name=name,
        vendor=vendor,
        type="cpu",
        compute_units=threads,
        global_mem_size=memory_bytes,
        max_mem_alloc_size=memory_bytes,
        local_mem_size=1 << 20,
        max_constant_buffer_size=memory_bytes,
        max_work_group_size=MAX_WORK_GROUP_SIZE,
        max_work_item_sizes=(MAX_WORK_GROUP_SIZE,) * 3,
        preferred_work_group_size_multiple=16,
        extensions=tuple(name for name in EXTENSIONS if name not in FEATURES),
        features=tuple(FEATURES),
        sub_group_size=WARP_SIZE,
        sub_group_sizes=SUB_GROUP_SIZES,
        image_support=True,
        host_unified_memory=True,
        max_clock_frequency=machine.megahertz(),
        global_mem_cache_size=machine.cache_bytes(),
    )
