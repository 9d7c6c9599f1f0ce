"""The benchmarks' kernels give NumPy's results, vectorized."""

import pytest

from benchmarks import suites
from benchmarks.engines import Clq
from benchmarks.scaling import generated_kernel

pytestmark = pytest.mark.filterwarnings("error::clq.OutOfBoundsWarning")

KERNELS = [(suite, name) for suite in suites.SUITES for name in suites.kernel_names(suite)]


async def check(ctx, source, name, launch):
    expected = launch.expected()
    assert not launch.agrees(launch.args[0], expected), "a kernel that did nothing would pass"
    outputs = []
    for options in ("", "-clq-eager"):
        engine = Clq(ctx, options)
        engine.load(source, name, launch)
        await engine.run(times=2)  # The benchmarks rely on every launch giving the same output.
        outputs.append(await engine.output())
        assert launch.agrees(outputs[-1], expected), options
        info = await engine.kernel.info()
        assert info.resources["width"] > 1, info.notes
    quick, eager = outputs
    assert quick.tobytes() == eager.tobytes()


@pytest.fixture
def ctx():
    return {"devices": ["cpu"]}


@pytest.mark.parametrize(("suite", "name"), KERNELS)
async def test_kernel(ctx, suite, name):
    await check(ctx, suites.source(suite), name, suites.launch(suite, name, small=True))


async def test_generated_kernel(ctx):
    source, launch = generated_kernel(100, seed=0)
    await check(ctx, source, "generated", launch)
