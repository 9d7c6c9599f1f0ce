"""Kernel speed: clq beside PoCL and Intel's runtime where they are installed, else beside NumPy.

A time is the median wall time from enqueue to completion. A ratio is the fastest rival's time over the
engine's: above 1, it is ahead. Every engine's first and last output is checked against NumPy's.
benchmarks/install-peers installs the two runtimes.
"""

import argparse
import json
import platform
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import clq
from benchmarks import chart, suites
from benchmarks.engines import PEERS, Call, Engine, engine_process, take_turns, timed, warm_up

RUNS_PER_ROUND = 3
RESULTS = Path(__file__).with_name("results")


@dataclass(frozen=True)
class Result:
    """One kernel's figures, by engine."""

    seconds: dict[str, float]
    ratios: dict[str, float]
    first_launch_seconds: dict[str, float]
    wrong: list[str]


async def first_launch(engine: Engine, suite: str, name: str, small: bool) -> float:
    """Seconds from source text and host arrays to the first completed launch."""
    source, launch = suites.source(suite), suites.launch(suite, name, small=small)
    start = time.perf_counter()
    engine.load(source, name, launch)
    await engine.run()
    return time.perf_counter() - start


async def output(engine: Engine) -> np.ndarray:
    return await engine.output()


async def one_round(engine: Engine) -> list[float]:
    await engine.run()
    return [await timed(engine) for _ in range(RUNS_PER_ROUND)]


def is_rival(engine: str) -> bool:
    return not engine.startswith("clq")


def ratios_of(seconds: Mapping[str, float]) -> dict[str, float]:
    best = min(taken for engine, taken in seconds.items() if is_rival(engine))
    return {engine: best / taken for engine, taken in seconds.items()}


def measure(engines: Mapping[str, Call], suite: str, name: str, small: bool) -> Result:
    firsts = {engine: call(first_launch, suite, name, small) for engine, call in engines.items()}
    launch = suites.launch(suite, name, small=small)
    expected = launch.expected()

    def wrong_now() -> set[str]:
        return {engine for engine, call in engines.items() if not launch.agrees(call(output), expected)}

    wrong_at_first = wrong_now()
    seconds = take_turns(engines, one_round)
    return Result(seconds, ratios_of(seconds), firsts, sorted(wrong_at_first | wrong_now()))


def cells(seconds: Mapping[str, float]) -> str:
    return "".join(
        f"{seconds[name] * 1e3:>10.2f} ({ratio:5.2f}x)" for name, ratio in ratios_of(seconds).items()
    )


def compare(engines: Mapping[str, Call], suite: str, names: list[str], small: bool) -> dict[str, Result]:
    print(f"\n{suite + ', ms':<26}" + "".join(f"{engine:>19}" for engine in engines))
    results = {}
    for number, name in enumerate(names, 1):
        print(f"{number:>2}/{len(names):<2} {name:<20}", end="", flush=True)
        result = results[name] = measure(engines, suite, name, small)
        print(cells(result.seconds) + "".join(f"  WRONG on {engine}" for engine in result.wrong), flush=True)
    firsts = {
        engine: median(row.first_launch_seconds[engine] for row in results.values()) for engine in engines
    }
    print(f"{'first launch, median':<26}{cells(firsts)}")
    for label, summarize in (("geomean", geometric_mean), ("worst", min)):
        figures = (summarize([row.ratios[engine] for row in results.values()]) for engine in engines)
        print(f"{label:<26}" + "".join(f"{figure:>17.2f}x " for figure in figures))
    return results


def save(results: Mapping[str, Mapping[str, Result]], machine: str, options: argparse.Namespace) -> None:
    figures = {suite: {name: asdict(row) for name, row in rows.items()} for suite, rows in results.items()}
    ratios = {suite: {name: row.ratios for name, row in rows.items()} for suite, rows in results.items()}
    record = {"machine": machine, "small": options.small, "suites": figures}
    drawing = chart.draw(ratios, list(filter(is_rival, options.engines)), machine)
    for path, text in ((options.json, json.dumps(record, indent=1)), (options.chart, drawing)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8")
    print(f"\nwrote {options.json} and {options.chart}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    kernels = [name for suite in suites.SUITES for name in suites.kernel_names(suite)]
    parser.add_argument("--suites", nargs="+", choices=suites.SUITES, default=suites.SUITES)
    parser.add_argument("--only", nargs="+", choices=kernels, default=kernels, metavar="KERNEL")
    parser.add_argument(
        "--engines",
        nargs="+",
        default=[*(PEERS or ["numpy"]), "clq-unchecked", "clq"],
        help="pocl, intel, numpy, clq, clq-unchecked, clq-quick, clq-sanitize or clq@DEVICE",
    )
    parser.add_argument("--small", action="store_true", help="tiny launches, to try the harness")
    parser.add_argument("--json", type=Path, default=RESULTS / "kernels.json", metavar="FILE")
    parser.add_argument("--chart", type=Path, default=RESULTS / "kernels.svg", metavar="FILE")
    options = parser.parse_args()
    rivals, available = set(filter(is_rival, options.engines)), [*PEERS, "numpy"]
    if not rivals or not rivals.issubset(available):
        parser.error(f"--engines needs a rival, and those installed are: {', '.join(available)}")
    options.kernels = {
        suite: names
        for suite in options.suites
        if (names := [name for name in suites.kernel_names(suite) if name in options.only])
    }
    if not options.kernels:
        parser.error("those suites hold none of those kernels")
    return options


def main() -> None:
    options, cpu = parse_options(), clq.get_devices()[0]
    machine = f"{cpu.name}, {cpu.compute_units} threads, {platform.system()}"
    print(machine)
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine_process(name)) for name in options.engines}
        for call in engines.values():
            call(warm_up)
        results = {
            suite: compare(engines, suite, names, options.small) for suite, names in options.kernels.items()
        }
    save(results, machine, options)
    if wrong := [name for rows in results.values() for name, row in rows.items() if row.wrong]:
        sys.exit(f"wrong results from {', '.join(wrong)}")


if __name__ == "__main__":
    main()
