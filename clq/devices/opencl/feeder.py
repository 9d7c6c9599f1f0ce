"""The thread that makes a device's calls into its driver, since any of them may block.

The driver's queue is in order, and that chains commands. No driver event is ever a dependency of another,
so nothing rests on how the driver treats one that failed.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import pyopencl as cl

from clq.devices.backend import Completion, Halt
from clq.devices.opencl import driver
from clq.devices.opencl.arguments import Arguments, Binder
from clq.devices.opencl.memory import Blocks
from clq.devices.opencl.stream import Stream
from clq.devices.opencl.transfers import Transfers
from clq.devices.work import Launch
from clq.errors import Error, ErrorCode
from clq.system.clock import monotonic_ns

# What the driver has cannot be cancelled. So it gets two commands, or as many as take about this long.
_LEAD_NS = 2_000_000
_MAX_LEAD = 512
_BYTES_PER_NS = 8  # a guess, for copies and fills
_SKIPPED_BY_DRIVER = ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST


class Task:
    """One piece of work, which may take several of the driver's commands."""

    __slots__ = (
        "after",
        "cost_ns",
        "handed_ns",
        "held",
        "outcome",
        "started",
        "status",
        "steps",
        "ticket",
        "work",
    )

    def __init__(self, ticket: int, work: Any, after: Sequence["Task"]) -> None:
        self.ticket, self.work, self.after = ticket, work, after
        self.outcome: Error | Halt | None = None
        self.held: Any = None  # its arguments or events: PoCL does not retain every kind of argument
        self.handed_ns = self.cost_ns = self.started = self.status = 0
        self.steps = 1  # that have not been collected

    @property
    def subject(self) -> str:
        work = self.work
        return work.executable.name if type(work) is Launch else f"a {type(work).__name__.lower()}"  # type: ignore[attr-defined]


