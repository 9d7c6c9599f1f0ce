"""A driver's device at work. One thread makes all calls into the driver, since any of them may block.

The driver's queue is in order, and that chains commands. No driver event is ever a dependency of another,
so nothing rests on how the driver treats one that failed.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from time import monotonic_ns
from typing import Any

import pyopencl as cl
import trio

from clq.devices.backend import Backend, Completion, Halt, Report
from clq.devices.opencl import driver
from clq.devices.opencl.commands import Commands
from clq.devices.opencl.executable import DriverExecutable
from clq.devices.opencl.memory import OFFSET_BITS
from clq.devices.work import Allocation, Copy, Fill, Launch, Work
from clq.errors import Error, ErrorCode

# What the driver has cannot be cancelled. So it gets two commands, or as many as take about this long.
_LEAD_NS = 2_000_000
_MAX_LEAD = 256
_SKIPPED_BY_DRIVER = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
_QUEUED, _START, _END = cl.profiling_info.QUEUED, cl.profiling_info.START, cl.profiling_info.END


class _Task:
    __slots__ = ("after", "cost_ns", "events", "handed_ns", "outcome", "ticket", "work")

    def __init__(self, ticket: int, work: Work, after: list["_Task"]) -> None:
        self.ticket, self.after = ticket, after
        self.work: Work | None = work
        self.events: list[cl.Event] = []
        self.handed_ns = self.cost_ns = 0
        self.outcome: Error | Halt | None = None


class DriverBackend(Backend):
    skips = True

    def __init__(self, commands: Commands, max_bytes: int, report: Report) -> None:
        self._commands, self._max_bytes, self._report = commands, min(max_bytes, 1 << OFFSET_BITS), report
        self._token = trio.lowlevel.current_trio_token()
        self._tickets, self._numbers = count(1), count(1)
        self._spare_numbers: deque[int] = deque()
        self._unreported: dict[int, _Task] = {}
        # Tasks, the numbers of allocations to free, and at last None. A finalizer may add to it at any time.
        self._inbox: SimpleQueue[_Task | int | None] = SimpleQueue()
        self._handing = threading.Lock()  # decides between a task's start and its cancellation
        self._waiting: deque[_Task] = deque()
        self._running: deque[_Task] = deque()
        self._lead_ns = self._failed_ns = 0
        self._completions: deque[Completion] = deque()

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes > self._max_bytes:
            problem = f"the device allocates at most {self._max_bytes} bytes at once, not {nbytes}"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, problem)
        number = self._spare_numbers.popleft() if self._spare_numbers else next(self._numbers)
        self._commands.reserve(number, nbytes)
        allocation = Allocation(number << OFFSET_BITS, nbytes)
        weakref.finalize(allocation, self._inbox.put, number).atexit = False
        return allocation

    def submit(self, work: Work, after: Sequence[int]) -> int:
        ticket, unreported = next(self._tickets), self._unreported
        task = unreported[ticket] = _Task(ticket, work, [unreported[each] for each in after])
        self._inbox.put(task)
        return ticket

    def cancel(self, ticket: int) -> bool:
        task = self._unreported.get(ticket)
        with self._handing:
            if task is None or task.handed_ns:
                return False
            task.outcome = Halt.STOPPED
            return True

    def has_started(self, ticket: int) -> bool:
        with suppress(IndexError):
            return self._running[0].ticket == ticket
        return False

    def poll(self) -> None:
        if self._completions:
            completions = [self._completions.popleft() for _ in range(len(self._completions))]
            for completion in completions:
                del self._unreported[completion[0]]
            self._report(completions)

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._run_thread)
            try:
                await trio.sleep_forever()
            finally:
                self._inbox.put(None)

    async def _run_thread(self) -> None:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(
                self._work, thread_name="clq-opencl", limiter=trio.CapacityLimiter(1)
            )

    # The rest runs on the thread.

    def _work(self) -> None:
        while self._receive():
            self._hand_over()
            self._collect()
        self._commands.close()

    def _receive(self) -> bool:
        """Sleeps if there is nothing to do. False once the context has closed."""
        while not self._inbox.empty() or not (self._waiting or self._running):
            message = self._inbox.get()
            if message is None:
                return False
            if isinstance(message, int):
                self._commands.free(message)
                self._spare_numbers.append(message)
            else:
                self._waiting.append(message)
        return True

    def _hand_over(self) -> None:
        waiting, running = self._waiting, self._running
        while waiting and (len(running) < 2 or (self._lead_ns < _LEAD_NS and len(running) < _MAX_LEAD)):
            task = waiting.popleft()
            with self._handing:
                task.handed_ns = monotonic_ns()
            running.append(task)
            _skip_if_behind_a_failure(task)
            if task.outcome is None:
                self._enqueue(task)
        with suppress(cl.Error):  # The events will tell.
            self._commands.queue.flush()

    def _enqueue(self, task: _Task) -> None:
        assert task.work is not None
        try:
            self._commands.enqueue(task.work, task.events)
        except Error as error:
            task.outcome = error.with_traceback(None)
        except cl.Error as error:
            task.outcome = driver.refusal(error, _subject(task.work))
        task.cost_ns = _estimate_ns(task.work)
        self._lead_ns += task.cost_ns

    def _collect(self) -> None:
        """Waits for the oldest task, and reports it with all others that are over."""
        running, ended = self._running, []
        if running[0].events:
            with suppress(cl.Error):  # Its status will tell.
                running[0].events[-1].wait()
        clock = _Clock()
        while running and (status := _status(running[0])) <= 0:
            ended.append(self._finish(running.popleft(), status, clock))
        if ended:
            self._completions.extend(ended)
            self._token.run_sync_soon(self.poll, idempotent=True)

    def _finish(self, task: _Task, status: int, clock: "_Clock") -> Completion:
        work = task.work
        assert work is not None
        _skip_if_behind_a_failure(task)
        if status and task.outcome is None:
            # If only the driver's queue put it behind the failure, the scheduler gives it another go.
            failure = driver.failure(status, f"{_subject(work)}: it failed in the driver")
            is_bystander = status == _SKIPPED_BY_DRIVER and task.handed_ns < self._failed_ns
            task.outcome = Halt.SKIPPED if is_bystander else failure
            if not is_bystander:
                self._start_afresh()
        started, ended = clock.span(task)
        if task.outcome is None and type(work) is Launch:
            work.executable.last_ns = ended - started  # type: ignore[attr-defined]
        self._lead_ns -= task.cost_ns
        task.work, task.events, task.after = None, [], []
        return task.ticket, task.outcome, started, ended

    def _start_afresh(self) -> None:
        with suppress(cl.Error):
            self._commands.queue.finish()
        with suppress(cl.Error):  # If the device is lost, later commands fail by themselves.
            self._commands.renew_queue()
        self._failed_ns = monotonic_ns()


class _Clock:
    """Turns the device's times into the host's, by when one command was queued on each."""

    def __init__(self) -> None:
        self._offset: int | None = None

    def span(self, task: _Task) -> tuple[int, int]:
        now = monotonic_ns()
        if task.outcome is None:
            first: Callable[..., Any] = task.events[0].get_profiling_info
            last: Callable[..., Any] = task.events[-1].get_profiling_info
            with suppress(cl.Error):
                if self._offset is None:
                    self._offset = task.handed_ns - first(_QUEUED)
                started = min(max(first(_START) + self._offset, task.handed_ns), now)
                return started, min(max(last(_END) + self._offset, started), now)
        return now, now


def _skip_if_behind_a_failure(task: _Task) -> None:
    for earlier in task.after:
        if earlier.outcome is not None and task.outcome is not Halt.STOPPED:
            task.outcome = Halt.SKIPPED


def _status(task: _Task) -> int:
    """Positive until the driver has let go of all its commands, then that of the first that failed."""
    try:
        statuses = [event.command_execution_status for event in task.events]
    except cl.Error as error:
        return error.code
    return 1 if max(statuses, default=0) > 0 else next(filter(None, statuses), 0)


def _estimate_ns(work: Work) -> int:
    if isinstance(work, Launch):
        assert isinstance(work.executable, DriverExecutable)
        return _LEAD_NS if work.executable.last_ns is None else work.executable.last_ns
    width, rows, planes = work.extent if isinstance(work, Copy) else (work.nbytes, 1, 1)  # type: ignore[union-attr]
    return width * rows * planes // 8


def _subject(work: Work) -> str:
    if isinstance(work, Launch):
        assert isinstance(work.executable, DriverExecutable)
        return work.executable.signature.name
    return "a fill" if isinstance(work, Fill) else "a copy"
