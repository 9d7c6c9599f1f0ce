"""Estimates pi on a Dask cluster, with a kernel for each block. It needs the extra `dask`.

Give the address of a scheduler to use your own cluster. Otherwise this starts a local one.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client

import clq

SOURCE = """
__kernel void inside(__global uchar *out, __global const float *x, __global const float *y) {
    size_t i = get_global_id(0);
    out[i] = hypot(x[i], y[i]) < 1;
}
"""

if __name__ == "__main__":
    with Client(sys.argv[1]) if sys.argv[1:] else Client(n_workers=2, dashboard_address=None):
        x, y = da.random.default_rng(0).random((2, 8_000_000), np.float32, chunks=(2, 1_000_000))
        inside = clq.dask.map_blocks(SOURCE, "inside", x, y, dtype=np.uint8)
        print(f"pi is about {4 * inside.mean().compute():.3f}")