class Feeder:
    """Hands work to the driver from a thread of its own, since the driver's calls may block."""

    def __init__(self, device: cl.Device) -> None:
        self._stream = Stream(device)
        self.blocks = Blocks(self._stream.context)
        self._transfers = Transfers(self._stream, self.blocks)
        self._binder = Binder(device, self._stream, self.blocks, self._transfers)
        # Tasks, the addresses of allocations to free, and at last None. Finalizers add to it at any time.
        self.inbox: SimpleQueue[Task | int | None] = SimpleQueue()
        self._handing = threading.RLock()  # decides between a task's start and its cancellation
        self._waiting: deque[Task] = deque()
        self._batch: list[Task] = []  # launches that go to the driver together
        self._running: deque[Task] = deque()  # once for each of their steps
        self._oldest: Task | None = None
        self._lead = self._lead_ns = self._failed_ns = 0

    def cancel(self, task: Task) -> bool:
        with self._handing:
            if in_time := not task.handed_ns:
                task.outcome, task.work = Halt.STOPPED, None
        return in_time

    def unlock(self) -> None:
        """After an exception that may have cut `cancel` short."""
        with suppress(RuntimeError):
            self._handing.release()

    def has_started(self, task: Task) -> bool:
        return task is self._oldest

    def run(self, report: Callable[[list[Completion]], None]) -> None:
        """Until the inbox has None. Any thread may call the methods above meanwhile."""
        while self._receive():
            self._hand_over()
            self._oldest = self._running[0]
            report(self._collect())
        self._binder.forget()
        self.blocks.close()
        del self._stream.queue

    def _receive(self) -> bool:
        inbox, waiting = self.inbox, self._waiting
        while not inbox.empty() or not (waiting or self._running):
            message = inbox.get()
            if isinstance(message, Task):
                waiting.append(message)
            elif message is None:
                return False
            else:
                self._binder.forget()  # It keeps the buffer, whose address will come to mean another.
                self.blocks.free(message)
        return True

    def _hand_over(self) -> None:
        waiting, handing, now = self._waiting, self._handing, monotonic_ns()
        lead, lead_ns, last = self._lead, self._lead_ns, None
        while waiting and (lead < 2 or (lead_ns < _LEAD_NS and lead < _MAX_LEAD)):
            task = waiting.popleft()
            with handing:
                task.handed_ns = now
            if last and task.work is last.work and task.after == (last,) and not task.outcome:
                task.held, task.cost_ns, last = last.held, last.cost_ns, task  # the same launch again
                self._batch.append(task)
            elif self._bind(task) and not task.held.has_copies:
                self._batch.append(last := task)
            else:
                self._send_batch()
                self._send(task, task.held)
                last = None
            lead += 1
            lead_ns += task.cost_ns
        self._lead, self._lead_ns = lead, lead_ns
        self._send_batch()

    def _bind(self, task: Task) -> bool:
        """Gives a launch that is to run its arguments. False for any other task."""
        if _is_off(task) or type(task.work) is not Launch:
            return False
        executable: Any = task.work.executable
        try:
            task.held = self._binder.bind(executable, task.work.block)
        except Exception as error:
            task.outcome = driver.explained(error, task.subject)
            return False
        task.cost_ns = executable.last_ns or _LEAD_NS
        return True

    def _send_batch(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        count, status = self._stream.launch([task.held.encoded for task in batch])
        self._running.extend(batch[:count])
        if status:
            refused = batch[count]
            refused.outcome = refused.work.executable.refusal(status, refused.work.block)
            for task in batch[count:]:  # From here on, each may be behind a refused one.
                self._send(task, task.held)

    def _send(self, task: Task, arguments: Arguments | None) -> None:
        """Sends a task by itself, or only keeps its place if it is not to run."""
        if not self._running:
            self._oldest = task
        steps_before, task.held = self._stream.count, [arguments]
        try:
            if not _is_off(task):
                self._enqueue(task, arguments)
        except Exception as error:  # The thread must go on, whatever PyOpenCL raises.
            task.outcome = driver.explained(error, task.subject)
        if self._stream.count == steps_before:
            self._stream.add(None, 0)
        task.steps = self._stream.count - steps_before
        self._running.extend([task] * task.steps)

    def _enqueue(self, task: Task, arguments: Arguments | None) -> None:
        def keep(event: cl.Event) -> None:
            task.held.append(event)  # PyOpenCL waits for a copy whose event is dropped.
            self._stream.add(event, handed)

        handed = monotonic_ns()
        if arguments is None:
            task.cost_ns = self._transfers.enqueue(task.work, keep) // _BYTES_PER_NS
            return
        for copy in arguments.before:
            keep(copy())
        if status := self._stream.launch([arguments.encoded])[1]:
            raise task.work.executable.refusal(status, arguments.block)
        for copy in arguments.after:
            keep(copy())

    def _collect(self) -> list[Completion]:
        """Waits for the oldest step, and returns the tasks that are over."""
        over: list[Completion] = []
        outcomes, running, now = self._stream.collect(), self._running, monotonic_ns()
        for status, started, ended in outcomes:
            task = running.popleft()
            started, status = task.started or started, task.status or status
            if task.steps > 1:
                task.steps, task.started, task.status = task.steps - 1, started, status
                continue
            if status or task.handed_ns < self._failed_ns:
                self._judge(task, status)
            if not 0 < started <= ended <= now:
                started, ended = min(started or now, now), now
            if type(task.work) is Launch and not task.outcome:
                task.work.executable.last_ns = ended - started + 1  # type: ignore[attr-defined]
            self._lead -= 1
            self._lead_ns -= task.cost_ns
            task.work = task.held = None
            task.after = ()
            over.append((task.ticket, task.outcome, started, ended))
        return over

    def _judge(self, task: Task, status: int) -> None:
        """For a task that failed in the driver, or was there when another did."""
        if status == _SKIPPED_BY_DRIVER and task.handed_ns < self._failed_ns:
            task.outcome = task.outcome or Halt.SKIPPED  # Unless a failure passes to it, it gets another go.
        if not _is_off(task) and status:
            task.outcome = driver.failure(status, f"{task.subject}: it failed in the driver")
            self._start_afresh()

    def _start_afresh(self) -> None:
        with suppress(cl.Error):
            self._stream.queue.finish()
        with suppress(cl.Error):  # If the device is lost, later commands fail by themselves.
            self._stream.renew_queue()
        self._failed_ns = monotonic_ns()


def _is_off(task: Task) -> bool:
    """Whether it has an outcome by now. Behind a task that did not succeed, it gets one."""
    for earlier in task.after:
        if earlier.outcome:
            task.outcome = task.outcome or Halt.SKIPPED
    return task.outcome is not None
