"""From what follows "amdgpu:" to a device."""

from clq.compiler.amdgpu.chips import CHIPS
from clq.devices.amdgpu.device import make_device
from clq.devices.amdgpu.hsa.gpu import HardwareGpu
from clq.devices.amdgpu.hsa.runtime import runtime
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.system.machine import usable_memory
from clq.system.shortage import Shortage


def from_spec(detail: str) -> Device:
    if detail == "sim":
        return _simulator()
    if detail in CHIPS:
        return make_device(f"amdgpu:{detail}", f"{detail} (builds only)", CHIPS[detail], None, 0, 0)
    if not detail or detail.isdecimal():
        return _hardware(int(detail or 0))
    raise Error(
        ErrorCode.DEVICE_NOT_FOUND,
        f"no device {'amdgpu:' + detail!r}; after the colon goes a GPU's number, 'sim', "
        f"or a chip to build for: {', '.join(CHIPS)}",
    )


def discover() -> list[Device]:
    try:
        agents = runtime().gpus
    except Shortage:
        raise
    except Error:
        return []
    return [_hardware(number) for number, agent in enumerate(agents) if agent.chip in CHIPS]


def _simulator() -> Device:
    # Its tables take a moment to build, which only its users should pay.
    from clq.devices.amdgpu.sim.gpu import SimulatedGpu

    return make_device(
        "amdgpu:sim", "gfx1100 simulator", CHIPS["gfx1100"], SimulatedGpu(), 1, usable_memory()
    )


def _hardware(number: int) -> Device:
    rocm = runtime()
    if number >= len(rocm.gpus):
        raise Error(ErrorCode.DEVICE_NOT_FOUND, f"no AMD GPU number {number}: ROCm finds {len(rocm.gpus)}")
    agent = rocm.gpus[number]
    if agent.chip not in CHIPS:
        message = f"{agent.name} is a {agent.chip}, and clq builds only for {', '.join(CHIPS)}"
        raise Error(ErrorCode.DEVICE_NOT_FOUND, message)
    name, gpu = f"{agent.name} ({agent.chip})", HardwareGpu(rocm, agent)
    return make_device(
        f"amdgpu:{number}", name, CHIPS[agent.chip], gpu, agent.compute_units, agent.pool_bytes
    )
