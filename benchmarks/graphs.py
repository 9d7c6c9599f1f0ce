"""How the event graph scales: time with the number of commands, memory, and how soon a kernel stops."""

import argparse
import gc
import multiprocessing
import os
import time
import tracemalloc
import warnings
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import trio

import clq
from benchmarks.builds import resident_bytes

SOURCE = """
__kernel void bump(__global int *x, int at) { x[at + get_global_id(0)] += 1; }
__kernel void endless(volatile __global int *x) { x[0] = 1; while (x[0]) {} }
"""
SHAPES = ("chain", "fan-out", "fan-in", "dataflow")
COMMANDS_PER_REQUEST = 5


async def built(ctx: clq.Context) -> clq.Kernel:
    bump = ctx.program(SOURCE).kernel("bump")
    await (await ctx.queue().enqueue_nd_range(bump, 1, args=(ctx.zeros(1, np.int32), 0)))
    return bump


async def enqueue_shape(
    ctx: clq.Context, bump: clq.Kernel, shape: str, x: clq.Buffer, gate: clq.Event
) -> None:
    """Every command is behind `gate`, so that all of them are pending at once."""
    count = len(x)
    queue = ctx.queue(order={"chain": "in_order", "dataflow": "dataflow"}.get(shape, "out_of_order"))
    root = await queue.enqueue_fill(x, 0, wait_for=[gate])
    events = []
    for n in range(count):
        if shape == "dataflow":
            at = n * 7919 % count  # every slice, out of order
            await queue.enqueue_nd_range(bump, 1, args=(x[at : at + 1], 0))
        else:
            wait_for = () if shape == "chain" else [root]
            event = await queue.enqueue_nd_range(bump, 1, args=(x, n), wait_for=wait_for)
            events += [event] * (shape == "fan-in")
    if events:
        await queue.enqueue_marker(wait_for=events)


async def seconds_for(shape: str, count: int) -> float:
    async with clq.open_context(["cpu"]) as ctx:
        bump, gate = await built(ctx), ctx.user_event()
        counts = np.empty(count, np.int32)
        start = time.thread_time()
        await enqueue_shape(ctx, bump, shape, ctx.buffer(counts, copy=False), gate)
        gate.complete()
    seconds = time.thread_time() - start
    assert (counts == 1).all()
    return seconds


async def bytes_per_pending_command(shape: str, count: int) -> float:
    async with clq.open_context(["cpu"]) as ctx:
        bump, gate = await built(ctx), ctx.user_event()
        tracemalloc.start()
        await enqueue_shape(ctx, bump, shape, ctx.zeros(count, np.int32), gate)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        gate.complete()
    return held / count


async def service_growth(commands: int) -> int:
    """Of twenty requests, one faults, one is invalid and one is given up."""
    warnings.simplefilter("ignore", clq.OutOfBoundsWarning)
    async with clq.open_context(["cpu"]) as ctx:
        bump = await built(ctx)

        async def serve(requests: int) -> int:
            for n in range(requests):
                with suppress(clq.Error), trio.CancelScope() as scope:
                    async with ctx.queue() as queue:
                        x = ctx.buffer(np.full(64, n, np.int32))
                        for _ in range(COMMANDS_PER_REQUEST - 1):
                            await queue.enqueue_nd_range(bump, 64, args=(x, {0: 1, 1: 0.5}.get(n % 20, 0)))
                        if n % 20 == 2:
                            scope.cancel()
                        assert (await queue.read(x))[-1] == n + COMMANDS_PER_REQUEST - 1
                        continue
                assert n % 20 <= 2, "a good request failed"
            gc.collect()
            return resident_bytes(os.getpid())

        requests = commands // COMMANDS_PER_REQUEST
        before = await serve(requests // 20)
        return await serve(requests) - before


async def stopping() -> tuple[float, float]:
    """The worst time from `cancel` until the event is done, and the share of a CPU used afterwards."""
    async with clq.open_context(["cpu"]) as ctx:
        endless, worst = ctx.program(SOURCE).kernel("endless"), 0.0
        for _ in range(20):
            flag = np.zeros(1, np.int32)
            event = await ctx.queue().enqueue_nd_range(endless, 1 << 20, args=[ctx.buffer(flag, copy=False)])
            while not flag[0]:
                await trio.sleep(0.01)
            start = time.perf_counter()
            event.cancel()
            await clq.wait_any([event])
            worst = max(worst, time.perf_counter() - start)
        start = time.process_time()
        await trio.sleep(1)
        return worst, time.process_time() - start


def alone(function: Callable[..., Awaitable[Any]], *args: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(trio.run, function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=1_000_000)
    count = parser.parse_args().commands
    for shape in SHAPES:
        few, many = (alone(seconds_for, shape, each) for each in (count // 10, count))
        held = alone(bytes_per_pending_command, shape, min(count, 20_000))
        print(
            f"{shape:<9} {count:,} commands take {many:.1f} s of the host's thread, {many / few:.1f} times"
            f" a tenth as many (at most 12); a pending one holds {held:.0f} bytes (under 2,000)",
            flush=True,
        )
    growth = alone(service_growth, count)
    print(f"a service grows by {growth / 1e6:.2f} MB over {count:,} commands (under 5)", flush=True)
    worst, busy = alone(stopping)
    print(f"an endless kernel stops within {worst * 1e3:.1f} ms (50), and then {busy:.2%} of a CPU is used")


if __name__ == "__main__":
    main()
