import numpy as np

from clq.compiler.frontend import compile_source
from clq.compiler.passes.pipeline import prepare

SOURCE = """
__constant int a[] = {1, 2, 3}, b[] = {40, 50, 60};
int sum(__constant int *p, int n) { int total = 0; while (n--) total += *p++; return total; }
__kernel void k(__global int *x, int n) {
    __global int *last = 0;
    for (__global int *p = x; p < x + n; p++) if (*p) last = p;
    if (last) *last = sum(a, n) + sum(b, n);
}"""


def test_a_walking_pointer_keeps_its_object():
    kernel = prepare(compile_source(SOURCE).request("k"), {}, fused=True, thorough=False)
    loads = [instr.args[0] for instr in kernel.function.instructions() if instr.op == "load"]
    assert len(loads) == len(set(loads)) == 3


async def test_a_walking_pointer_may_start_as_null(ctx, queue):
    for given, want in ([1, 1, 0], [1, 156, 0]), ([0, 0, 0], [0, 0, 0]):
        x = ctx.buffer(np.array(given, np.int32))
        await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("k"), (1,), args=(x, 3))
        assert (await queue.read(x)).tolist() == want
