"""Throughput of the math functions beside the peers, and what their first use costs.

    python -m benchmarks.math_functions [NAME...]

Each work-item sums a function over evenly spaced arguments, so memory plays no part.
Above 1, a ratio means that clq, or its fast form, is ahead.
"""

import argparse
import time
from collections.abc import Mapping
from contextlib import ExitStack
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.engines import PEERS, Call, engine_process, take_turns, timed
from benchmarks.launch import Launch

WORK_ITEMS, CALLS = 1 << 16, 128
RUNS_PER_ROUND = 5
DTYPES = {"float": np.float32, "double": np.float64}

# Each function's arguments, and the range in which x starts.
FUNCTIONS = {
    "exp": ("x", -10, 10),
    "log": ("x", 0.01, 100),
    "sin": ("x", -20, 20),
    "cos": ("x", -20, 20),
    "pow": ("x, y", 0.01, 100),
    "tanh": ("x", -4, 4),
    "erf": ("x", -3, 3),
    "atan2": ("x, y", -4, 4),
    "sqrt": ("x", 0.01, 100),
    "rsqrt": ("x", 0.01, 100),
}
NATIVE_NAMES = {name: f"native_{name}" for name in ("exp", "log", "sin", "cos", "sqrt", "rsqrt")}
NATIVE_NAMES["pow"] = "native_powr"


def source(expression: str, type: str) -> str:
    return f"""
    __kernel void total(__global {type} *out, __global const {type} *xs, __global const {type} *ys) {{
        size_t i = get_global_id(0);
        {type} x = xs[i], y = ys[i], sum = 0;
        for (int call = 0; call < {CALLS}; call++) {{
            sum += {expression};
            x += 0.001f;
        }}
        out[i] = sum;
    }}
    """


def launch(type: str, low: float, high: float) -> Launch:
    rng, dtype = np.random.default_rng(5), DTYPES[type]
    x, y = rng.uniform(low, high, WORK_ITEMS), rng.uniform(-3, 3, WORK_ITEMS)
    return Launch((WORK_ITEMS,), None, (np.zeros(WORK_ITEMS, dtype), x.astype(dtype), y.astype(dtype)))


async def load(engine: Any, name: str, function: str, type: str, options: str = "") -> Any:
    arguments, low, high = FUNCTIONS[name]
    engine.options = options  # only clq reads them
    engine.load(source(f"{function}({arguments})", type), "total", launch(type, low, high))
    await engine.run()
    return await engine.output()


async def one_round(engine: Any) -> list[float]:
    return [await timed(engine) for _ in range(RUNS_PER_ROUND)]


def race(engines: Mapping[str, Call], outputs: list[Any]) -> dict[str, float]:
    """Nanoseconds per call for each engine."""
    for output in outputs[1:]:
        np.testing.assert_allclose(output, outputs[0], rtol=1e-4, atol=1e-3)
    return {
        name: seconds * 1e9 / (WORK_ITEMS * CALLS) for name, seconds in take_turns(engines, one_round).items()
    }


def print_row(label: str, cells: list[Any]) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells]
    print(f"{label:<16}" + "".join(f"{text:>10}" for text in texts), flush=True)


def compare_with_peers(names: list[str]) -> None:
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine_process(name)) for name in [*PEERS, "clq"]}
        print_row("ns per call", [*engines, "ratio"])
        ratios = []
        for type in DTYPES:
            for name in names:
                times = race(engines, [call(load, name, name, type) for call in engines.values()])
                ratios.append(min(times[peer] for peer in PEERS) / times["clq"])
                print_row(f"{name} {type}", [*times.values(), ratios[-1]])
    print(f"geomean {geometric_mean(ratios):.2f} (target 0.9), worst {min(ratios):.2f}\n")


def compare_fast_forms(names: list[str]) -> None:
    with ExitStack() as stack:
        engines = {
            form: stack.enter_context(engine_process("clq")) for form in ("precise", "native", "relaxed")
        }
        print_row("ns per call", ["precise", "native", "relaxed", "ratio", "ratio"])
        for name in filter(NATIVE_NAMES.__contains__, names):
            outputs = [
                engines["precise"](load, name, name, "float"),
                engines["native"](load, name, NATIVE_NAMES[name], "float"),
                engines["relaxed"](load, name, name, "float", "-cl-fast-relaxed-math"),
            ]
            precise, native, relaxed = race(engines, outputs).values()
            print_row(name, [precise, native, relaxed, precise / native, precise / relaxed])


async def cold_launch(engine: Any, number: int) -> float:
    text = source(f"exp(x) + log(x) * sin(y) + pow(x, y) + {number}", "float")
    start = time.perf_counter()
    engine.load(text, "total", Launch((64,), None, tuple(np.ones((3, 64), np.float32))))
    await engine.run()
    return time.perf_counter() - start


def measure_first_use() -> None:
    with engine_process("clq") as call:  # it starts with an empty cache
        first, *later = (call(cold_launch, number) for number in range(6))
    ratio = first / median(later)
    print(f"\nfirst launch ever: {first:.2f} s, {ratio:.1f} times a later cold one (target: under 10)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    names = parser.parse_args().names
    if PEERS:
        compare_with_peers(names)
    else:
        print("no peer is installed, so clq is compared only with itself\n")
    compare_fast_forms(names)
    measure_first_use()


if __name__ == "__main__":
    main()
