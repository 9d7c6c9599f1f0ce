"""Kernels that cannot be widened, or only with care."""

import subprocess
import sys

import numpy as np
import pytest

from tests.compiler.cpu.paths import EAGER, QUICK

ITEMS = 48


async def run(path, body):
    """Returns the output, and the build log."""
    x = np.zeros(ITEMS, np.int32)
    source = f"kernel void k(global int *x) {{ int i = get_global_id(0); {body} }}"
    program = await path.run(source, x.shape, x, local_size=(24,))
    return x.tolist(), program.build_log(program.devices[0])


async def test_irreducible_flow():
    body = """int n = 0;
        if (i & 1) goto middle;
        while (n < i) { n += 1; middle: n += 2; }
        barrier(CLK_LOCAL_MEM_FENCE);
        x[i] = n;"""
    x, log = await run(EAGER, body)
    assert x == [next(n for n in range(2 * (i & 1), 99, 3) if n >= i) for i in range(ITEMS)]
    assert "k: note: runs one work-item at a time, since a goto or switch enters a loop" in log


@pytest.mark.parametrize(
    "acquire",
    [
        "while (atomic_cmpxchg(x, 0, 1)) {}",
        "while (atomic_xchg(x, 1)) {}",
        "while (atomic_cmpxchg(x, x[3], 1) != x[3]) {}",
        "int seen; do seen = atomic_or(x, 0); while (seen || atomic_cmpxchg(x, seen, 1) != seen);",
        "int ticket = atomic_inc(x + 2); while (atomic_add(x + 1, 0) != ticket) {}",
        "int a = 1, b = 1, c = 1, d = 1; while (a) { a = b; b = c; c = d; d = min(d, atomic_xchg(x, 1)); }",
        "int seen[40]; do seen[i % 40] = atomic_xchg(x, 1); while (seen[(i + 40) % 40]);",
        "while (atomic_inc(x + 3)) atomic_dec(x + 3);",
    ],
)
async def test_a_spin_lock(acquire):
    release = "atomic_dec(x + 3);" if "atomic_dec" in acquire else "atomic_xchg(x, 0);"
    x, log = await run(QUICK, f"{acquire} ((volatile global int *)x)[1]++; {release}")
    assert x[:2] == [0, ITEMS]
    assert "since a loop may spin until another work-item acts" in log


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_LOCAL_MEM_FENCE);"])
async def test_a_private_array_larger_than_a_stack(barrier):
    x, log = await run(QUICK, f"int a[9 << 18]; a[i << 15] = i; {barrier} x[i] = a[i << 15] + a[x[i] + 1];")
    assert x == list(range(ITEMS))
    assert "KiB of private memory" in log


@pytest.mark.parametrize("path", [QUICK, EAGER], ids=str)
async def test_a_compare_and_swap_loop_stays_wide(path):
    body = """volatile global int *sum = x + i % 2; int seen;
        do seen = *sum; while (atomic_cmpxchg(sum, seen, as_int(as_float(seen) + i)) != seen);"""
    x, log = await run(path, body)
    assert np.int32(x[:2]).view(np.float32).tolist() == [sum(range(0, ITEMS, 2)), sum(range(1, ITEMS, 2))]
    assert "one work-item at a time" not in log


GROWTH = """
import resource, numpy, trio, clq

SOURCE = '''kernel void k(global int *x) {
    int own[8], i = get_global_id(0); local int shared[64];
    own[i & 7] = shared[get_local_id(0)] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own[x[0]] + shared[1] == -1) x[0] = 1; }'''

async def main():
    async with clq.open_context(["cpu"]) as ctx:
        kernel, x = ctx.program(SOURCE).kernel("k"), ctx.zeros(1, numpy.int32)
        for size in 1 << 14, 1 << 25:
            await (await ctx.queue().enqueue_nd_range(kernel, (size,), (64,), args=(x,)))
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

trio.run(main)
"""


def test_a_launchs_memory_does_not_grow_with_its_global_size():
    small, large = map(int, subprocess.check_output([sys.executable, "-c", GROWTH], timeout=100).split())
    assert large < 1.05 * small


async def test_a_loop_along_each_work_items_own_data_is_noted():
    x, log = await run(QUICK, "for (int t = x[i] + i; t <= i; t++) x[t] = 7;")
    assert x == [7] * ITEMS
    assert "note: the loop round this access takes the work-items in turn" in log
