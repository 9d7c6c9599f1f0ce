"""Compiler processes: limited in memory, stoppable from another thread, and never left behind."""

import errno
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from clq.errors import BuildError, Error, ErrorCode
from clq.system import fork
from clq.system.clock import TimeLimit
from clq.system.files import standard_streams_reserved
from clq.system.shortage import Shortage, shortage_behind, shortage_in

if sys.platform == "win32":
    from clq.system.windows.process import Process
else:
    from clq.system.posix.process import Process

_OUT_OF_MEMORY = re.compile("out of memory|bad_alloc|Allocation failed|MemoryError|OutOfMemory")
# How clang and lld say that the system refused them something. The rest of a log may quote the source.
_REFUSAL = re.compile(
    r"^(?! ).*error: (?:cannot|error|unable to|failed to) (?:open|read|write).*: (.*)$", re.MULTILINE
)
_KEPT_LOG_CHARACTERS = 4000
_TRANSIENT_CODES = (
    ErrorCode.DEVICE_NOT_AVAILABLE,
    ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE,
    ErrorCode.OUT_OF_RESOURCES,
    ErrorCode.OUT_OF_HOST_MEMORY,
    ErrorCode.CANCELLED,
)

# A forked copy of this process must close its ends of their pipes, or they would never see them end.
_children: set["Child"] = set()


class CompilerDied(BuildError):
    """The compiler did not get to judge the program, so another try may go differently."""


def code_not_loaded(cause: str) -> Error:
    return CompilerDied(f"error: the kernel's code could not be loaded: {cause}")


def is_transient(error: Error) -> bool:
    """Whether a build's error tells of the moment and not of the program, and so must not be remembered."""
    return isinstance(error, CompilerDied) or error.code in _TRANSIENT_CODES


def keep_exit_statuses() -> None:
    """A parent that ignores SIGCHLD passes that on, and the statuses of children are then lost."""
    if sys.platform != "win32":
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def search_path() -> list[str]:
    """`sys.path` for a child, which on Windows has another working folder."""
    return [os.path.abspath(str(each)) if sys.platform == "win32" else str(each) for each in sys.path]


class Child(Process):
    """A process with its three streams piped, which dies with this one however that ends."""

    def __init__(
        self, command: Sequence[str], max_bytes: int, cwd: Path | None = None, files: Sequence[FileIO] = ()
    ) -> None:
        """It inherits `files`. Raises Shortage or CompilerDied."""
        try:
            with standard_streams_reserved():
                super().__init__(command, max_bytes, cwd, files)
                _children.add(self)
        except OSError as error:
            died = CompilerDied(f"error: the compiler could not be started: {error}")
            raise shortage_behind(error, "starting the compiler") or died from None

    def has_succeeded(self, has_output: bool, log: str) -> bool:
        """Waits for clang or lld. False if it refused its input; raises if it could not judge that."""
        status = self.wait()
        for reason in _REFUSAL.findall(log):
            if shortage := shortage_in(reason, "running the compiler"):
                raise shortage
        # Where SIGCHLD is ignored, every status reads as 0, so only what it wrote tells how it ended.
        if status not in (0, 1) or "LLVM ERROR" in log or not (has_output or "error: " in log):
            raise self.death(log[:_KEPT_LOG_CHARACTERS])
        return status == 0 and has_output and not re.search(r"^\d+ errors? generated\.$", log, re.MULTILINE)

    def death(self, last_words: str) -> Error:
        """Waits for it. The error of one that has ended without doing its job."""
        status, doing = self.wait(), "running the compiler"
        inherited = self._inherited_memory_limit()
        limit = f"this process's limit is {inherited >> 20} MiB"
        if _OUT_OF_MEMORY.search(last_words):
            if inherited < self._max_bytes:
                return Shortage(errno.ENOMEM, doing, limit)
            what = f"ran out of memory (its limit is {self._max_bytes >> 20} MiB)"
        elif shortage := shortage_in(last_words.rstrip().rpartition("\n")[2], doing):
            return shortage
        else:
            what = self._ending(status)
        note = f"note: it may have run out of memory: {limit}\n" if inherited < self._max_bytes else ""
        return CompilerDied(f"error: the compiler {what}\n{note}{last_words}".strip())

    def close(self) -> None:
        self.kill()
        self.wait()
        with fork.postponed():
            self._close_pipes()

    def _close_pipes(self) -> None:
        _children.discard(self)
        self._release()

    def send(self, data: bytes) -> None:
        """Writes to its input. If it has died, reading its output will tell."""
        assert self.stdin is not None
        rest = memoryview(data)
        with suppress(OSError), fork.allowed():
            while rest:
                rest = rest[self.stdin.write(rest) :]

    def receive(self, max_seconds: float) -> Iterator[tuple[bytes, bytes]]:
        """What arrives on its output and its error stream, until it closes both."""
        try:
            yield from self._read(TimeLimit(max_seconds))
        except TimeoutError:
            raise CompilerDied(f"error: the compiler was stopped at its limit of {max_seconds} s") from None


class Stopper:
    """Lets another thread cancel one build: it kills the build's process, or ends its wait for one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callback: Callable[[], object] | None = None
        self.stopped = False

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            if self._callback is not None:
                self._callback()

    def check(self) -> None:
        if self.stopped:
            raise CompilerDied("error: the compiler was killed, since its build was cancelled")

    @contextmanager
    def on_stop(self, callback: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._callback = callback
            if self.stopped:
                callback()
        try:
            yield
        finally:
            with self._lock:
                self._callback = None

    @contextmanager
    def watching(self, child: Child) -> Iterator[None]:
        with self.on_stop(child.kill):
            yield
        self.check()  # What it wrote may be cut short.


def _disown_children() -> None:
    for child in list(_children):
        child._close_pipes()
        child.returncode = 0  # They are not this process's to wait for or to kill.


fork.in_child(_disown_children)
