"""A launch's cost under asyncio and clq.blocking beside trio's, and on a driver beside PyOpenCL's own."""

import argparse
import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import trio

import clq
from benchmarks.engines import PEERS, PEERS_HOME

SOURCE = "__kernel void bump(__global int *x, int by) { x[get_global_id(0)] += by; }"
SIZE = (64,)
CHAINED, TRIPS, ROUNDS = 10_000, 500, 15

Costs = tuple[float, float]  # seconds for a chained launch, and for a launch and its wait


async def awaiting(device: str) -> Costs:
    async with clq.open_context(device) as ctx:
        queue, kernel, x = ctx.queue(), ctx.program(SOURCE).kernel("bump"), ctx.zeros(SIZE, np.int32)

        async def cost(chains: int, length: int) -> float:
            start = time.perf_counter()
            for _ in range(chains):
                for _ in range(length):
                    event = await queue.enqueue_nd_range(kernel, SIZE, SIZE, args=(x, 1))
                await event
            return (time.perf_counter() - start) / (chains * length)

        await cost(2, 500)
        return await cost(1, CHAINED), await cost(TRIPS, 1)


async def slowdown_of_builds() -> float:
    """A new kernel's first launch beside a stream of launches, over its time alone."""
    async with clq.open_context("cpu") as ctx:
        queue, kernel, x = ctx.queue(), ctx.program(SOURCE).kernel("bump"), ctx.zeros(SIZE, np.int32)

        async def first_launch(is_busy: bool) -> float:
            start = time.perf_counter()
            new = ctx.program(SOURCE.replace("+= by", f"+= by + {time.time_ns()}")).kernel("bump")
            event = await ctx.queue().enqueue_nd_range(new, SIZE, args=(ctx.zeros(SIZE, np.int32), 1))
            while is_busy and not event.done:
                await queue.enqueue_nd_range(kernel, SIZE, SIZE, args=(x, 1))
            await event
            return time.perf_counter() - start

        return median([await first_launch(True) / await first_launch(False) for _ in range(ROUNDS)])


def _costs(launch: Callable[[], clq.blocking.Event]) -> Costs:
    def cost(chains: int, length: int) -> float:
        start = time.perf_counter()
        for _ in range(chains):
            for _ in range(length):
                event = launch()
            event.wait()
        return (time.perf_counter() - start) / (chains * length)

    cost(2, 500)
    return cost(1, CHAINED), cost(TRIPS, 1)


def blocking() -> Costs:
    with clq.blocking.open_context("cpu") as ctx:
        queue, kernel, x = ctx.queue(), ctx.program(SOURCE).kernel("bump"), ctx.zeros(SIZE, np.int32)
        return _costs(partial(queue.enqueue_nd_range, kernel, SIZE, SIZE, args=(x, 1)))


def pyopencl(spec: str) -> Costs:
    import pyopencl as cl

    with clq.blocking.open_context(spec) as ctx:
        name = ctx.devices[0].name
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    context = cl.Context([next(device for device in devices if device.name.strip() == name)])
    kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "bump")
    kernel.set_scalar_arg_dtypes([None, np.int32])
    x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(SIZE, np.int32))
    return _costs(partial(kernel, cl.CommandQueue(context), SIZE, SIZE, x, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", metavar="SPEC", help="an opencl: device, in PoCL's place")
    driver = parser.parse_args().driver
    # Each with the row that it is measured against, and the most that a chained launch may take of that.
    rows: dict[str, tuple[Callable[[], Costs], str, float]] = {
        "trio": (lambda: trio.run(awaiting, "cpu"), "trio", 1),
        "asyncio": (lambda: asyncio.run(awaiting("cpu")), "trio", 1.5),
        "clq.blocking": (blocking, "trio", 3),
    }
    if driver is None and "pocl" in PEERS:
        os.environ["OCL_ICD_VENDORS"], driver = str(PEERS_HOME / "icd/pocl"), "opencl:portable"
    if driver:
        rows["PyOpenCL"] = (partial(pyopencl, driver), "PyOpenCL", 1)
        rows[driver] = (partial(trio.run, awaiting, driver), "PyOpenCL", 3)
    rounds = [{name: measure() for name, (measure, _, _) in rows.items()} for _ in range(ROUNDS)]
    chained, trip = ({name: median(each[name][n] for each in rounds) for name in rows} for n in (0, 1))
    print(f"{'':<16}{'round trip':>12}{'chained':>12}")
    for name, (_, base, most) in rows.items():
        times = median(each[name][0] / each[base][0] for each in rounds)  # by round, since the machine drifts
        ratio = f"{times:7.2f} times {base}'s; the target is {most}" * (name != base)
        print(f"{name:<16}{trip[name] * 1e6:9.1f} us{chained[name] * 1e6:9.1f} us{ratio}")
    slowdowns = trio.run(slowdown_of_builds), asyncio.run(slowdown_of_builds())
    print("a first launch beside others takes {:.1f} times as long, {:.1f} under asyncio".format(*slowdowns))


if __name__ == "__main__":
    main()
