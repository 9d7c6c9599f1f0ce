"""Whole calls of unchanged libraries, on clq's driver beside PoCL and Intel's runtime.

`first` is a step's first call, with its builds, and `hot` the median of later ones. A ratio is the
faster peer's time over the engine's. It needs Debian, and downloads the libraries to
~/.cache/clq-applications, where the engines' logs go too.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.engines import PEERS, ROUNDS, SETTLE_SECONDS, environment_of

WORKLOADS = Path(__file__).with_name("workloads")
SETS = tomllib.loads((WORKLOADS / "sets.toml").read_text(encoding="utf-8"))
HEAT_SECONDS = {"clq": 3}  # No other engine builds anything once a kernel is hot.
WARM_UP = """
import pyopencl as cl, pyopencl.array
context = cl.create_some_context(False)  # On Intel's runtime, a queue does not keep its context.
cl.array.arange(cl.CommandQueue(context), 9, dtype="u2").get()
"""

Ask = Callable[[str], Any]


class Times(NamedTuple):
    first: float
    hot: float


def install(name: str) -> Path:
    home = Path.home() / ".cache/clq-applications" / name
    if not (home / "done").exists():
        home.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["apt-get", "-qq", "download", "ocl-icd-libopencl1", *SETS[name]["debs"]], cwd=home, check=True
        )
        for deb in home.glob("*.deb"):
            subprocess.run(["dpkg", "-x", deb, home], check=True)
        pip = [sys.executable, "-m", "pip", "-qq", "install", "--target", str(home / "site")]
        subprocess.run([*pip, "mako", *SETS[name]["wheels"]], check=True)
        (home / "done").touch()
    return home


@contextmanager
def job_process(engine: str, name: str, job: str) -> Iterator[Ask]:
    """With empty caches, but for what the engine builds once for each installation."""
    home = install(name)
    loader = next(home.glob("usr/lib/*/libOpenCL.so.1"))  # one for PyOpenCL and the C libraries
    with tempfile.TemporaryDirectory() as cache, (home / f"{engine}.log").open("ab") as log:
        env = os.environ | environment_of(engine, cache)
        env |= {
            "LD_PRELOAD": str(loader),
            "LD_LIBRARY_PATH": os.pathsep.join(
                filter(None, [str(loader.parent), env.get("LD_LIBRARY_PATH")])
            ),
            "PYTHONPATH": os.pathsep.join([str(home / "site"), str(WORKLOADS.parents[1])]),
            "PYTHONWARNINGS": "ignore",
            "PYOPENCL_NO_CACHE": "1",
            "CLESPERANTO_NO_CACHE": "1",
            "XDG_CACHE_HOME": cache,
            "OPENCV_OPENCL_DEVICE": ":CPU:",
            "OPENCV_OPENCL_CACHE_ENABLE": "0",
            "QUICK_BUILDS_ONLY": "1" * (engine == "clq-quick"),
        }
        python = (
            [sys.executable]
            if engine in PEERS
            else [sys.executable, "-m", "clq", "run", "--", sys.executable]
        )
        subprocess.run([*python, "-c", WARM_UP], env=env, check=True)
        command = [*python, "-P", str(WORKLOADS / "serve.py"), name, job]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
        ) as process:

            def ask(request: str) -> Any:
                assert process.stdin and process.stdout
                try:
                    os.write(process.stdin.fileno(), f"{request}\n".encode())
                    return pickle.load(process.stdout)
                except (EOFError, BrokenPipeError):
                    return RuntimeError("its process ended")

            yield ask


def agrees(got: np.ndarray, expected: np.ndarray) -> bool:
    """Floats within a thousandth and small integers within 1, in all but a thousandth of the elements."""
    is_real = expected.dtype.kind in "fc"
    slack = 1e-3 * float(np.abs(expected).mean()) if is_real else int(expected.itemsize < 4)
    if got.shape != expected.shape:
        return False
    return bool(np.isclose(got, expected, rtol=1e-3 * is_real, atol=slack, equal_nan=True).mean() > 0.999)


def measure(engines: Mapping[str, Ask]) -> tuple[dict[str, Times], dict[str, str]]:
    """Of the current step, with why any engine fails it. A wrong peer's times still count.

    A result must agree with the step's expected one or, where it has none, with some peer's.
    """
    firsts = {name: ask("result") for name, ask in engines.items()}
    failed = {name: str(answer) for name, answer in firsts.items() if isinstance(answer, Exception)}
    samples: dict[str, list[float]] = {name: [] for name in engines if name not in failed}
    expected = next((engines[name]("expected") for name in samples), [])
    expected = expected or [firsts[name][1] for name in samples if name in PEERS]
    for name in samples:
        engines[name](f"heat {HEAT_SECONDS.get(name, 0.3)}")
    for _ in range(ROUNDS):
        for name, times in samples.items():
            time.sleep(SETTLE_SECONDS)
            times += [engines[name]("time") for _ in range(4)][1:]
    for name in samples:
        for answer in firsts[name], engines[name]("result"):
            if isinstance(answer, Exception) or not any(agrees(answer[1], each) for each in expected):
                failed[name] = "WRONG"
    counted = (name for name in samples if name in PEERS or name not in failed)
    return {name: Times(firsts[name][0], median(samples[name])) for name in counted}, failed


class Ratios:
    """By engine: those of each step when hot, and of each job's summed first calls."""

    def __init__(self) -> None:
        self.hot: dict[str, list[float]] = defaultdict(list)
        self.first: dict[str, list[float]] = defaultdict(list)
        self.failures: Counter[str] = Counter()

    def add_job(self, job: str, engines: Mapping[str, Ask]) -> None:
        totals: dict[str, float] = defaultdict(float)  # over the steps that every engine gets right
        while step := next(
            (each for each in [ask("next") for ask in engines.values()] if isinstance(each, str)), None
        ):
            times, failed = measure(engines)
            self.failures.update(list(failed))
            best = min((each.hot for name, each in times.items() if name in PEERS), default=0)
            cells = dict.fromkeys(engines, "failed")
            for name, (first, hot) in times.items():
                self.hot[name] += [best / hot] if best else []
                totals[name] += 0 if failed else first
                cells[name] = f"{first * 1e3:.0f} {hot * 1e3:8.2f} ({best / hot:5.2f})"
            print(f"{job + ' ' + step:<26}" + "".join(f"{cell:>26}" for cell in cells.values()), flush=True)
            for name, why in failed.items():
                print(f"    {name}: {why}")
        if best := min((total for name, total in totals.items() if name in PEERS), default=0):
            for name, total in totals.items():
                self.first[name].append(best / total)

    def summary(self, engine: str) -> str:
        parts = (
            f"{label} {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}; "
            for label, ratios in (("hot", self.hot[engine]), ("first", self.first[engine]))
            if ratios
        )
        return f"{engine}: {''.join(parts)}{self.failures[engine]} failed"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = [job for each in SETS.values() for job in each["jobs"]]
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs, metavar="JOB")
    parser.add_argument("--engines", nargs="+", choices=[*PEERS, "clq", "clq-quick"], default=[*PEERS, "clq"])
    options = parser.parse_args()
    if not set(options.engines) & set(PEERS):
        parser.error("it needs a peer: see benchmarks/install-peers")
    has_failed = False
    for name in options.sets:
        print(f"\n{name + ': first, hot ms':<26}" + "".join(f"{engine:>26}" for engine in options.engines))
        ratios = Ratios()
        for job in filter(options.only.__contains__, SETS[name]["jobs"]):
            with ExitStack() as stack:
                ratios.add_job(
                    job, {each: stack.enter_context(job_process(each, name, job)) for each in options.engines}
                )
        print(*map(ratios.summary, options.engines), sep="\n")
        has_failed |= any(engine not in PEERS for engine in ratios.failures)
    if has_failed:
        sys.exit("clq failed a step")


if __name__ == "__main__":
    main()
