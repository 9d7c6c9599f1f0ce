"""What builds cost: with a cold and a warm cache, in a large file, in memory, and when they are refused."""

import multiprocessing
import os
import resource
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import trio

import clq

ROUNDS = 7
PROGRAMS, WARM_UP_PROGRAMS = 2000, 200
MEMORY_CAP = 2 << 30


def fresh_source(kernels: int = 1) -> str:
    """No cache holds this, nor the code of its kernels."""
    salt = uuid.uuid4().int % 10**9
    return "".join(
        f"kernel void k{n}(global int *x) {{ int i = get_global_id(0); x[i] = x[i] * {n + 2} + {salt}; }}\n"
        for n in range(kernels)
    )


async def first_launch(ctx: clq.Context, source: str) -> float:
    start = time.perf_counter()
    x = ctx.zeros(1024, np.int32)
    await (await ctx.queue().enqueue_nd_range(ctx.program(source).kernel("k0"), x.shape, args=(x,)))
    return time.perf_counter() - start


async def first_launches(sources: list[str]) -> list[float]:
    async with clq.open_context(["cpu"]) as ctx:
        return [await first_launch(ctx, source) for source in sources]


def resident_bytes(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize()


def own_and_helpers_bytes() -> tuple[int, int]:
    lists = Path("/proc/self/task").glob("*/children")
    helpers = [int(child) for each in lists for child in each.read_text().split()]
    return resident_bytes(os.getpid()), sum(map(resident_bytes, helpers))


async def memory_growth() -> list[int]:
    async with clq.open_context(["cpu"]) as ctx:
        for _ in range(WARM_UP_PROGRAMS):
            await first_launch(ctx, fresh_source())
        before = own_and_helpers_bytes()
        for _ in range(PROGRAMS):
            await first_launch(ctx, fresh_source())
        return [late - early for early, late in zip(before, own_and_helpers_bytes(), strict=True)]


async def refusal(source: str | Path) -> tuple[float, str]:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    async with clq.open_context(["cpu"]) as ctx:
        start = time.perf_counter()
        try:
            await ctx.program(source).build()
        except clq.BuildError as error:
            reason = next(line for line in error.log.splitlines() if "error: " in line)
            return time.perf_counter() - start, reason.partition("error: ")[2]
    raise AssertionError("it was built")


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(trio.run, function, *args).result()


def compare(name: str, pairs: list[list[float]], target: str) -> None:
    base, other = (median(column) * 1e3 for column in zip(*pairs, strict=True))
    print(f"{name}: {other:.0f} ms against {base:.0f} ms, ratio {other / base:.2f} ({target})", flush=True)


def report_launches() -> None:
    def each_in_a_process(*sources: str) -> list[float]:
        return [in_new_process(first_launches, [source])[0] for source in sources]

    each_in_a_process(fresh_source())  # What is built once per installation is not a program's cost.
    pairs = [each_in_a_process(*[fresh_source()] * 2) for _ in range(ROUNDS)]
    compare("warm cache against cold, in a new process", pairs, "target: at most 0.33")
    pairs = [each_in_a_process(fresh_source(), fresh_source(300)) for _ in range(ROUNDS)]
    compare("one of 300 kernels against alone, in a new process", pairs, "target: at most 2")
    pairs = [
        in_new_process(first_launches, [fresh_source(), fresh_source(), fresh_source(300)])[1:]
        for _ in range(ROUNDS)
    ]
    compare("one of 300 kernels against alone, with the compiler running", pairs, "no target")


def report_refusals(folder: Path) -> None:
    endless = folder / "endless.cl"
    endless.write_text('#include "endless.cl"\n' * 2)
    doublings = "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
    sources = {
        "macro bomb": f"#define A0 1 +\n{doublings}kernel void k(global int *x) {{ *x = A40 1; }}",
        "endless #include": endless,
        "source past the limit": " " * (33 << 20),
    }
    for name, source in sources.items():
        seconds, reason = in_new_process(refusal, source)
        print(f"{name}, under a cap of 2 GiB: refused in {seconds:.2f} s: {reason}", flush=True)


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["CLQ_CACHE_DIR"] = folder
        report_launches()
        report_refusals(Path(folder))
        own, helpers = (grown / 1e6 for grown in in_new_process(memory_growth))
        print(f"{PROGRAMS} programs: {own:+.1f} MB, and {helpers:+.1f} MB in helpers (target: under 20)")


if __name__ == "__main__":
    main()
