"""Makes a failing case small, by the replacements that its text's marks allow."""

import time
from collections.abc import Callable

from attrs import evolve

from tools.soak.case import Build, Case
from tools.soak.marks import simpler, spans


def shrink(case: Case, fails: Callable[[Case], bool], seconds: float) -> Case:
    """The smallest case found in this time that still `fails`."""
    deadline = time.monotonic() + seconds

    def still_fails(candidate: Case) -> bool:
        return time.monotonic() < deadline and fails(candidate)

    # Whole statements go first, since one trial then removes the most.
    for kinds in ("statement",), None, ("statement",):
        case = _sweep(case, kinds, still_fails)
    for name in "skipped", "threads", "cores", "narrow_cpu", "fast_gathers", "known":
        plainer = evolve(case, build=evolve(case.build, **{name: getattr(Build(), name)}))
        if plainer != case and still_fails(plainer):
            case = plainer
    return case


def _sweep(case: Case, kinds: tuple[str, ...] | None, fails: Callable[[Case], bool]) -> Case:
    """From the last span to the first, so uses go before their declarations, but outer spans before inner."""
    passed = 0
    while True:
        chosen = [span for span in spans(case.text) if kinds is None or span.kind in kinds]
        chosen.sort(key=lambda span: (-span.end, span.start))
        if passed >= len(chosen):
            return case
        candidates = (evolve(case, text=text) for text in simpler(case.text, chosen[passed]))
        smaller = next(filter(fails, candidates), None)
        case, passed = (smaller, passed) if smaller else (case, passed + 1)
