"""How clq scales: with a kernel's length, with a scalar that keeps changing, and with threads."""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from statistics import median

import numpy as np
import trio

from benchmarks.engines import PEERS, ROUNDS, Call, Clq, Engine, engine_process, heat, warm_up
from benchmarks.kernels import first_launch
from benchmarks.launch import Array, Launch
from benchmarks.suites.inputs import uniform
from clq.system import cache

FIELDS, ITEMS = 16, 1024
# Each keeps its values within about [-1, 1], and none magnifies a rounding error much.
OPERATIONS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "0.5f * ({0} + {1})": lambda a, b, c: 0.5 * (a + b),
    "0.5f * ({0} * {1} - {2})": lambda a, b, c: 0.5 * (a * b - c),
    "0.25f * {0} - 0.75f * {1} * {2}": lambda a, b, c: 0.25 * a - 0.75 * b * c,
    "{0} / (1.0f + {1} * {1})": lambda a, b, c: a / (1 + b * b),
    "{0} > {1} ? {0} : {1}": lambda a, b, c: np.maximum(a, b),
    "sqrt(0.5f + 0.5f * {0} * {0})": lambda a, b, c: np.sqrt(0.5 + 0.5 * a * a),
}
LINES_PER_LOAD, LINES_PER_STORE = 8, 20

COMPUTE_BOUND = {
    "yardstick": ("black_scholes", "mandelbrot", "nbody", "gemm_tiled", "mix_bits", "nearest_centre"),
    "styles": ("ray_trace", "sha256_block", "asian_option"),
}
THROUGHPUT_SECONDS, THROUGHPUT_ROUNDS = 0.25, 7
QUIET_SECONDS = 2  # with no new code for this long, the background compiler has finished


def generated_kernel(lines: int, seed: int) -> tuple[str, Launch]:
    """Straight-line code with loads and stores, as a symbolic tool writes it. Every line reaches a store."""
    random, x = Random(seed), uniform(1, (FIELDS, ITEMS), -1, 1)
    values = [x[0]]
    stored: list[Array] = []
    body = ["int i = get_global_id(0);", "float t0 = x[i];"]
    while len(body) < lines:
        last = len(values) - 1
        operands = last, *(random.randint(max(0, last - 30), last) for _ in range(2))
        if len(body) % LINES_PER_STORE == LINES_PER_STORE - 1:
            body.append(f"out[{len(stored)} * n + i] = t{last};")
            stored.append(values[last])
        elif len(body) % LINES_PER_LOAD == 0:
            field = random.randrange(FIELDS)
            body.append(f"float t{last + 1} = 0.5f * (t{last} + x[{field} * n + i]);")
            values.append(0.5 * (values[last] + x[field]))
        else:
            text, compute = random.choice(list(OPERATIONS.items()))
            body.append(f"float t{last + 1} = {text.format(*(f't{each}' for each in operands))};")
            values.append(compute(*(values[each] for each in operands)))
    head = "__kernel void generated(__global float *out, __global const float *x, int n) {"
    expected = np.array(stored)
    args = np.zeros_like(expected), x, np.int32(ITEMS)
    return "\n".join([head, *body, "}"]), Launch((ITEMS,), None, args, reference=lambda *_: expected)


async def cold_launch(engine: Engine, lines: int, seed: int) -> float:
    source, launch = generated_kernel(lines, seed)
    start = time.perf_counter()
    engine.load(source, "generated", launch)
    await engine.run()
    seconds = time.perf_counter() - start
    assert launch.agrees(await engine.output(), launch.expected())
    return seconds


def report_length(lines: int) -> None:
    print(f"Cold first launch of a generated kernel, median of {ROUNDS}")
    cases = [("clq", lines // 10), ("clq", lines), ("clq", lines * 10)] + [("pocl", lines)] * (
        "pocl" in PEERS
    )
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine_process(name)) for name in dict(cases)}
        for call in engines.values():
            call(warm_up)
        rounds = [
            [engines[name](cold_launch, length, seed) for name, length in cases] for seed in range(ROUNDS)
        ]
    seconds = dict(zip(cases, map(median, zip(*rounds, strict=True)), strict=True))
    for (name, length), taken in seconds.items():
        remark = ""
        if name == "pocl":
            remark = f"clq takes {seconds['clq', length] / taken:.2f} of that (target: at most 1)"
        elif length >= lines:
            remark = f"{taken / seconds[name, length // 10]:.1f} times a tenth's time (target: at most 15)"
        print(f"  {name:<5}{length:>7} lines {taken * 1e3:>8.0f} ms  {remark}", flush=True)


async def count_builds(engine: Clq, launches: int) -> tuple[int, int]:
    """Entries that the launches after the first add to the build cache: after half of them, and after all."""
    source = "__kernel void add(__global long *x, int step) { x[get_global_id(0)] += step; }"
    kernel, x = engine.context.program(source).kernel("add"), engine.context.zeros(1 << 18, np.int64)
    entries = []
    for steps in (range(1), range(1, launches // 2), range(launches // 2, launches)):
        for step in steps:
            await engine.queue.enqueue_nd_range(kernel, x.shape, args=(x, step))
        await engine.queue.finish()
        entries.append(await settled_cache_entries())
    assert (await engine.queue.read(x) == sum(range(launches))).all()
    return entries[1] - entries[0], entries[2] - entries[0]


async def settled_cache_entries() -> int:
    while True:
        entries, _ = cache.usage()
        await trio.sleep(QUIET_SECONDS)
        if cache.usage()[0] == entries:
            return entries


def report_changing_scalar(launches: int) -> None:
    with engine_process("clq") as call:
        half, whole = call(count_builds, launches)
    print("Further builds for a scalar that changes at every launch")
    print(f"  {half} after {launches // 2} launches, {whole} after {launches} (target: bounded)", flush=True)


async def throughput(engine: Engine) -> float:
    start, launches = time.perf_counter(), 0
    while time.perf_counter() < start + THROUGHPUT_SECONDS:
        await engine.run()
        launches += 1
    return launches / (time.perf_counter() - start)


def joint_throughput(calls: list[Call]) -> float:
    with ThreadPoolExecutor(len(calls)) as pool:
        return float(sum(pool.map(lambda call: call(throughput), calls)))


def report_threads(threads: int, small: bool) -> None:
    print(
        f"Launches a second: {threads} threads against {threads} one-thread processes (target: at least 0.9)"
    )
    with ExitStack() as stack:
        together = stack.enter_context(engine_process(f"clq@cpu:threads={threads}"))
        apart = [stack.enter_context(engine_process("clq@cpu:threads=1")) for _ in range(threads)]
        for suite, names in COMPUTE_BOUND.items():
            for name in names:
                for call in (together, *apart):
                    call(first_launch, suite, name, small)
                    call(heat)
                rounds = [
                    (joint_throughput([together]), joint_throughput(apart)) for _ in range(THROUGHPUT_ROUNDS)
                ]
                ours, theirs = map(median, zip(*rounds, strict=True))
                ratio = median(a / b for a, b in rounds)  # of neighbours in time, since the machine drifts
                print(f"  {name:<16}{ours:>9.1f}{theirs:>9.1f}   ratio {ratio:.2f}", flush=True)


def main() -> None:
    parts = ["length", "scalar", "threads"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the harness")
    options = parser.parse_args()
    if "length" in options.only:
        report_length(200 if options.small else 4000)
    if "scalar" in options.only:
        report_changing_scalar(1000 if options.small else 10_000)
    if "threads" in options.only:
        report_threads(options.threads, options.small)


if __name__ == "__main__":
    main()
