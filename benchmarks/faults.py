"""How soon an endless kernel stops, and whether a service outlasts many faults."""

import os
import time
from statistics import median

import numpy as np
import trio

import clq
from benchmarks.builds import resident_bytes

ROUNDS = 20
IDLE_SECONDS = 0.5
FAULTS, WARM_UP_FAULTS = 10_000, 2_000
ITEMS = 1024

ENDLESS = {
    "empty loop": "while (1) {}",
    "loop with barriers": "while (1) barrier(CLK_LOCAL_MEM_FENCE);",
    "spin lock": "while (atomic_cmpxchg(x + 1, 1, 2) != 1) {}",
    "long arithmetic": "float a = get_global_id(0); while (a != -9) a = sin(a); x[1] = a;",
}
SCATTER = """kernel void scatter(global int *out, global const int *places, int value) {
    out[places[get_global_id(0)]] = value + get_global_id(0);
}"""


async def cancel_seconds(ctx: clq.Context, kernel: clq.Kernel) -> float:
    started = np.zeros(2, np.int32)
    event = await ctx.queue().enqueue_nd_range(
        kernel, (1 << 20,), (256,), args=(ctx.buffer(started, copy=False),)
    )
    while not started[0]:
        await trio.sleep(0.01)
    start = time.perf_counter()
    event.cancel()
    await clq.wait_any([event])
    assert isinstance(event.exception(), clq.CommandCancelled)
    return time.perf_counter() - start


async def report_cancellation(ctx: clq.Context) -> None:
    for name, body in ENDLESS.items():
        kernel = ctx.program(f"kernel void k(global int *x) {{ atomic_or(x, 1); {body} }}").kernel("k")
        times = [await cancel_seconds(ctx, kernel) for _ in range(ROUNDS)]
        start = time.process_time()
        await trio.sleep(IDLE_SECONDS)
        busy = (time.process_time() - start) / IDLE_SECONDS
        print(
            f"{name:20} stops in {1e3 * median(times):.2f} ms (at most {1e3 * max(times):.2f});"
            f" afterwards {busy:.1%} of a core"
        )


async def request(ctx: clq.Context, kernel: clq.Kernel, places: np.ndarray, value: int) -> np.ndarray | None:
    try:
        async with ctx.queue() as queue:
            out = ctx.zeros(ITEMS, np.int32)
            await (await queue.enqueue_nd_range(kernel, (ITEMS,), args=(out, ctx.buffer(places), value)))
            return await queue.read(out)
    except clq.KernelFault:
        return None


async def serve(ctx: clq.Context, kernel: clq.Kernel, faults: int) -> None:
    """One client sends good requests while another sends bad ones."""
    places = np.random.default_rng(0).permutation(ITEMS).astype(np.int32)

    async def send_bad() -> None:
        for number in range(faults):
            wrong = places.copy()
            wrong[number % ITEMS] = ITEMS + number
            assert await request(ctx, kernel, wrong, number) is None

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send_bad)
        for number in range(faults):
            answer = await request(ctx, kernel, places, number)
            assert answer is not None and (answer[places] == number + np.arange(ITEMS)).all()


async def report_service(ctx: clq.Context) -> None:
    kernel = ctx.program(SCATTER).kernel("scatter")
    await serve(ctx, kernel, WARM_UP_FAULTS)
    before = resident_bytes(os.getpid())
    await serve(ctx, kernel, FAULTS)
    after = resident_bytes(os.getpid())
    print(
        f"{FAULTS} faults among {FAULTS} good requests, all answered rightly;"
        f" resident memory went from {before / 2**20:.1f} to {after / 2**20:.1f} MiB"
    )


async def report() -> None:
    async with clq.open_context(["cpu"]) as ctx:
        await report_cancellation(ctx)
        await report_service(ctx)


def main() -> None:
    trio.run(report)


if __name__ == "__main__":
    main()
