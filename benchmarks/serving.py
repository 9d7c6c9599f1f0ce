"""Whether memory stays flat in the example web service, and in a Dask cluster's workers."""

import asyncio
import gc
import resource

import dask.array as da
import numpy as np
import psutil
from distributed import Client

import clq
from examples import web_service

WARM_UP_CROWDS, CROWDS = 10, 50
BLOCK, FEW_BLOCKS = 1 << 20, 40
SOURCE = """
__kernel void twice(__global double *y, __global const double *x) {
    y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
"""


async def service() -> None:
    async def megabytes_after(crowds: int) -> float:
        for _ in range(crowds):
            await web_service.crowd(url)
        gc.collect()
        return float(psutil.Process().memory_info().rss / 1e6)

    async with web_service.serve() as url:
        before, after = await megabytes_after(WARM_UP_CROWDS), await megabytes_after(CROWDS)
    print(f"service and clients: {before:.1f} MB when warm, {after:.1f} MB after {CROWDS} more crowds of 200")


def cluster() -> None:
    def peak_after(blocks: int) -> int:
        ones = da.ones(blocks * BLOCK, chunks=BLOCK, dtype=np.float64)
        assert clq.dask.map_blocks(SOURCE, "twice", ones).sum().compute() == 2 * blocks * BLOCK
        return int(max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()))

    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
        few, many = peak_after(FEW_BLOCKS), peak_after(10 * FEW_BLOCKS)
    print(f"a worker's peak over ten times as many blocks: {many / few:.2f} times; the target is 1.5")


def main() -> None:
    asyncio.run(service())
    cluster()


if __name__ == "__main__":
    main()
