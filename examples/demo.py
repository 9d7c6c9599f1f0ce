"""Finds the edges in a full-HD frame with the three kernels of edges.cl, then catches a classic mistake.

Run it as `make demo`.
"""

import time
from functools import reduce
from pathlib import Path
from statistics import median

import numpy as np
import trio

import clq

WIDTH, HEIGHT = 1920, 1080
TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16
FRAMES = 20


def edges_in_numpy(rgba: np.ndarray) -> np.ndarray:
    grey = np.pad(rgba[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32), 2, "edge")
    rows = reduce(np.add, (tap * grey[:, x : x + WIDTH] for x, tap in enumerate(TAPS)))
    smooth = np.pad(reduce(np.add, (tap * rows[y : y + HEIGHT] for y, tap in enumerate(TAPS))), 1, "edge")
    across, down = smooth[:, 2:] - smooth[:, :-2], smooth[2:] - smooth[:-2]
    across = across[:-2] + 2 * across[1:-1] + across[2:]
    down = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return np.asarray(np.sqrt(across * across + down * down))


def time_numpy(rgba: np.ndarray) -> float:
    start = time.perf_counter()
    edges_in_numpy(rgba)
    return time.perf_counter() - start


async def main() -> None:
    rgba = np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    async with clq.open_context() as ctx:
        # Without -clq-eager, the first frames would run quickly built code while the best is being built.
        queue, program = ctx.queue(), ctx.program(Path(__file__).with_name("edges.cl"), options="-clq-eager")
        frame, taps, size = ctx.buffer(rgba), ctx.buffer(TAPS), (WIDTH, HEIGHT)
        grey, smooth, edges = (ctx.empty((HEIGHT, WIDTH), np.float32) for _ in range(3))

        async def time_pipeline() -> float:
            start = time.perf_counter()
            await queue.enqueue_nd_range(program.kernel("grey"), (WIDTH * HEIGHT,), args=(grey, frame))
            await queue.enqueue_nd_range(program.kernel("blur"), size, args=(smooth, grey, taps, *size))
            await queue.enqueue_nd_range(program.kernel("sobel"), size, args=(edges, smooth, *size))
            await queue.finish()
            return time.perf_counter() - start

        print(f"grey -> blur -> sobel on {WIDTH} x {HEIGHT} pixels, on {ctx.devices[0].name}\n")
        print(f"  first frame, with builds {await time_pipeline() * 1e3:8.1f} ms", flush=True)
        ours = median([await time_pipeline() for _ in range(FRAMES)])
        theirs = median(time_numpy(rgba) for _ in range(5))
        print(f"  later frames             {ours * 1e3:8.1f} ms, with every access checked")
        print(f"  the same in NumPy        {theirs * 1e3:8.1f} ms, {theirs / ours:.1f} times as long")
        np.testing.assert_allclose(await queue.read(edges), edges_in_numpy(rgba), atol=1e-3)
        print("  The results agree.\n")

        print("Now a mistake: the range is rounded up to 16 x 16 groups, but sobel has no `if (y < height)`.")
        print("A driver would write past the buffer in silence. clq stops the write, and says:\n")
        rounded_up = WIDTH, HEIGHT + -HEIGHT % 16
        await queue.enqueue_nd_range(
            program.kernel("sobel"), rounded_up, (16, 16), args=(edges, smooth, *size)
        )
        try:
            await queue.finish()
        except clq.KernelFault as fault:
            print(fault)


if __name__ == "__main__":
    trio.run(main)
