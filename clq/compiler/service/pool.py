"""Lasting helper processes, so that LLVM can neither end the user's process nor hold its GIL."""

import atexit
import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clq.compiler.service.helper import LENGTH_BYTES
from clq.errors import Error
from clq.system import fork
from clq.system.gate import COMPILERS, Gate
from clq.system.machine import usable_cpus
from clq.system.process import Child, Stopper, search_path
from clq.system.shortage import Shortage

MAX_SECONDS = 300
MAX_MEMORY_BYTES = 4 << 30
# A process seldom gives memory back, so one that has grown this much since its first job is replaced.
_MAX_GROWTH_BYTES = 128 << 20
# About what it takes a helper to start. Most jobs end sooner, so a caller rather waits for a busy one.
_START_SECONDS = 0.15
_PATIENCE_SECONDS = 1  # before there are more helpers than cores, so that a long job holds up no others
_MAX_IDLE = 2
_CALLS_BEFORE_SPARE = 3  # which show that the process builds much, and will have two jobs at once
_KEPT_ERROR_BYTES = 4000
# It finds modules where this process does, and skips `site`, which is slow and runs others' code.
_BOOTSTRAP = (
    "import os, sys; sys.path[:] = sys.argv[1].split(os.pathsep);"
    "from clq.compiler.service.helper import main; main(*sys.argv[2:])"
)
# A Python that is embedded in another program must not take that one's PYTHONHOME for its own.
_FLAGS = ("-S", "-P", *["-E"] * sys.flags.ignore_environment)
_PACKAGE_PARENT = str(Path(__file__).absolute().parents[3])


class _Helper:
    """One process, which answers one call at a time."""

    def __init__(self, preloads: Sequence[str] = ()) -> None:
        path = os.pathsep.join([*search_path(), _PACKAGE_PARENT])
        command = [sys.executable, *_FLAGS, "-c", _BOOTSTRAP, path, *preloads]
        self.process = Child(command, MAX_MEMORY_BYTES)
        self.ready_at = time.monotonic() + _START_SECONDS
        self._usual_bytes = 0

    def call(self, request: bytes) -> tuple[bool, bytes]:
        self.process.send(request)
        reply, errors = bytearray(), b""
        for more_reply, more_errors in self.process.receive(MAX_SECONDS):
            reply += more_reply
            errors = (errors + more_errors)[-_KEPT_ERROR_BYTES:]
            if len(reply) == LENGTH_BYTES + int.from_bytes(reply[:LENGTH_BYTES], "little"):
                self.ready_at = 0
                return bool(reply[LENGTH_BYTES]), bytes(reply[LENGTH_BYTES + 1 :])
        raise self.process.death(errors.decode(errors="replace"))

    def is_usable(self) -> bool:
        """One that started under a tight resource limit would keep it after this process has lifted it."""
        return self.process.poll() is None and self.process.has_current_limits()

    def is_bloated(self) -> bool:
        resident = self.process.resident_bytes()
        self._usual_bytes = self._usual_bytes or min(resident, _MAX_GROWTH_BYTES)
        return resident > self._usual_bytes + _MAX_GROWTH_BYTES


class Pool:
    """Has at most as many helpers as there are calls at once. Its callers pass `gate`, which bounds that."""

    def __init__(self, gate: Gate = COMPILERS) -> None:
        self.gate = gate
        self._preloads: Sequence[str] = ()
        self._forget()
        fork.in_child(self._forget)
        atexit.register(self.close)

    def _forget(self) -> None:
        self._changed = threading.Condition()
        self._idle: list[_Helper] = []
        self._busy = self._calls = 0

    def prepare(self, preloads: Sequence[str]) -> None:
        """Starts the first helper, which imports these modules while the caller does something else."""
        with fork.allowed(), self._changed:
            self._preloads = preloads
            if not self._idle and not self._busy:
                self._idle.append(_Helper(preloads))

    def call(self, request: bytes, stopper: Stopper) -> bytes:
        """The pickled result of a pickled call. Raises the Error that the call did."""
        helper, reusable = self._take(), False
        try:
            with stopper.watching(helper.process):
                succeeded, outcome = helper.call(request)
            reusable = not helper.is_bloated()
            if succeeded:
                return outcome
            error = pickle.loads(outcome)
            reusable &= not isinstance(error, Shortage)  # It may have left a module half imported.
            raise error
        finally:
            self._give_back(helper, reusable)

    def close(self) -> None:
        with fork.allowed(), self._changed:
            while self._idle:
                self._idle.pop().process.close()

    def _take(self) -> _Helper:
        with fork.allowed(), self._changed:
            self._wait_for_one()
            while self._idle and not self._idle[-1].is_usable():
                self._idle.pop().process.close()
            helper = self._idle.pop() if self._idle else _Helper()
            self._busy += 1
            return helper

    def _wait_for_one(self) -> None:
        """Until a helper is free, or a new one has had time to start."""
        self._start_spare(others=self._busy)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._busy:
            left = (self._idle[-1].ready_at if self._idle else deadline) - time.monotonic()
            if left <= 0:
                break
            self._changed.wait(left)

    def _start_spare(self, others: int) -> None:
        if not self._idle and 0 < others < usable_cpus():
            self._idle.append(_Helper(self._preloads))

    def _give_back(self, helper: _Helper, reusable: bool) -> None:
        with fork.allowed(), self._changed:
            self._busy -= 1
            self._changed.notify_all()
            self._calls += 1
            if reusable and len(self._idle) < _MAX_IDLE:
                if self._calls == _CALLS_BEFORE_SPARE and self._preloads:
                    with suppress(Error):  # Now, since during a job it would slow that down.
                        self._start_spare(others=self._busy + 1)
                self._idle.append(helper)
                return
        helper.process.close()
