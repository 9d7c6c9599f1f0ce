"""Widened code must give the bits of code that runs one work-item at a time."""

from random import Random

import numpy as np
import pytest
import trio
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

from clq.compiler.abi import Facts
from clq.devices.cpu.variants import Tuner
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


@pytest.mark.parametrize("known", [0.5, 0.8])
async def test_a_variant_that_knows_only_some_of_a_launch_gives_the_same_bits(known, monkeypatch):
    rng, all_facts = Random(known), Tuner.facts_of
    kernel = RandomKernel(rng, statements=2)
    wanted = await output(kernel, Path(1, threads=1))

    def some_facts(*args):
        return Facts(tuple(word for word in all_facts(*args).words if rng.random() < known))

    monkeypatch.setattr(Tuner, "facts_of", some_facts)
    np.testing.assert_array_equal(await output(kernel, Path(8, "-clq-eager")), wanted)
