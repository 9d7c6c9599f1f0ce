"""Compares clq with the oracle, each in a process that may die."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from tools.soak import oracle, subject
from tools.soak.case import Case, joined
from tools.soak.worker import Failed, Worker

_SLOWDOWN = float(os.environ.get("CLQ_SLOWDOWN", "1"))  # which tools/emulate sets
ORACLE_CPU_SECONDS = 0.25 * _SLOWDOWN  # short, since many of csmith's programs never end
_ORACLE_CPU_SECONDS_PER_ITEM = 2e-4 * _SLOWDOWN  # each is a coroutine, which switches at every barrier
CLQ_CPU_SECONDS = 60 * _SLOWDOWN


class Undefined(Failed):
    """The oracle has no result for the kernel, so it says nothing of clq."""


class Judge:
    def __init__(self, folder: Path) -> None:
        subject.prepare()
        self._folder, self._runner = folder, oracle.build_runner(folder)
        self._clq = Worker()

    def close(self) -> None:
        self._clq.close()

    def verdicts(
        self, cases: Sequence[Case], builds: tuple[str, ...] = subject.BUILDS
    ) -> Iterator[Failed | None]:
        """One for each case: None if it passes. The cases have the same options."""
        source = joined(cases)
        for number, (case, wanted) in enumerate(zip(cases, self._results(cases), strict=True)):
            try:
                if isinstance(wanted, Undefined):
                    raise wanted
                self._clq.call(CLQ_CPU_SECONDS, subject.check, source, f"k_{number}", case, builds, wanted)
            except Failed as failure:
                # Its neighbours may have spoilt the program that they share.
                is_shared = failure.kind in ("BuildError", "CompilerDied") and len(cases) > 1
                yield self.verdict(case, builds) if is_shared else failure
            else:
                yield None

    def verdict(self, case: Case, builds: tuple[str, ...] = subject.BUILDS) -> Failed | None:
        return next(self.verdicts([case], builds))

    def _results(self, cases: Sequence[Case]) -> list[np.ndarray | Undefined]:
        try:
            library = oracle.build(cases, self._folder)
        except Failed as failure:
            if len(cases) == 1:
                return [Undefined(failure.kind, failure.detail)]
            return [result for case in cases for result in self._results([case])]
        results: list[np.ndarray | Undefined] = []
        with closing(Worker()) as worker:
            for number, case in enumerate(cases):
                args = (self._runner, library, number, case.launch, "barrier(" in case.text)
                seconds = ORACLE_CPU_SECONDS + _ORACLE_CPU_SECONDS_PER_ITEM * case.launch.items
                try:
                    results.append(worker.call(seconds, oracle.run, *args))
                except Failed as failure:
                    results.append(Undefined(failure.kind, failure.detail))
        shutil.rmtree(library.parent)
        return results
