"""An AMD GPU as a device."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from attrs import frozen

from clq.compiler.amdgpu.chips import MAX_WORK_GROUP_SIZE, Chip
from clq.compiler.library.language import EXTENSIONS, FEATURES
from clq.compiler.request import CodegenRequest
from clq.compiler.service import tasks
from clq.compiler.targets import AMDGCN
from clq.devices.amdgpu.backend import AmdBackend
from clq.devices.amdgpu.executable import AmdExecutable, Resident
from clq.devices.amdgpu.gpu import Gpu, as_failure
from clq.devices.backend import Backend, Report
from clq.devices.device import Device
from clq.devices.executable import Executable, ProgramState
from clq.devices.offload import in_thread
from clq.errors import Error, ErrorCode
from clq.system.shortage import explaining_shortages

T = TypeVar("T")


async def _in_thread(doing: str, work: Callable[[], T]) -> T:
    try:
        return await in_thread(doing, work)
    except Exception as raised:
        failure = as_failure(raised)
    raise failure


@frozen(eq=False, repr=False, kw_only=True)
class AmdDevice(Device):
    """A GPU, the simulator, or a chip that programs are only built for."""

    _chip: Chip
    _gpu: Gpu | None  # None if it only builds

    @property
    def _triple(self) -> str:
        return AMDGCN

    @property
    def _binary_kind(self) -> str:
        return f"amdgpu:{self._chip.name}"

    async def _load(self, request: CodegenRequest, program: ProgramState) -> Executable:
        code = await program.generate(tasks.amd_code, request, self._chip)
        if self._gpu is None:
            return AmdExecutable(program, code, self._chip, None)
        if program.variables is None and request.has_variables:
            initial = await program.generate(tasks.variables, request.ir)
            program.variables = program.variables or Resident(initial or bytes(1))
        descriptor = await _in_thread("loading a kernel", partial(self._gpu.load, code.code_object))
        return AmdExecutable(program, code, self._chip, descriptor)

    async def _assembly(self, request: CodegenRequest, program: ProgramState) -> str:
        return await program.generate(tasks.amd_assembly, request, self._chip)

    async def _open(self, report: Report) -> Backend:
        if self._gpu is None:
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, f"{self.spec!r} only builds")
        doing = f"opening {self.name}"
        stream = await _in_thread(doing, self._gpu.open_stream)
        try:
            with explaining_shortages(doing):
                return AmdBackend(self._gpu, stream, report)
        except Error:
            stream.close()
            raise


def make_device(spec: str, name: str, chip: Chip, gpu: Gpu | None, units: int, memory_bytes: int) -> Device:
    return AmdDevice(
        spec=spec,
        name=name,
        vendor="AMD",
        type="gpu",
        compute_units=units,
        global_mem_size=memory_bytes,
        max_mem_alloc_size=memory_bytes,
        local_mem_size=chip.local_bytes,
        max_constant_buffer_size=memory_bytes,
        max_work_group_size=MAX_WORK_GROUP_SIZE,
        max_work_item_sizes=(MAX_WORK_GROUP_SIZE,) * 3,
        preferred_work_group_size_multiple=chip.wave_size,
        extensions=tuple(name for name in EXTENSIONS if name not in FEATURES),
        features=FEATURES,
        sub_group_size=chip.wave_size,
        sub_group_sizes=chip.sub_group_sizes,
        image_support=True,
        available=gpu is not None,
        chip=chip,
        gpu=gpu,
    )
