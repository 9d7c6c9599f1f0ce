"""Each error's sentence, which goes to the context's callback, to standard error and to `clq run`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from clq.driver import settings
from clq.errors import Error, ErrorCode

MAX_SENTENCES = 10_000  # distinct ones, of one process

_said: set[int] = set()
_recorded: set[int] = set()
_is_hushed = False


class Probe(Error):
    """The answer to a question that programs ask in order to hear no. It gets no sentence."""


class Listener(Protocol):
    def notify(self, sentence: str) -> None: ...


def report(sentence: str, context: Listener | None) -> None:
    if _is_hushed:
        return
    if context is not None:
        context.notify(sentence)
    say(sentence)


def say(sentence: str) -> None:
    """On standard error, if it is new."""
    if not settings.is_set(settings.QUIET) and _is_new(sentence, _said):
        if len(_said) == MAX_SENTENCES:
            sentence += f"\nclq: that makes {MAX_SENTENCES} different errors; later ones are not shown"
        # Not through sys.stderr: its lock may be held by the thread whose destructor made this call.
        with suppress(OSError), open(2, "wb", closefd=False) as errors:
            errors.write(f"clq: {sentence}\n".encode(errors="backslashreplace"))


def record_fault(sentence: str) -> None:
    """For the summary of `clq run`, if this process runs under it."""
    if (folder := os.environ.get(settings.RUN_FOLDER)) and _is_new(sentence, _recorded):
        with suppress(OSError), Path(folder, settings.FAULTS_FILE).open("ab", buffering=0) as faults:
            faults.write(json.dumps(sentence).encode() + b"\n")


def hush() -> None:
    """At the exit: the calls that other threads are in then fail, through no fault of theirs."""
    global _is_hushed
    _is_hushed = True


def detail(error: Error) -> str:
    """Its sentence without the code."""
    return str(error).partition("): ")[2]


def standard_code(code: int) -> int:
    """C programs know none of clq's own codes."""
    return ErrorCode.OUT_OF_RESOURCES if code <= ErrorCode.CANCELLED else code


def _is_new(sentence: str, seen: set[int]) -> bool:
    if hash(sentence) in seen or len(seen) >= MAX_SENTENCES:
        return False
    seen.add(hash(sentence))
    return True
