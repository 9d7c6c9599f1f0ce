"""OpenCL C 3.0 lets the last group of an axis be smaller, also where the kernel requires a size."""

import numpy as np
import pytest

import clq

SOURCE = """
kernel __attribute__((reqd_work_group_size(3, 5, 1))) void k(global int4 *out) {
    out[get_global_linear_id()] =
        (int4)(get_local_size(0), get_local_size(1), get_enqueued_local_size(0), work_group_reduce_add(1));
}"""


@pytest.mark.parametrize(
    ("spec", "options"),
    [("cpu", ""), ("cpu", "-clq-eager"), pytest.param("amdgpu:sim", "", marks=pytest.mark.slow)],
)
async def test_a_required_size_need_not_divide_the_global_size(spec, options):
    async with clq.open_context([spec]) as ctx:
        kernel = ctx.program(SOURCE, options=f"-cl-std=CL3.0 {options}").kernel("k")
        queue, out = ctx.queue(), ctx.zeros((7, 4, 4), np.int32)
        await queue.enqueue_nd_range(kernel, (4, 7), (3, 5), args=(out,))
        wanted = [[[x, y, 3, x * y] for x in (3, 3, 3, 1)] for y in (5, 5, 5, 5, 5, 2, 2)]
        assert (await queue.read(out)).tolist() == wanted
