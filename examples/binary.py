"""Saves a program as a binary, then runs it in another process, which never sees the source.

Run it as `python examples/binary.py`.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trio

import clq

SOURCE = """
typedef struct { float2 position, velocity; } particle;

kernel void advance(global particle *particles, float seconds) {
    global particle *p = &particles[get_global_id(0)];
    p->velocity.y -= GRAVITY * seconds;
    p->position += p->velocity * seconds;
}
"""


async def save(path: Path) -> None:
    async with clq.open_context() as ctx:
        program = ctx.program(SOURCE, options="-DGRAVITY=9.81f")
        path.write_bytes(await program.binary())
    print(f"saved {path.stat().st_size} bytes", flush=True)


async def load(path: Path) -> None:
    async with clq.open_context() as ctx:
        program = ctx.program_from_binary({ctx.devices[0]: path.read_bytes()})
        advance, queue = program.kernel("advance"), ctx.queue()

        # The binary knows its structs and its parameters, as the source does.
        particles = ctx.zeros(1000, await program.dtype("particle"))
        for _ in range(100):
            await queue.enqueue_nd_range(advance, particles.shape, args=(particles, 0.01))
        heights = (await queue.read(particles))["position"][:, 1]
        np.testing.assert_allclose(heights, -9.81 / 2, rtol=0.02)
        print(f"after a second of free fall: {heights[0]:.2f} m")

        mistake = await queue.enqueue_nd_range(advance, particles.shape, args=(particles,))
        print(f"a launch that leaves an argument out: {mistake.exception()}")


def main() -> None:
    if len(sys.argv) > 1:
        trio.run(load, Path(sys.argv[1]))
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "particles.clq")
        trio.run(save, path)
        subprocess.run([sys.executable, __file__, path], check=True)


if __name__ == "__main__":
    main()
