"""Children on Windows. See ../process.py."""

import sys

assert sys.platform == "win32"

import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from clq.system import cache
from clq.system.clock import TimeLimit
from clq.system.windows import api

# With a console of its own it is spared the terminal's Ctrl-C, and with no window it does not flash up.
_FLAGS = subprocess.CREATE_NO_WINDOW | api.CREATE_SUSPENDED
_KILLED = 137
_PIPE_SECONDS = 5


class Process(subprocess.Popen[bytes]):
    def __init__(
        self, command: Sequence[str], max_bytes: int, cwd: Path | None, files: Sequence[FileIO]
    ) -> None:
        """It opens `files` by their names."""
        self._max_bytes, self._job = max_bytes, api.Job(max_bytes)
        # Windows cannot wait for one of two pipes, so each has a thread.
        self._readers: list[threading.Thread] = []
        self._arrived: SimpleQueue[tuple[bytes, bytes]] = SimpleQueue()
        self._open_streams = 2
        pipe = subprocess.PIPE
        # It stays out of ours, since nobody can remove or rename a folder that a process is in.
        cwd, variables = cwd or Path(sys.executable).parent, dict(os.environ)
        if variables.get(cache.VARIABLE):
            variables[cache.VARIABLE] = os.path.abspath(variables[cache.VARIABLE])
        try:
            super().__init__(command, 0, None, pipe, pipe, pipe, cwd=cwd, env=variables, creationflags=_FLAGS)
        except BaseException:
            self._job.close()
            raise
        try:
            self._job.resume(self.pid)
            for stream in (self.stdout, self.stderr):
                reader = threading.Thread(target=self._pump, args=[stream], name="clq pipe", daemon=True)
                reader.start()
                self._readers.append(reader)
        except BaseException:
            super().kill()
            self._release()
            raise

    def kill(self) -> None:
        self._job.terminate(_KILLED)

    def has_current_limits(self) -> bool:
        return True

    def resident_bytes(self) -> int:
        return self._job.peak_bytes()

    def _inherited_memory_limit(self) -> int:
        return self._max_bytes

    def _ending(self, status: int) -> str:
        return "was killed" if status == _KILLED else f"crashed (exit status {status:#x})"

    def _pump(self, stream: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            while data := stream.read(1 << 16):
                self._arrived.put((data, b"") if stream is self.stdout else (b"", data))
        self._arrived.put((b"", b""))

    def _read(self, limit: TimeLimit) -> Iterator[tuple[bytes, bytes]]:
        """Raises TimeoutError."""
        while self._open_streams:
            try:
                piece = self._arrived.get(timeout=limit.next_wait())
            except Empty:
                continue
            if any(piece):
                yield piece
            else:
                self._open_streams -= 1

    def _release(self) -> None:
        self._job.close()
        for reader in self._readers:
            reader.join(_PIPE_SECONDS)
        for stream in (self.stdin, self.stdout, self.stderr):
            assert stream is not None
            stream.close()
