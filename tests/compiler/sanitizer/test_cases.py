"""Each kind of mistake is found on each way through the compiler, and its cure is not."""

import numpy as np
import pytest

from tests.compiler.cpu.paths import EAGER, ONE_AT_A_TIME, QUICK, Path
from tests.compiler.sanitizer import model
from tests.compiler.sanitizer.cases import CASES
from tests.compiler.sanitizer.support import sanitize, summary

_QUICK_CASES = ("a shared base", "two groups write", "the last group", "a sum in local memory", "a member")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in _QUICK_CASES)) for name in CASES]
)
async def test_a_kernel_gets_its_reports(name):
    source, reports = CASES[name]
    assert summary(await sanitize(source)) == set(reports)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
async def test_reports_depend_on_no_width_or_build(name):
    source, reports = CASES[name]
    found = [await sanitize(source, path=path) for path in (ONE_AT_A_TIME._replace(threads=1), EAGER)]
    assert summary(found[0]) == summary(found[1]) == set(reports)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a shared base", "an update", "no barrier", "a shift in place", "an array"])
async def test_nor_do_the_work_items_that_they_name(name):
    paths = [ONE_AT_A_TIME, QUICK, EAGER, Path(16, threads=4)]
    found = [[str(each) for each in await sanitize(CASES[name][0], 512, path=path)] for path in paths]
    assert found[0] and found.count(found[0]) == len(paths)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 1)) for seed in range(30)]
)
async def test_random_kernels_against_the_model(seed):
    await model.check(seed, launches=4)


@pytest.mark.parametrize("group", [(1, 1), (2, 1), (5, 3)])
async def test_an_async_copy_copies_every_element(group):
    source = """kernel void k(global int *out, global const int *in) {
        local int t[37];
        event_t copied = async_work_group_copy(t, in, 37, 0);
        wait_group_events(1, &copied);
        copied = async_work_group_strided_copy(out, t, 37, 2, 0);
        wait_group_events(1, &copied);
    }"""
    out, given = np.zeros(74, np.int32), np.arange(1, 38, dtype=np.int32)
    await QUICK.run(source, group, out, given, local_size=group, options="-clq-sanitize -clq-strict")
    assert out.reshape(-1, 2).tolist() == [[each, 0] for each in given]
