"""Solves a Poisson equation by conjugate gradients. All rounds are one event, and none returns to Python."""

from pathlib import Path

import numpy as np
import trio

import clq

SOURCE = Path(__file__).with_suffix(".cl")
GROUP = 16
OPTIONS = f"-DGROUP={GROUP}"


async def record_round(ctx, queue, program, b, goal):
    """One round as a graph, the solution, and a flag that is set once r.r is at most `goal`."""
    x, q, r, p = ctx.zeros(b.shape, b.dtype), ctx.zeros(b.shape, b.dtype), ctx.buffer(b), ctx.buffer(b)
    scalars, done = ctx.buffer(np.array([np.vdot(b, b), 0, 0])), ctx.zeros(1, np.int32)
    graph = queue.record()
    for name, size, group, args in [
        ("apply", b.shape, None, (q, p, len(b))),
        ("find_alpha", GROUP, GROUP, (scalars, p, q, b.size)),
        ("advance", b.size, None, (x, r, p, q, scalars)),
        ("find_beta", GROUP, GROUP, (scalars, done, r, b.size, goal)),
        ("turn", b.size, None, (p, r, scalars)),
    ]:
        await graph.enqueue_nd_range(program.kernel(name), size, group, args=args)
    return graph, x, done


def largest_error(x, b):
    edged = np.pad(x, 1)
    return np.abs(4 * x - edged[:-2, 1:-1] - edged[2:, 1:-1] - edged[1:-1, :-2] - edged[1:-1, 2:] - b).max()


async def main():
    b = np.random.default_rng(1).standard_normal((64, 64))
    async with clq.open_context() as ctx, ctx.queue(order="dataflow") as queue:
        program = ctx.program(SOURCE, options=OPTIONS)
        graph, x, done = await record_round(ctx, queue, program, b, goal=1e-20)
        solving = await queue.enqueue_graph(graph, repeat=1000, until=done)
        checking = await queue.enqueue_host(largest_error, clq.Reads(x), b)  # It waits for the last round.
        print(f"{(await solving).rounds} rounds, and the largest error is {await checking:.0e}")


if __name__ == "__main__":
    trio.run(main)
