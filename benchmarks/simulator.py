"""The AMD simulator: saxpy beside NumPy, and its memory for few and for many work-groups."""

import time
import tracemalloc

import numpy as np
import trio

import clq

ITEMS, ROUNDS = 1 << 20, 9
SOURCE = """
__kernel void saxpy(__global float *out, __global const float *x, __global const float *y, float a) {
    size_t i = get_global_id(0);
    out[i] = a * x[i] + y[i];
}
__kernel void last_group(__global uint *last) {
    if (get_local_id(0) == 0) atomic_max(last, get_group_id(0));
}
"""


async def compare_saxpy(ctx: clq.Context) -> None:
    x, y = np.random.default_rng(1).random((2, ITEMS), np.float32)
    queue, saxpy = ctx.queue(), ctx.program(SOURCE).kernel("saxpy")
    args = ctx.empty(ITEMS, np.float32), ctx.buffer(x), ctx.buffer(y), 2.0
    want = np.empty_like(x)
    simulated, native = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        await (await queue.enqueue_nd_range(saxpy, (ITEMS,), args=args))
        simulated.append(time.perf_counter() - start)
        for _ in range(ROUNDS):
            start = time.perf_counter()
            np.add(np.multiply(x, 2, out=want), y, out=want)
            native.append(time.perf_counter() - start)
    np.testing.assert_array_equal(await queue.read(args[0]), want)
    ours, theirs = min(simulated), min(native)
    print(f"saxpy on 2^20 work-items: {ours * 1e3:.0f} ms, NumPy {theirs * 1e3:.2f} ms")
    print(f"  {ours / theirs:.0f} times NumPy's time (target: at most 300)")


async def measure_memory(ctx: clq.Context) -> None:
    queue, kernel, last = ctx.queue(), ctx.program(SOURCE).kernel("last_group"), ctx.zeros(1, np.uint32)
    await (await queue.enqueue_nd_range(kernel, (256,), (256,), args=(last,)))
    for groups in (1 << 8, 1 << 11, 1 << 14):
        tracemalloc.start()
        await (await queue.enqueue_nd_range(kernel, (256 * groups,), (256,), args=(last,)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert await queue.read(last) == groups - 1
        print(f"peak memory of {groups:>6} groups: {peak / 1e6:.1f} MB")


async def run() -> None:
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        await compare_saxpy(ctx)
        await measure_memory(ctx)


def main() -> None:
    trio.run(run)


if __name__ == "__main__":
    main()
