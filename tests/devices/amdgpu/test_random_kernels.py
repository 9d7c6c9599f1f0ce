import pytest

import clq
from tests.devices.amdgpu.random_kernels import RandomKernel, differences, inputs


@pytest.mark.parametrize("seed", range(2))
async def test_the_simulator_gives_the_cpus_bits(seed):
    kernel, data = RandomKernel(seed, statements=6), inputs(seed)
    async with clq.open_context(["cpu", "amdgpu:sim"]) as ctx:
        on_cpu, on_gpu = [await kernel.run(ctx, device, data) for device in ctx.devices]
    assert any(output.any() for output in on_cpu)
    assert [differences(*pair).tolist() for pair in zip(on_gpu, on_cpu, strict=True)] == [[]] * len(data)
