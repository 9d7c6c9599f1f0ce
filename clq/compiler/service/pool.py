"""Lasting helper processes, so that LLVM can neither end the user's process nor hold its GIL."""

import atexit
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from clq.compiler.service.helper import LENGTH_BYTES
from clq.system.process import Child, CompilerDied, Stopper, describe_death

MAX_SECONDS = 300
MAX_MEMORY_BYTES = 4 << 30
# A process seldom gives memory back, so one that has grown this much since its first job is replaced.
_MAX_GROWTH_BYTES = 128 << 20
# About what it costs to start another helper. Most jobs end sooner.
_PATIENCE_SECONDS = 0.2
_MAX_IDLE = 2
_KEPT_ERROR_BYTES = 4000
# It finds modules where this process does, and skips `site`, which is slow and runs others' code.
_BOOTSTRAP = (
    "import os, sys; sys.path[:] = sys.argv[1].split(os.pathsep);"
    "from clq.compiler.service.helper import main; main(*sys.argv[2:])"
)
_PACKAGE_PARENT = str(Path(__file__).absolute().parents[3])


class _Helper:
    def __init__(self, preloads: Sequence[str] = ()) -> None:
        path = os.pathsep.join([*map(str, sys.path), _PACKAGE_PARENT])
        command = [sys.executable, "-S", "-P", "-c", _BOOTSTRAP, path, *preloads]
        self.process = Child(command, MAX_MEMORY_BYTES)
        self._usual_bytes = 0

    def call(self, request: bytes) -> tuple[bool, bytes]:
        self.process.send(request)
        reply, errors = bytearray(), b""
        for more_reply, more_errors in self.process.receive(MAX_SECONDS):
            reply += more_reply
            errors = (errors + more_errors)[-_KEPT_ERROR_BYTES:]
            if len(reply) == LENGTH_BYTES + int.from_bytes(reply[:LENGTH_BYTES], "little"):
                return bool(reply[LENGTH_BYTES]), bytes(reply[LENGTH_BYTES + 1 :])
        output = errors.decode(errors="replace")
        death = describe_death(self.process.wait(), output, MAX_MEMORY_BYTES)
        raise CompilerDied(f"error: {death}\n{output}".strip())

    def is_bloated(self) -> bool:
        resident = self.process.resident_bytes()
        self._usual_bytes = self._usual_bytes or min(resident, _MAX_GROWTH_BYTES)
        return resident > self._usual_bytes + _MAX_GROWTH_BYTES


class Pool:
    """Has at most as many helpers as there are calls at once. Its callers bound that."""

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self.close)

    def _forget(self) -> None:
        self._changed = threading.Condition()
        self._idle: list[_Helper] = []
        self._busy = 0

    def prepare(self, preloads: Sequence[str]) -> None:
        """Starts the first helper, which imports these modules while the caller does something else."""
        with self._changed:
            if not self._idle and not self._busy:
                self._idle.append(_Helper(preloads))

    def call(self, request: bytes, stopper: Stopper) -> tuple[bool, bytes]:
        """Whether the pickled call succeeded, and its pickled result or error."""
        helper, reusable = self._take(), False
        try:
            with stopper.watching(helper.process):
                reply = helper.call(request)
            reusable = not (stopper.stopped or helper.is_bloated())
            return reply
        finally:
            self._give_back(helper, reusable)

    def close(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().process.close()

    def _take(self) -> _Helper:
        with self._changed:
            self._changed.wait_for(lambda: self._idle or not self._busy, _PATIENCE_SECONDS)
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().process.close()
            helper = self._idle.pop() if self._idle else _Helper()
            self._busy += 1
            return helper

    def _give_back(self, helper: _Helper, reusable: bool) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify()
            if reusable and len(self._idle) < _MAX_IDLE:
                self._idle.append(helper)
                return
        helper.process.close()
