"""1,000 rounds of the example's conjugate gradients: a repeated replay, against PyOpenCL's loop on a peer."""

import argparse
import sys
import time
from contextlib import ExitStack
from functools import cache
from statistics import median
from typing import Any

import numpy as np

from benchmarks.engines import PEERS, SETTLE_SECONDS, Clq, Peer, engine_process
from examples.conjugate_gradient import GROUP, OPTIONS, SOURCE, record_round

ROUNDS, SAMPLES = 1000, 7
HEAT_SECONDS = 4
NEVER = -1.0  # a goal that no round meets, so that every engine makes all its rounds


@cache
def program_of(engine: Clq | Peer) -> Any:
    if isinstance(engine, Clq):
        return engine.context.program(SOURCE, options=OPTIONS)
    return engine.cl.Program(engine.context, SOURCE.read_text()).build(OPTIONS)


async def in_a_graph(engine: Clq, b: np.ndarray) -> tuple[float, np.ndarray]:
    graph, x, done = await record_round(engine.context, engine.queue, program_of(engine), b, NEVER)
    start = time.perf_counter()
    await (await engine.queue.enqueue_graph(graph, repeat=ROUNDS, until=done))
    return time.perf_counter() - start, await engine.queue.read(x)


async def in_a_loop(engine: Peer, b: np.ndarray) -> tuple[float, np.ndarray]:
    """With the arguments set once, which is PyOpenCL's fastest way."""
    cl, queue, flag, solution = engine.cl, engine.queue, np.zeros(1, np.int32), np.zeros_like(b)
    arrays = solution, solution, b, b, np.array([np.vdot(b, b), 0, 0]), flag
    x, q, r, p, scalars, done = map(engine.argument, arrays)
    n, launches = np.int32(b.size), []
    for name, size, group, args in [
        ("apply", b.shape, None, (q, p, np.int32(len(b)))),
        ("find_alpha", (GROUP,), (GROUP,), (scalars, p, q, n)),
        ("advance", (b.size,), None, (x, r, p, q, scalars)),
        ("find_beta", (GROUP,), (GROUP,), (scalars, done, r, n, np.float64(NEVER))),
        ("turn", (b.size,), None, (p, r, scalars)),
    ]:
        launches.append((kernel := cl.Kernel(program_of(engine), name), size, group))
        kernel.set_args(*args)
    start = time.perf_counter()
    for _ in range(ROUNDS):
        for launch in launches:
            cl.enqueue_nd_range_kernel(queue, *launch)
        cl.enqueue_copy(queue, flag, done)
        if flag[0]:
            break
    seconds = time.perf_counter() - start
    cl.enqueue_copy(queue, solution, x)
    return seconds, solution


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=32, help="of the grid")
    b = np.random.default_rng(1).standard_normal((parser.parse_args().side,) * 2)
    ways = {**dict.fromkeys(PEERS, in_a_loop), "clq": in_a_graph}
    samples: dict[str, list[tuple[float, np.ndarray]]] = {name: [] for name in ways}
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine_process(name)) for name in ways}
        for name, call in engines.items():
            end = time.perf_counter() + HEAT_SECONDS
            while time.perf_counter() < end:
                call(ways[name], b)
        for _ in range(SAMPLES):
            for name, call in engines.items():
                time.sleep(SETTLE_SECONDS)
                samples[name].append(call(ways[name], b))
    seconds = {name: median(time for time, _ in each) for name, each in samples.items()}
    for name in ways:
        print(f"{name:<8}{seconds[name] * 1e3:8.1f} ms")
        if not np.allclose(samples[name][-1][1], samples["clq"][-1][1], rtol=1e-9, atol=1e-9):
            sys.exit(f"{name} and clq found different solutions")
    if PEERS:
        print(
            f"clq takes {seconds['clq'] / min(seconds[name] for name in PEERS):.2f} of the faster peer's time"
        )


if __name__ == "__main__":
    main()
