"""For an owner of an AMD GPU: `pytest tests/devices/amdgpu/on_hardware.py`."""

from tests.devices.amdgpu.any_gpu import AnyGpu


class TestHardware(AnyGpu):
    spec = "amdgpu"
