"""The least that runs a kernel, and what a mistake looks like."""

import numpy as np
import trio

import clq

SOURCE = """
__kernel void scale(__global float *x, float by) { x[get_global_id(0)] *= by; }
"""


async def main() -> None:
    async with clq.open_context() as ctx:
        queue = ctx.queue()
        scale = ctx.program(SOURCE).kernel("scale")  # nothing is built yet
        x = ctx.buffer(np.arange(1024, dtype=np.float32))
        done = await queue.enqueue_nd_range(scale, (1024,), args=(x, 2.0))
        print(await queue.read(x, wait_for=[done]))

        bad = await queue.enqueue_nd_range(scale, (1024,), args=(x,))
        print(bad.exception())


if __name__ == "__main__":
    trio.run(main)
