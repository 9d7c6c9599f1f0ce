"""A process for calls that may crash or never end."""

import multiprocessing
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")

# For a call that waits without running. They are counted one by one, so time spent stopped does not count.
_MAX_WAITED_SECONDS = 600


class Failed(Exception):
    """`kind` is the same for two failures that probably have one cause."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail

    def __str__(self) -> str:
        return f"{self.kind}\n{self.detail}".strip()


class Worker:
    """A fork of this process, which is replaced when it dies. Limits are CPU time, so load is no hang."""

    def __init__(self) -> None:
        self._process: multiprocessing.process.BaseProcess | None = None

    def call(self, cpu_seconds: float, function: Callable[..., T], *args: Any) -> T:
        if self._process is None:
            self._pipe, theirs = multiprocessing.Pipe()
            fork = multiprocessing.get_context("fork")
            self._process = fork.Process(target=_serve, args=(theirs, self._pipe), daemon=True)
            self._process.start()
            theirs.close()
        self._pipe.send((cpu_seconds, function, args))
        if not any(self._pipe.poll(1) for _ in range(_MAX_WAITED_SECONDS)):
            self.close()
            raise Failed("hang", f"no answer in {_MAX_WAITED_SECONDS} s")
        try:
            outcome = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            self.close()
            if status == -signal.SIGPROF:
                raise Failed("hang", f"not done after {cpu_seconds} s of CPU time") from None
            raise Failed("crash", signal.Signals(-status).name if status < 0 else f"exit {status}") from None
        if isinstance(outcome, Failed):
            raise outcome
        return outcome

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


def _serve(pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        try:
            cpu_seconds, function, args = pipe.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # whose signal ends the process
        try:
            outcome = function(*args)
        except Failed as failure:
            outcome = failure
        except Exception as error:
            outcome = Failed(type(error).__name__, traceback.format_exc(limit=-8))
        signal.setitimer(signal.ITIMER_PROF, 0)
        pipe.send(outcome)
