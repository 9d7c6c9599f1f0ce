"""Whether hot speed lasts over many sizes, in new programs and processes, and in one long launch."""

import argparse
import os
import time
from collections.abc import Awaitable, Callable
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import clq
from benchmarks import suites
from benchmarks.builds import in_new_process
from benchmarks.engines import Clq, timed, warm_up
from benchmarks.launch import Launch

SIZES, ROUNDS, HEAT_SECONDS = 50, 5, 5.0
M = 1 << 20


class Shape(NamedTuple):
    """A launch of a yardstick kernel. An argument in a list stands for a buffer of that many elements."""

    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    args: tuple[Any, ...]
    work: int  # to which its time is proportional


def _line(step: int, make: Callable[[int], tuple[Any, ...]], group: int | None = None) -> Shape:
    n = M + 1024 * step
    return Shape((n,), (group,) if group else None, make(n), n)


def _square(n: int, args: tuple[Any, ...], group: tuple[int, int] | None = None, power: int = 2) -> Shape:
    return Shape((n, n), group, args, n**power)


# Each takes a number below SIZES.
SHAPES: dict[str, Callable[[int], Shape]] = {
    "saxpy": lambda step: _line(step, lambda n: ([n], [n], [n], 2.0, n)),
    "black_scholes": lambda step: _line(step, lambda n: ([n], [n], [n], [n], 0.02, 0.3)),
    "mix_bits": lambda step: _line(step, lambda n: ([n], 12345, 8)),
    "reduce_sum": lambda step: _line(step, lambda n: ([n // 256], [n], clq.Local(1024)), 256),
    "scan": lambda step: _line(step, lambda n: ([n], [n], clq.Local(1024)), 256),
    "mandelbrot": lambda step: _square(n := 400 + step, ([n * n], n, 2.5 / n, 256)),
    "gemm_naive": lambda step: _square(n := 300 + step, (*[[n * n]] * 3, n), power=3),
    "jacobi": lambda step: _square(n := 800 + step, ([n * n], [n * n], n)),
    "transpose": lambda step: _square(n := 640 + 16 * step, ([n * n], [n * n], n), (16, 16)),
    "convolve": lambda step: _square(n := 800 + step, ([n * n], [n * n], [25], n, n, 2)),
}


async def heated(run: Callable[[], Awaitable[object]]) -> None:
    end = time.perf_counter() + HEAT_SECONDS
    while time.perf_counter() < end:
        await run()


async def seconds_of(run: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await run()
    return time.perf_counter() - start


def buffers(ctx: clq.Context, name: str, shape: Shape) -> list[clq.Buffer | None]:
    """One for each argument that stands for a buffer, of the type that the yardstick gives it."""
    pairs = zip(shape.args, suites.launch("yardstick", name, small=True).args, strict=True)
    return [ctx.buffer(np.ones(arg[0], like.dtype)) if type(arg) is list else None for arg, like in pairs]


async def sizes(name: str) -> float:
    """The time for a unit of work with all sizes in turn, over that with the middle size alone."""
    shapes = [SHAPES[name](step) for step in range(SIZES)]
    async with clq.open_context(["cpu"]) as ctx:
        queue = ctx.queue()
        pool = buffers(ctx, name, shapes[-1])

        def cycle(shapes: list[Shape], suffix: str) -> Callable[[], Awaitable[None]]:
            # Under another name it has another history. Both use the same memory.
            source = suites.source("yardstick").replace(f"void {name}(", f"void {name}{suffix}(")
            kernel = ctx.program(source).kernel(name + suffix)
            arguments = [
                [
                    arg if whole is None else whole[: arg[0]]
                    for arg, whole in zip(shape.args, pool, strict=True)
                ]
                for shape in shapes
            ]

            async def run() -> None:
                for shape, args in zip(shapes, arguments, strict=True):
                    await queue.enqueue_nd_range(kernel, shape.global_size, shape.local_size, args=args)
                await queue.finish()

            return run

        middle = shapes[SIZES // 2]
        one, many = cycle([middle] * SIZES, "_one"), cycle(shapes, "_many")
        await heated(one)
        await heated(many)
        ratios = [await seconds_of(many) / await seconds_of(one) for _ in range(ROUNDS)]
    return median(ratios) * SIZES * middle.work / sum(shape.work for shape in shapes)


def _loaded(ctx: clq.Context, name: str) -> Clq:
    engine = Clq(ctx)
    engine.load(suites.source("yardstick"), name, suites.launch("yardstick", name))
    return engine


async def anew(name: str) -> float:
    """A launch of a program that is made anew for it, over a hot one. Loading is not timed."""
    async with clq.open_context(["cpu"]) as ctx:
        engine = _loaded(ctx, name)

        async def in_new_program() -> float:
            engine.kernel = ctx.program(suites.source("yardstick")).kernel(name)
            await engine.kernel.info()
            return await timed(engine)

        await heated(in_new_program)
        new = median([await in_new_program() for _ in range(ROUNDS)])
        await heated(engine.run)
        return new / median([await timed(engine) for _ in range(ROUNDS)])


async def second_process(name: str) -> tuple[float, float]:
    """The first launch, where `anew` has filled the cache, over a hot one and over a hot one on new buffers.

    Loading is not timed. A hot launch finds its data in the processor's caches, and the first cannot.
    """
    async with clq.open_context(["cpu"]) as ctx:
        engine = _loaded(ctx, name)
        await engine.kernel.info()
        first = await timed(engine)
        await heated(engine.run)
        hot = median([await timed(engine) for _ in range(ROUNDS)])

        async def on_new_buffers() -> float:
            engine.args = [engine.argument(value) for value in suites.launch("yardstick", name).args]
            return await timed(engine)

        return first / hot, first / median([await on_new_buffers() for _ in range(ROUNDS)])


async def long_launch(options: str) -> float:
    """Seconds for one large matrix product, with its builds."""
    n = 3072
    async with clq.open_context(["cpu"]) as ctx:
        engine, matrices = Clq(ctx, options), [np.ones(n * n, np.float32) for _ in range(3)]
        await warm_up(engine)
        engine.load(
            suites.source("yardstick"), "gemm_tiled", Launch((n, n), (16, 16), (*matrices, np.int32(n)))
        )
        return await timed(engine)


def report(title: str, ratios: dict[str, float]) -> None:
    print(f"\n{title} (target: at most 1.5)")
    for name, ratio in [*ratios.items(), ("geomean", geometric_mean(ratios.values()))]:
        print(f"  {name:<16}{ratio:5.2f}", flush=True)


def with_empty_cache(*steps: tuple[Any, ...]) -> list[Any]:
    """Runs each step in a new process."""
    with TemporaryDirectory() as folder:
        os.environ["CLQ_CACHE_DIR"] = folder
        return [in_new_process(*step) for step in steps]


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["sizes", "history", "long"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES), metavar="KERNEL")
    options = parser.parse_args()
    names = options.only
    if "sizes" in options.parts:
        ratios = with_empty_cache(*((sizes, name) for name in names))
        report(f"{SIZES} sizes in turn, against one", dict(zip(names, ratios, strict=True)))
    if "history" in options.parts:
        ratios = with_empty_cache(*((step, name) for name in names for step in (anew, second_process)))
        report("a program made anew for each launch, against hot", dict(zip(names, ratios[::2], strict=True)))
        for rival, column in zip(("hot", "hot on new buffers"), zip(*ratios[1::2], strict=True), strict=True):
            report(f"a second process's first launch, against {rival}", dict(zip(names, column, strict=True)))
    if "long" in options.parts:
        plain, eager = (with_empty_cache((long_launch, each))[0] for each in ("", "-clq-eager"))
        print(f"\none long launch: {plain:.2f} s against {eager:.2f} s with -clq-eager")


if __name__ == "__main__":
    main()
