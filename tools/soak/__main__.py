"""python -m tools.soak: see docs/contributing.md."""

import argparse
import re
import resource
import secrets
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import evolve

from tools.soak import csmith, subject
from tools.soak.case import Case
from tools.soak.generator import random_case
from tools.soak.judge import Judge, Undefined
from tools.soak.shrink import shrink
from tools.soak.worker import Failed

_BATCH = 60
_REPORT_SECONDS = 60


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.soak", description="Compares clq with plain C.")
    parser.add_argument("files", nargs="*", type=Path, help="run these saved kernels, and no others")
    parser.add_argument("--seconds", type=float, help="stop after this time; 60 if there is no --count")
    parser.add_argument("--count", type=int, help="stop after this many kernels")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="of the first kernel")
    parser.add_argument("--csmith", action="store_true", help="take csmith's programs as the kernels")
    parser.add_argument(
        "--fast", action="store_true", help="6 kernels in 7 skip LLVM's machine optimizations"
    )
    parser.add_argument("--sanitize", action="store_true", help="build with -clq-sanitize")
    parser.add_argument("--failures", type=int, default=5, help="stop after this many (default: 5)")
    parser.add_argument("--shrink", type=float, default=120, help="seconds for each failure (default: 120)")
    parser.add_argument("--save", type=Path, default=Path("build/soak"), help="the folder for failures")
    options = parser.parse_args()
    if options.csmith and not csmith.is_installed():
        parser.error("csmith is not installed; Debian's packages are csmith and libcsmith-dev")
    if options.seconds is None:
        options.seconds = 60 if options.count is None else float("inf")
    return options


def main() -> int:
    options = parse()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with TemporaryDirectory(prefix="clq-soak-") as folder, closing(Judge(Path(folder))) as judge:
        return replay(judge, options.files) if options.files else soak(judge, options)


def replay(judge: Judge, files: list[Path]) -> int:
    failures = 0
    for path in files:
        failure = judge.verdict(Case.load(path))
        failures += failure is not None
        print(f"{path}: {'undefined: ' * isinstance(failure, Undefined)}{failure or 'passes'}")
    return int(failures > 0)


def soak(judge: Judge, options: argparse.Namespace) -> int:
    started = reported = time.monotonic()
    tally, widths = Counter[str](), Counter[int]()

    def summary() -> str:
        spread = ", ".join(f"{number} at width {width}" for width, number in sorted(widths.items()))
        return (
            f"{tally['passed']} passed ({spread}), {tally['failed']} failed, {tally['skipped']} skipped,"
            f" from seed {options.seed}, in {time.monotonic() - started:.0f} s"
        )

    def wanted() -> int:
        return _BATCH if options.count is None else options.count - tally["passed"] - tally["failed"]

    for seed, case, failure in trials(judge, options, wanted):
        if failure is None:
            tally["passed"] += 1
            widths[case.build.width] += 1
        elif options.csmith and _is_csmiths_fault(failure):
            tally["skipped"] += 1
        else:
            tally["failed"] += 1
            print(f"\nFAILED after {tally['passed']} passed: seed {seed}: {failure.kind}", flush=True)
            report(judge, options, seed, case, failure)
        if time.monotonic() > started + options.seconds or tally["failed"] >= options.failures:
            break
        if time.monotonic() > reported + _REPORT_SECONDS:
            reported = time.monotonic()
            print(summary(), flush=True)
    print(summary())
    return int(tally["failed"] > 0)


def _is_csmiths_fault(failure: Failed) -> bool:
    """Its programs need not end, and may compare a variable's address with one in another address space."""
    if isinstance(failure, Undefined):
        return failure.kind != "not C"
    errors = re.findall(r": error: (.*)", failure.detail)
    return bool(errors) and all(error.endswith("non-overlapping address spaces") for error in errors)


def trials(
    judge: Judge, options: argparse.Namespace, wanted: Callable[[], int]
) -> Iterator[tuple[int, Case, Failed | None]]:
    def make(seed: int) -> Case:
        case = csmith.random_case(seed) if options.csmith else random_case(seed, has_fences=options.sanitize)
        build = case.build
        if options.sanitize:
            build = evolve(build, options=f"{build.options.replace('-clq-unchecked', '')} -clq-sanitize")
        return evolve(case, build=evolve(build, fast_codegen=options.fast and seed % 7 != 1))

    seeds = count(options.seed)
    most = 1 if options.csmith else _BATCH  # A pointer from memory may point to any variable of its program.
    while cases := {seed: make(seed) for seed in islice(seeds, min(wanted(), most))}:
        for shared in dict.fromkeys(case.build.options for case in cases.values()):
            batch = {seed: case for seed, case in cases.items() if case.build.options == shared}
            yield from zip(batch, batch.values(), judge.verdicts(list(batch.values())), strict=True)


def report(judge: Judge, options: argparse.Namespace, seed: int, case: Case, failure: Failed) -> None:
    builds = tuple(build for build in subject.BUILDS[:2] if build in failure.kind) or subject.BUILDS

    def fails(candidate: Case) -> bool:
        nonlocal failure
        found = judge.verdict(candidate, builds)
        if type(found) is not type(failure) or found.kind != failure.kind:
            return False
        failure = found
        return True

    case = shrink(case, fails, options.shrink)
    path = options.save / f"{'csmith' if options.csmith else 'kernel'}-{seed}.cl"
    path.parent.mkdir(parents=True, exist_ok=True)
    case.save(path)
    blame = "The generator's fault, since the oracle refuses it: " * isinstance(failure, Undefined)
    print(f"{path.read_text()}\n{blame}{failure}")
    flags = " --csmith" * options.csmith + " --fast" * options.fast + " --sanitize" * options.sanitize
    print(f"To run it again: python -m tools.soak {shlex.quote(str(path))}")
    print(f"As it was generated: python -m tools.soak{flags} --seed {seed} --count 1\n")
    sys.stdout.flush()


if __name__ == "__main__":
    sys.exit(main())
