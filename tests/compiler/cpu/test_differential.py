"""Widened code must give the bits of code that runs one work-item at a time."""

import numpy as np
import pytest
import trio
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

from tests.compiler.cpu.paths import Path
from tests.compiler.cpu.random_kernels import RandomKernel

pytestmark = pytest.mark.filterwarnings("error::clq.OutOfBoundsWarning")


async def output(kernel, path):
    async with path.open_context() as ctx:
        return await kernel.run(ctx, path.options)


@pytest.mark.parametrize("width", [4, 8, 16])
@pytest.mark.parametrize("variant", ["", "-clq-eager"], ids=["quick", "eager"])
def test_every_path_gives_the_same_bits(width, variant):
    # Each example costs two builds, which is too much for shrinking.
    @seed(f"{width}{variant}")
    @settings(
        max_examples=3,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True), st.sampled_from(["", "-clq-unchecked"]), st.sampled_from([3, 1]))
    def check(rng, checks, threads):
        kernel = RandomKernel(rng, statements=3)
        note(f"{kernel.geometry}, n = {kernel.n}\n{kernel.source}")
        wanted = trio.run(output, kernel, Path(1, threads=1))
        np.testing.assert_array_equal(
            trio.run(output, kernel, Path(width, f"{variant} {checks}", threads)), wanted
        )

    check()
