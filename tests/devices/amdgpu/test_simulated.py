from tests.devices.amdgpu.any_gpu import AnyGpu


class TestSimulator(AnyGpu):
    spec = "amdgpu:sim"
