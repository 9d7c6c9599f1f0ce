"""What a trace adds to a launch, the memory of a long trace, and the time of `import clq`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
import trio

import clq
from benchmarks.engines import Clq, heat, timed, warm_up

CHAIN, ROUNDS, COMMANDS = 2000, 100, 1_000_000
# `import clq` alone is lazy, so the fair figure is that for all of its names.
IMPORTS = ("import trio, numpy", "import clq", "from clq import *")


async def overhead(path: Path) -> None:
    async with clq.open_context("cpu") as plain, clq.open_context("cpu", trace=path) as traced:
        engines = [Clq(plain), Clq(traced)]
        for engine in engines:
            await warm_up(engine)
            await heat(engine)
        rounds = [[await timed(engine, CHAIN) for engine in engines] for _ in range(ROUNDS)]
    off, on = map(median, zip(*rounds, strict=True))
    added = median(traced / plain for plain, traced in rounds) - 1  # by round, since the machine drifts
    print(f"chained launch: {off * 1e6:.2f} us, traced {on * 1e6:.2f} us: {added:+.0%} (at most +30%)")


async def long_trace(path: Path) -> None:
    resident = []
    async with clq.open_context("cpu", trace=path) as context:
        engine = Clq(context)
        await warm_up(engine)
        for _ in range(10):
            await engine.run(COMMANDS // 10)
            resident.append(psutil.Process().memory_info().rss)
    with path.open() as lines:
        launches = sum('"name":"kernel bump"' in line for line in lines) - 1  # but for the warm-up
    print(
        f"{COMMANDS:,} launches: {launches:,} in the trace, which has {path.stat().st_size / 1e6:.0f} MB;"
        f" memory grew by {(max(resident) - resident[0]) / 1e6:.1f} MB after the first tenth"
    )


def import_seconds(statement: str, bytecode: str) -> float:
    script = (
        f"import sys, time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)\n"
        "assert 'llvmlite' not in sys.modules, 'LLVM was loaded'"
    )
    # pip compiles what it installs, but a checkout may have no bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def imports(bytecode: str) -> None:
    rounds = [[import_seconds(statement, bytecode) for statement in IMPORTS] for _ in range(9)]
    base, *ours = map(median, zip(*rounds, strict=True))
    print(f"{IMPORTS[0]}: {base * 1e3:.0f} ms")
    for statement, seconds in zip(IMPORTS[1:], ours, strict=True):
        print(f"{statement}: {seconds * 1e3:.0f} ms, {seconds / base:.2f} of that (at most 1.5); no LLVM")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        trio.run(overhead, Path(folder, "trace.json"))
        trio.run(long_trace, Path(folder, "trace.json"))
        imports(folder)


if __name__ == "__main__":
    main()
