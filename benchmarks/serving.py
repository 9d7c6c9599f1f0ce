"""Whether memory stays flat in the example web service, and in a Dask cluster's workers."""

import asyncio
import gc
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask.array as da
import numpy as np
import psutil
from distributed import Client

import clq
from examples import web_service

READINGS, CROWDS, CLIENTS = 8, 20, 200
SETTLING_SECONDS = 0.2  # for the last connections to close
BLOCK, FEW_BLOCKS = 1 << 20, 40
SOURCE = """
__kernel void twice(__global double *y, __global const double *x) {
    y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
"""


def crowds(url: str) -> None:
    for _ in range(CROWDS):
        assert asyncio.run(web_service.crowd(url, CLIENTS))["got the right answer"] == 0.8 * CLIENTS


async def service() -> None:
    """The clients have a process of their own. Resident memory also follows the allocator's free lists."""
    print(f"{'requests':>8}{'resident MB':>14}{'allocated blocks':>19}")
    with ProcessPoolExecutor(1, get_context("spawn")) as clients:
        async with web_service.serve() as url:
            for reading in range(1, READINGS + 1):
                await asyncio.wrap_future(clients.submit(crowds, url))
                await asyncio.sleep(SETTLING_SECONDS)
                gc.collect()
                megabytes, blocks = psutil.Process().memory_info().rss / 1e6, sys.getallocatedblocks()
                print(f"{reading * CROWDS * CLIENTS:8,}{megabytes:14.1f}{blocks:19,}", flush=True)


def peak_bytes() -> int:
    """Not `ru_maxrss`, which starts at the size of the process that spawned this one."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def cluster() -> None:
    def peak_after(blocks: int) -> int:
        ones = da.ones(blocks * BLOCK, chunks=BLOCK, dtype=np.float64)
        assert clq.dask.map_blocks(SOURCE, "twice", ones).sum().compute() == 2 * blocks * BLOCK
        return int(max(client.run(peak_bytes).values()))

    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
        few, many = peak_after(FEW_BLOCKS), peak_after(10 * FEW_BLOCKS)
    print(f"a worker's peak: {few / 1e6:.0f} MB for {FEW_BLOCKS} blocks")
    print(f"  for ten times as many: {many / 1e6:.0f} MB, {many / few:.2f} times that (target: at most 1.5)")


def main() -> None:
    asyncio.run(service())
    cluster()


if __name__ == "__main__":
    main()
