"""The environment variables with which the compiler is debugged. docs/contributing.md describes them.

The user's process reads them, and sends them along with each request. A helper that is already running
therefore obeys them, and they are part of the cache's key.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve, frozen

from clq.errors import BuildError

T = TypeVar("T")

# A kernel is right without any of these.
OPTIMIZATIONS = (
    "propagate_arguments",
    "promote_fields",
    "mem2reg",
    "split_pointer_phis",
    "simplify",
    "forward_constant_copies",
    "unroll",
    "licm",
    "swap_xz",
    "unroll_row_walks",
    "load_cse",
    "propagate_ranges",
    "assume_precondition",
    "version_loops",
    "if_convert",
    "version_interior",
    "peel_full_iterations",
)
LOWERINGS = (
    "expand_copies",
    "lower_printf",
    "trace_integers",
    "name_pointers",
    "dispatch_accesses",
    "synchronize_warps",
    "instrument",
    "insert_polls",
    "flatten_groups",
    "lower_sub_group_ids",
)
# The reader's result, what a back end is given, what it makes of that, and the text that LLVM gets.
STAGES = ("read", "neutral", "lowered", "llvm")
PRINT_POINTS = ("all", *STAGES, *OPTIMIZATIONS, *LOWERINGS)


@frozen
class Settings:
    verify: bool = False
    print_after: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    limits: tuple[tuple[str, int | None], ...] = ()  # of changes, by build; "" is any other build
    log: str = ""  # the file that lists the changes
    output: str = ""  # the file that stands for standard error

    @classmethod
    def from_environment(cls) -> "Settings":
        log = os.environ.get("CLQ_PASS_LOG", "")
        return cls(
            verify=os.environ.get("CLQ_VERIFY", "") not in ("", "0"),
            print_after=_names("CLQ_PRINT_AFTER", PRINT_POINTS),
            skip=_names("CLQ_SKIP_PASSES", OPTIMIZATIONS),
            limits=tuple(map(_limit, _items("CLQ_STOP_AFTER"))),
            log=log and os.path.abspath(log),
        )

    @property
    def writes(self) -> bool:
        """Whether a build has more to give than its result, so that the cache cannot stand in for it."""
        return bool(self.print_after or self.log)

    def limit_of(self, build: str) -> int | None:
        limits = dict(self.limits)
        return limits.get(build, limits.get(""))

    def show(self, text: str) -> None:
        if self.output:
            append(self.output, text)
        else:
            sys.stderr.write(text)


def _items(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _names(variable: str, known: Sequence[str]) -> tuple[str, ...]:
    names = tuple(_items(variable))
    for name in names:
        if name not in known:
            raise BuildError(f"error: ${variable} has '{name}', which is none of: {', '.join(known)}")
    return names


def _limit(item: str) -> tuple[str, int | None]:
    build, _, count = item.rpartition("=")
    if not (count == "all" or count.isdecimal()):
        raise BuildError(f"error: $CLQ_STOP_AFTER has '{item}', which is none of: N, BUILD=N, BUILD=all")
    return build, None if count == "all" else int(count)


def append(path: str, text: str) -> None:
    try:
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise BuildError(f"error: the compiler's log cannot be written: {error}") from None


_given: ContextVar[Settings | None] = ContextVar("settings", default=None)


def current() -> Settings:
    return _given.get() or Settings.from_environment()


def call_with(settings: Settings, function: Callable[..., T], arguments: Sequence[Any]) -> T:
    token = _given.set(settings)
    try:
        return function(*arguments)
    finally:
        _given.reset(token)


def listing(points: tuple[str, ...], function: Callable[..., object], arguments: Sequence[Any]) -> str:
    """The IR at these points of the build that the call makes."""
    texts: list[str] = []
    with capturing(evolve(current(), print_after=points), texts.append) as settings:
        call_with(settings, function, arguments)
    return texts[0]


@contextmanager
def capturing(settings: Settings, deliver: Callable[[str], object]) -> Iterator[Settings]:
    """Gives settings under which a helper prints into a file, whose text arrives even if the helper dies."""
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        output = Path(folder, "printed")
        output.touch()
        try:
            yield evolve(settings, output=str(output))
        finally:
            deliver(output.read_text("utf-8"))
