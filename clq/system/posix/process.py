"""Children on Linux and macOS. See ../process.py."""

import sys

assert sys.platform != "win32"

import ctypes
import fcntl
import os
import resource
import selectors
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from clq.system import fork
from clq.system.clock import TimeLimit

_MEMORY_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
_LIMITS = (*_MEMORY_LIMITS, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_FSIZE)
# macOS cannot limit another process's memory, so a child's is looked at this often.
_WATCH_SECONDS = 0.1
# `struct rusage_info_v0` of macOS, in 64-bit words.
_USAGE_WORDS, _FOOTPRINT_WORD = 12, 9


class Process(subprocess.Popen[bytes]):
    def __init__(
        self, command: Sequence[str], max_bytes: int, cwd: Path | None, files: Sequence[FileIO]
    ) -> None:
        self._max_bytes, self._limits = max_bytes, _own_limits()
        theirs, ours = os.pipe()
        self._lifeline = FileIO(ours, "w")
        pipe, passed = subprocess.PIPE, [theirs, *map(FileIO.fileno, files)]
        try:
            # In a group of its own, it is spared the terminal's Ctrl-C, and takes its children with it.
            super().__init__(command, 0, None, pipe, pipe, pipe, cwd=cwd, pass_fds=passed, process_group=0)
            with suppress(ProcessLookupError):
                self._confine(theirs)
        except BaseException:
            self._lifeline.close()
            raise
        finally:
            os.close(theirs)

    def _confine(self, lifeline: int) -> None:
        """On macOS an orphan ends once it finds its pipes closed."""
        if sys.platform == "linux":
            # The kernel signals the owner of an asynchronous pipe when its last writer is gone.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
            # The child is still waiting for its input, so these come in time.
            resource.prlimit(self.pid, resource.RLIMIT_CORE, (0, 0))
            inherited, _ = resource.getrlimit(resource.RLIMIT_DATA)
            if inherited == resource.RLIM_INFINITY or inherited > self._max_bytes:
                resource.prlimit(self.pid, resource.RLIMIT_DATA, (self._max_bytes, self._max_bytes))

    def has_current_limits(self) -> bool:
        """Whether the resource limits that it inherited are still this process's."""
        return self._limits == _own_limits()

    def resident_bytes(self) -> int:
        """Zero where the system does not tell."""
        if sys.platform == "darwin":
            usage = (ctypes.c_uint64 * _USAGE_WORDS)()
            return 0 if ctypes.CDLL(None).proc_pid_rusage(self.pid, 0, usage) else int(usage[_FOOTPRINT_WORD])
        with suppress(OSError):
            return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize()
        return 0

    def _inherited_memory_limit(self) -> int:
        limits = (self._limits[kind] for kind in _MEMORY_LIMITS)
        return min((each for each in limits if each != resource.RLIM_INFINITY), default=self._max_bytes)

    def _ending(self, status: int) -> str:
        if status >= 0:
            return f"crashed (exit status {status or 'unknown'})"
        verb = "was killed" if -status in (signal.SIGKILL, signal.SIGTERM) else "crashed"
        return f"{verb} (signal {-status}, {signal.strsignal(-status)})"

    def _read(self, limit: TimeLimit) -> Iterator[tuple[bytes, bytes]]:
        """Raises TimeoutError."""
        assert self.stdout is not None and self.stderr is not None
        with selectors.PollSelector() as streams:
            streams.register(self.stdout, selectors.EVENT_READ)
            streams.register(self.stderr, selectors.EVENT_READ)
            while streams.get_map():
                left = limit.next_wait()
                if sys.platform == "darwin":
                    left = min(left, _WATCH_SECONDS)
                    if self.resident_bytes() > self._max_bytes:
                        self.kill()
                        yield b"", b"out of memory\n"
                        return
                with fork.allowed():
                    ready = streams.select(left)
                for stream, _ in ready:
                    if data := os.read(stream.fd, 1 << 16):
                        yield (data, b"") if stream.fileobj is self.stdout else (b"", data)
                    else:
                        streams.unregister(stream.fileobj)

    def _release(self) -> None:
        for stream in (self._lifeline, self.stdin, self.stdout, self.stderr):
            assert stream is not None
            stream.close()


def _own_limits() -> dict[int, int]:
    return {kind: resource.getrlimit(kind)[0] for kind in _LIMITS}
