"""A driver's device at work. One thread makes all calls into the driver, since any of them may block.

The driver's queue is in order, and that chains commands. No driver event is ever a dependency of another,
so nothing rests on how the driver treats one that failed.
"""

import threading
import weakref
from collections import deque
from collections.abc import Sequence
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
from clq.devices.opencl.executable import Arguments, DriverExecutable
from clq.devices.opencl.memory import OFFSET_BITS
from clq.devices.work import Allocation, Launch, Work
from clq.errors import Error, ErrorCode

# What the driver has cannot be cancelled. So it gets two commands, or as many as take about this long.
_LEAD_NS = 2_000_000
_MAX_LEAD = 256
_BYTES_PER_NS = 8  # a guess, for copies and fills
_SKIPPED_BY_DRIVER = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
# As plain integers, which PyOpenCL takes in half the time.
_QUEUED, _START, _END = (int(getattr(cl.profiling_info, name)) for name in ("QUEUED", "START", "END"))
_STATUS: Any = int(cl.event_info.COMMAND_EXECUTION_STATUS)


class _Task:
    __slots__ = (
        "after",
        "arguments",
        "cost_ns",
        "events",
        "executable",
        "handed_ns",
        "outcome",
        "ticket",
        "work",
    )

    def __init__(self, ticket: int, work: Work, after: list["_Task"]) -> None:
        self.ticket, self.after = ticket, after
        self.work: Work | None = work
        self.events: list[cl.Event] = []
        self.handed_ns = self.cost_ns = 0
        self.outcome: Error | Halt | None = None
        self.executable: DriverExecutable | None = None
        self.arguments: Arguments | None = None

    @property
    def subject(self) -> str:
        return self.executable.signature.name if self.executable else f"a {type(self.work).__name__.lower()}"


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
        task = unreported[ticket] = _Task(ticket, work, [*map(unreported.__getitem__, after)])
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
        inbox, waiting = self._inbox, self._waiting
        while not inbox.empty() or not (waiting or self._running):
            message = inbox.get()
            if isinstance(message, _Task):
                waiting.append(message)
            elif message is None:
                return False
            else:
                self._commands.free(message)
                self._spare_numbers.append(message)
        return True

    def _hand_over(self) -> None:
        waiting, running = self._waiting, self._running
        while waiting and (len(running) < 2 or (self._lead_ns < _LEAD_NS and len(running) < _MAX_LEAD)):
            task = waiting.popleft()
            with self._handing:
                task.handed_ns = monotonic_ns()
            running.append(task)
            for earlier in task.after:
                if earlier.outcome:
                    task.outcome = task.outcome or Halt.SKIPPED
            if task.outcome is None:
                self._enqueue(task, task.work)
        with suppress(cl.Error):  # The events will tell.
            self._commands.queue.flush()

    def _enqueue(self, task: _Task, work: Any) -> None:
        try:
            if isinstance(work, Launch):
                executable: Any = work.executable
                task.executable = executable
                task.cost_ns = _LEAD_NS if executable.last_ns is None else executable.last_ns
                task.arguments = self._commands.launch(executable, work.block, task.events)
            else:
                task.cost_ns = self._commands.transfer(work, task.events) // _BYTES_PER_NS
        except Error as error:
            task.outcome = error.with_traceback(None)
        except cl.Error as error:
            task.outcome = driver.refusal(error, task.subject)
        except Exception as error:  # The thread must go on, whatever PyOpenCL raises.
            task.outcome = Error(ErrorCode.OUT_OF_RESOURCES, f"{task.subject}: PyOpenCL raised {error!r}")
        self._lead_ns += task.cost_ns

    def _collect(self) -> None:
        """Waits for the oldest task, and reports it with all others that are over."""
        running, over = self._running, []
        if running[0].events:
            with suppress(cl.Error):  # Its status will tell.
                running[0].events[-1].wait()
        clock = _Clock()
        while running and (status := _status(running[0])) <= 0:
            task = running.popleft()
            if status or task.handed_ns < self._failed_ns:
                self._judge(task, status)
            started, ended = clock.span(task)
            if task.executable and task.outcome is None:
                task.executable.last_ns = ended - started
            self._lead_ns -= task.cost_ns
            task.work = task.executable = task.arguments = None
            task.events.clear()
            task.after.clear()
            over.append((task.ticket, task.outcome, started, ended))
        if over:
            self._completions.extend(over)
            self._token.run_sync_soon(self.poll, idempotent=True)

    def _judge(self, task: _Task, status: int) -> None:
        """For a task that failed in the driver, or was there when another did."""
        is_bystander = status == _SKIPPED_BY_DRIVER and task.handed_ns < self._failed_ns
        if task.outcome is not None:
            return
        if is_bystander or any(earlier.outcome for earlier in task.after):
            task.outcome = Halt.SKIPPED  # Unless a failure passes to it, the scheduler gives it another go.
        elif status:
            task.outcome = driver.failure(status, f"{task.subject}: it failed in the driver")
            self._start_afresh()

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
        now, handed = monotonic_ns(), task.handed_ns
        if task.outcome is not None:
            return now, now
        first: Any = task.events[0]
        last: Any = task.events[-1]
        try:
            if self._offset is None:
                self._offset = handed - first.get_profiling_info(_QUEUED)
            started = first.get_profiling_info(_START) + self._offset
            ended = last.get_profiling_info(_END) + self._offset
        except cl.Error:
            return now, now
        if handed <= started <= ended <= now:
            return started, ended
        return min(max(started, handed), now), min(max(ended, started, handed), now)


def _status(task: _Task) -> int:
    """Positive until the driver has let go of all its commands, then that of the first that failed."""
    first_failure = 0
    for event in task.events:
        try:
            status: Any = event.get_info(_STATUS)
        except cl.Error as error:
            status = error.code
        if status > 0:
            return 1
        first_failure = first_failure or status
    return first_failure
