"""The benchmarks' kernels: clean as they are, and not without any one of their barriers."""

import re

import numpy as np
import pytest

import clq
from benchmarks import suites
from benchmarks.launch import Local
from tests.compiler.sanitizer.support import collecting

pytestmark = pytest.mark.slow

SOURCE = suites.source("yardstick")
BARRIERS = [match.span() for match in re.finditer(r"barrier\(CLK_\w+\)", SOURCE)]


def kernel_at(position):
    return re.findall(r"kernel void (\w+)", SOURCE[:position])[-1]


async def reports(ctx, queue, source, name):
    launch, kernel = (
        suites.launch("yardstick", name, small=True),
        ctx.program(source, options="-clq-sanitize").kernel(name),
    )
    args = [ctx.buffer(each) if isinstance(each, np.ndarray) else each for each in launch.args]
    args = [clq.Local(each.nbytes) if isinstance(each, Local) else each for each in args]
    with collecting() as found:
        await (await queue.enqueue_nd_range(kernel, launch.global_size, launch.local_size, args=args))
    return [type(each) for each in found]


@pytest.mark.parametrize("name", suites.kernel_names("yardstick"))
async def test_a_right_kernel_has_no_report(ctx, queue, name):
    assert await reports(ctx, queue, SOURCE, name) == []


@pytest.mark.parametrize(("start", "end"), BARRIERS, ids=[kernel_at(start) for start, _ in BARRIERS])
async def test_each_barrier_is_missed(ctx, queue, start, end):
    assert clq.RaceWarning in await reports(ctx, queue, SOURCE[:start] + SOURCE[end:], kernel_at(start))
