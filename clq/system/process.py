"""Compiler processes: limited in memory, stoppable from another thread, and never left behind."""

import fcntl
import os
import resource
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from clq.errors import BuildError

# A forked copy of this process must close its ends of their pipes, or they would never see them end.
_children: set["Child"] = set()
_children_lock = threading.Lock()


class Child(subprocess.Popen[bytes]):
    """A process with its three streams piped, which dies with this one however that ends."""

    def __init__(self, command: Sequence[str], max_bytes: int, cwd: Path | None = None) -> None:
        with _children_lock:
            try:
                self._start(command, max_bytes, cwd)
            except OSError as error:
                raise CompilerDied(f"error: the compiler could not be started: {error}") from error
            _children.add(self)

    def _start(self, command: Sequence[str], max_bytes: int, cwd: Path | None) -> None:
        theirs, ours = os.pipe()
        self._lifeline = FileIO(ours, "w")
        pipe = subprocess.PIPE
        with FileIO(theirs):
            # In a group of its own, it is spared the terminal's Ctrl-C, and takes its children with it.
            super().__init__(command, 0, None, pipe, pipe, pipe, cwd=cwd, pass_fds=[theirs], process_group=0)
            with suppress(ProcessLookupError):
                self._confine(theirs, max_bytes)

    def _confine(self, lifeline: int, max_bytes: int) -> None:
        if sys.platform != "linux":
            return
        # The kernel signals the owner of an asynchronous pipe when its last writer is gone.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        # The child is still waiting for its input, so these come in time.
        resource.prlimit(self.pid, resource.RLIMIT_CORE, (0, 0))
        inherited, _ = resource.getrlimit(resource.RLIMIT_DATA)
        if inherited == resource.RLIM_INFINITY or inherited > max_bytes:
            resource.prlimit(self.pid, resource.RLIMIT_DATA, (max_bytes, max_bytes))

    def resident_bytes(self) -> int:
        """Zero where the system does not tell."""
        with suppress(OSError):
            return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize()
        return 0

    def close(self) -> None:
        self.kill()
        self.wait()
        with _children_lock:
            self._close_pipes()

    def _close_pipes(self) -> None:
        _children.discard(self)
        for stream in (self._lifeline, self.stdin, self.stdout, self.stderr):
            assert stream is not None
            stream.close()

    def send(self, data: bytes) -> None:
        """Writes to its input. If it has died, reading its output will tell."""
        assert self.stdin is not None
        rest = memoryview(data)
        with suppress(BrokenPipeError):
            while rest:
                rest = rest[self.stdin.write(rest) :]

    def receive(self, max_seconds: float) -> Iterator[tuple[bytes, bytes]]:
        """What arrives on its output and its error stream, until it closes both."""
        assert self.stdout is not None and self.stderr is not None
        deadline = time.monotonic() + max_seconds
        with selectors.PollSelector() as streams:
            streams.register(self.stdout, selectors.EVENT_READ)
            streams.register(self.stderr, selectors.EVENT_READ)
            while streams.get_map():
                left = deadline - time.monotonic()
                if left <= 0:
                    raise CompilerDied(f"error: the compiler was stopped at its limit of {max_seconds} s")
                for stream, _ in streams.select(left):
                    if data := os.read(stream.fd, 1 << 16):
                        yield (data, b"") if stream.fileobj is self.stdout else (b"", data)
                    else:
                        streams.unregister(stream.fileobj)


class Stopper:
    """Lets another thread end the processes of one build."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        self.stopped = False

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            if self._child is not None:
                self._child.kill()

    @contextmanager
    def watching(self, child: Child) -> Iterator[None]:
        with self._lock:
            self._child = child
            if self.stopped:
                child.kill()
        try:
            yield
        finally:
            with self._lock:
                self._child = None


class CompilerDied(BuildError):
    """The compiler did not get to judge the program, so another try may go differently."""


def describe_death(status: int, output: str, max_bytes: int) -> str:
    if any(sign in output for sign in ("out of memory", "bad_alloc", "Allocation failed", "MemoryError")):
        return f"the compiler ran out of memory (its limit is {max_bytes >> 20} MiB)"
    if status >= 0:
        return f"the compiler crashed (exit status {status})"
    verb = "was killed" if -status in (signal.SIGKILL, signal.SIGTERM) else "crashed"
    return f"the compiler {verb} (signal {-status}, {signal.strsignal(-status)})"


def _disown_children() -> None:
    for child in list(_children):
        child._close_pipes()
        child.returncode = 0  # They are not this process's to wait for or to kill.
    _children_lock.release()


os.register_at_fork(
    before=_children_lock.acquire, after_in_parent=_children_lock.release, after_in_child=_disown_children
)
