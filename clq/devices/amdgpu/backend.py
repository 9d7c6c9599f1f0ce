"""A GPU at work for one context: a thread feeds one stream, in the order of submission."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from queue import SimpleQueue

from attrs import define

from clq.devices.amdgpu.gpu import Gpu, Stream, as_failure
from clq.devices.amdgpu.launcher import Launcher
from clq.devices.amdgpu.transfers import run_copy, run_fill
from clq.devices.backend import Backend, Completion, Halt, Report
from clq.devices.thread import DeviceThread
from clq.devices.work import Allocation, Copy, Fill, Launch, Work
from clq.errors import Error
from clq.system.clock import monotonic_ns


@define(eq=False)
class _Task:
    ticket: int
    work: Work | None
    after: list["_Task"]
    cancelled: bool = False
    started: int = 0
    finished: bool = False
    failed: bool = False

    def halt(self) -> Halt | None:
        """Why it must not start."""
        if self.cancelled:
            return Halt.STOPPED
        return Halt.SKIPPED if any(task.failed for task in self.after) else None


class AmdBackend(Backend):
    """Each task is waiting, running or finished, and only the thread moves one that runs."""

    skips = True

    def __init__(self, gpu: Gpu, stream: Stream, report: Report) -> None:
        self._gpu, self._stream, self._report = gpu, stream, report
        self._launcher = Launcher(gpu, self._stream)
        self._tickets = count()
        self._unreported: dict[int, _Task] = {}
        self._cancellations = False
        self._doorbell: SimpleQueue[None] = SimpleQueue()
        # Guards the rest, and the tasks' flags. Not a Condition, which a signal's handler can leave locked.
        self._lock = threading.RLock()
        self._waiting: deque[_Task] = deque()
        self._running: deque[_Task] = deque()
        self._completions: list[Completion] = []
        self._closing = False
        self._thread = DeviceThread(self._work, "clq-amdgpu")
        self._thread.start()

    def allocate(self, nbytes: int) -> Allocation:
        return self._gpu.allocate(nbytes)

    def submit(self, work: Work, after: Sequence[int]) -> int:
        self._thread.check_alive()
        task = _Task(next(self._tickets), work, [self._unreported[ticket] for ticket in after])
        self._unreported[task.ticket] = task
        with self._lock:
            self._waiting.append(task)
        self._doorbell.put(None)
        return task.ticket

    def cancel(self, ticket: int) -> bool:
        task = self._unreported[ticket]
        with self._lock:
            if not self._cancellations:
                self._cancellations = True
                self._thread.notify_loop()
            task.cancelled = True
            if in_time := not task.finished and task not in self._running:
                task.work = None
        return in_time

    def has_started(self, ticket: int) -> bool:
        return ticket not in self._unreported or self._unreported[ticket].started != 0

    def poll(self) -> None:
        with self._lock:
            if self._cancellations:
                self._cancellations = False
                self._drop_halted()
            completions, self._completions = self._completions, []
        for ticket, *_ in completions:
            del self._unreported[ticket]
        if completions:
            self._report(completions)

    async def serve(self) -> None:
        await self._thread.serve(self.poll)

    def abort(self) -> None:
        with suppress(RuntimeError):  # An exception may have left it locked.
            self._lock.release()
        with self._lock:
            self._waiting.clear()
            for task in self._running:
                task.cancelled = True
        self._doorbell.put(None)
        self._thread.block_until(self._is_idle)
        self._completions, self._unreported = [], {}

    def close(self) -> None:
        self.abort()
        self._closing = True
        self._doorbell.put(None)
        self._thread.join()

    def _drop_halted(self) -> None:
        """Ends cancelled work now, which the thread may not reach until a long kernel is over."""
        waiting, self._waiting = self._waiting, deque()
        for task in waiting:
            if (halt := task.halt()) and all(earlier.finished for earlier in task.after):
                self._record(task, halt)
            else:
                self._waiting.append(task)

    def _record(self, task: _Task, outcome: Error | Halt | None) -> None:
        now = monotonic_ns()
        task.finished, task.failed, task.work, task.after = True, outcome is not None, None, []
        self._completions.append((task.ticket, outcome, task.started or now, now))

    # The rest runs on the thread.

    def _work(self) -> None:
        while self._has_work():
            if task := self._take():
                self._start(task)
            elif self._running:
                self._land()
        self._stream.close()

    def _has_work(self) -> bool:
        while True:
            while not self._doorbell.empty():
                self._doorbell.get()
            if not self._is_idle():
                return True
            if self._closing:
                return False
            self._doorbell.get()

    def _is_idle(self) -> bool:
        with self._lock:
            return not (self._waiting or self._running)

    def _take(self) -> _Task | None:
        with self._lock:
            if not self._waiting:
                return None
            task = self._waiting[0]
            if not self._running:
                task.started = 0 if task.halt() else monotonic_ns()
            elif task.halt() or not (isinstance(task.work, Launch) and self._launcher.can_chain(task.work)):
                return None
            self._running.append(self._waiting.popleft())
            return task

    def _start(self, task: _Task) -> None:
        alone = len(self._running) == 1
        outcome: Error | Halt | None = task.halt() if alone else None
        try:
            if outcome is None and isinstance(task.work, Launch):
                self._launcher.start(task.work, lambda: task.cancelled)
                return
            if outcome is None:
                self._transfer(task.work)
        except Exception as raised:
            outcome = as_failure(raised)
        if alone:
            self._finish(outcome)
        else:
            # It cannot be reported before the launches in front of it, so it tries again after one.
            with self._lock:
                self._waiting.appendleft(self._running.pop())
            self._land()

    def _transfer(self, work: Work | None) -> None:
        if isinstance(work, Copy):
            run_copy(self._stream, work)
        else:
            assert isinstance(work, Fill)
            run_fill(self._stream, work)

    def _land(self) -> None:
        if landing := self._launcher.land():
            with self._lock:
                while landing.broke_chain and len(self._running) > 1:
                    self._waiting.appendleft(self._running.pop())
            self._finish(landing.outcome)

    def _finish(self, outcome: Error | Halt | None) -> None:
        with self._lock:
            first_news = not self._completions
            self._record(self._running.popleft(), outcome)
            if self._running:
                self._running[0].started = monotonic_ns()
        if first_news:
            self._thread.notify_loop()
