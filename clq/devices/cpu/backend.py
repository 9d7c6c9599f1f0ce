"""The host's side of the native ring."""

import ctypes
import os
import struct
import weakref
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from clq.devices.backend import Backend, Halt, Report
from clq.devices.cpu import encoding, library
from clq.devices.cpu.executable import EXECUTABLES, CpuExecutable
from clq.devices.cpu.optimizer import Optimizer
from clq.devices.work import Batch, Copy, Fill, Launch, Work
from clq.errors import Error, ErrorCode
from clq.events.failures import add_notes
from clq.events.loop import Blocker, trio_entry
from clq.system.alarm import Alarm
from clq.system.shortage import explaining_shortages

# While the ring has more to run, its completions are collected in batches this far apart.
BATCH_SECONDS, BACKSTOP_SECONDS = 0.001, 0.005
_ALARM_WHEN_IDLE, _ALARM_ALWAYS = 1, 2
_MAX_COMPLETIONS = 256
_COMPLETION = struct.Struct("4Q")
_HAS_NOTES, _HAS_FAILURES, _HAS_MORE_TO_RUN, _COUNT_SHIFT = 1, 2, 4, 3
_NO_MEMORY = 4
_OUTCOMES = (None, Halt.SKIPPED, Halt.STOPPED, Halt.STOPPED, Halt.STOPPED)


class _Review(NamedTuple):
    """A launch that has ended, and waits while the host prints its output and judges its report."""

    ticket: int
    job: int
    steps: Generator[None, None, Error | None]


class CpuBackend(Backend):
    """A ticket is the address of a job in the ring. It is valid until the collection after its report."""

    shares_host_memory = skips = batches = True

    def __init__(self, threads: int, report: Report) -> None:
        self._threads, self._report = threads, report
        self._native = native = library.load()
        self._collect, self._spin_wait = native.clq_collect, native.clq_spin_wait
        with explaining_shortages("opening the CPU device"):
            self._alarm = Alarm()
        self._ring = ctypes.c_void_p(native.clq_open(self._alarm.handle))
        if not self._ring:
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, "there is no memory for the CPU device")
        weakref.finalize(self, _free, native, self._ring, os.getpid()).atexit = False
        self._submit: Callable[..., int] = native.clq_bind_submit(self._ring.value)
        self._completions = ctypes.create_string_buffer(_MAX_COMPLETIONS * _COMPLETION.size)
        self._reviews: deque[_Review] = deque()
        self._errors: dict[int, Error] = {}  # by ticket
        self._batches: WeakKeyDictionary[Batch, encoding.EncodedBatch] = WeakKeyDictionary()
        self._collecting = self._is_streaming = self._is_running = False
        self._in_trio = trio_entry()
        self._optimizer = Optimizer()
        try:
            self._start()
        except Error:
            self.close()
            raise

    def submit(self, work: Work, after: Sequence[int]) -> int:
        if type(work) is Launch:
            ticket = self._submit(work.executable.head, work.block, *after)  # type: ignore[attr-defined]
        elif isinstance(work, Batch):
            if work not in self._batches:
                self._batches[work] = encoding.EncodedBatch(list(map(_encode, work.works)), work)
            if work.rounds:
                work.rounds.start()
            head = self._batches[work].head
            ticket = self._native.clq_submit_batch(self._ring, encoding.after(after), len(after), head)
        else:
            ticket = self._submit(_encode(work), b"", *after)
        if ticket:
            return ticket
        if self._is_running:
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, "there is no memory for the command")
        self._start()
        return self.submit(work, after)

    def cancel(self, ticket: int) -> bool:
        return bool(self._native.clq_cancel(self._ring, ticket))

    def has_started(self, ticket: int) -> bool:
        return bool(self._native.clq_has_started(self._ring, ticket))

    def poll(self) -> None:
        while self._gather(self._collect) == _MAX_COMPLETIONS:
            pass

    def spin_wait(self) -> bool:
        return self._gather(self._spin_wait) > 0

    def blocker(self, ticket: int) -> Blocker | None:
        return partial(self._block, ticket) if self._native.clq_await(self._ring, ticket) else None

    def _block(self, ticket: int, seconds: float) -> None:
        self._native.clq_block(self._ring, ticket, int(seconds * 1e9))

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._optimizer.serve)
            while True:
                await self._collect_in_batches()
                await trio.lowlevel.checkpoint()  # Those who waited go first.
                if not self._reviews:
                    await self._sleep(_ALARM_ALWAYS)

    def abort(self) -> None:
        """The next command starts the threads again."""
        self._is_running = False
        self._reviews.clear()  # first, since they read the ring's memory
        self._native.clq_stop(self._ring)
        self._errors.clear()
        self._collecting = False

    def close(self) -> None:
        self.abort()
        self._optimizer.close()
        self._alarm.close()

    def _start(self) -> None:
        if self._alarm.is_closed or not self._native.clq_start(self._ring, self._threads):
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, f"{self._threads} threads could not be started")
        self._is_running = True

    async def _collect_in_batches(self) -> None:
        """For as long as completions keep coming."""
        while True:
            # A task that enqueues or waits collects them too, and then this is only a backstop.
            seconds = BACKSTOP_SECONDS if self._is_streaming else BATCH_SECONDS
            self.poll()
            if self._reviews or not self._is_streaming:
                return
            self._is_streaming = False
            with trio.move_on_after(seconds):
                await self._sleep(_ALARM_WHEN_IDLE)

    async def _sleep(self, alarm: int) -> None:
        self._native.clq_set_alarm(self._ring, alarm)
        await trio.lowlevel.wait_readable(self._alarm.reader)
        self._alarm.clear()

    def _gather(self, collect: Callable[..., int]) -> int:
        """Reports one batch of completions, and returns their number."""
        # Printing and warning run the user's code, which may look at an event's status.
        if self._collecting:
            return 0
        if self._reviews:
            self._review()
        news = collect(self._ring, self._completions)
        if not news:
            return 0
        if news & _HAS_NOTES:
            self._read_notes()
        count = news >> _COUNT_SHIFT
        # A copy: Python can crash when it collects a traceback that holds an iterator over a memoryview.
        records = _COMPLETION.iter_unpack(self._completions[: count * _COMPLETION.size])  # type: ignore[arg-type]
        if news & _HAS_FAILURES:
            records = ((ticket, self._explain(ticket, code), *times) for ticket, code, *times in records)
        self._is_streaming = count > 1 or bool(news & _HAS_MORE_TO_RUN)
        self._report(records)
        if self._reviews:
            self._review()
        return count

    def _explain(self, ticket: int, outcome: int) -> Error | Halt | None:
        if ticket in self._errors:
            return self._errors.pop(ticket)
        if outcome == _NO_MEMORY:
            return Error(
                ErrorCode.OUT_OF_RESOURCES,
                "there is no memory for the kernel's private arrays, or its checks",
            )
        return _OUTCOMES[outcome]

    def _read_notes(self) -> None:
        while self._native.clq_next_note(self._ring, ctypes.byref(note := encoding.Note())):
            executable = EXECUTABLES[note.kernel]
            if note.report:
                self._reviews.append(_Review(note.ticket, note.job, executable.review_in_steps(note)))
            elif optimization := executable.sample(note):
                self._in_trio(self._optimizer.add, optimization)

    def _review(self) -> None:
        """Works on the reviews, in order, until one takes more than a step: the loop must not stall."""
        self._collecting = True  # After an exception, `abort` clears this.
        while self._reviews:
            review = self._reviews[0]
            try:
                next(review.steps)
                if not self._native.clq_is_cancelled(review.ticket):
                    self._alarm.ring()
                    break
                faulted = True
            except StopIteration as over:
                if faulted := over.value is not None:
                    self._add_error(review.ticket, over.value)
            self._reviews.popleft()
            self._native.clq_give_verdict(self._ring, review.job, faulted)
        self._collecting = False

    def _add_error(self, ticket: int, error: Error) -> None:
        """Several launches of a batch may fail."""
        first = self._errors.setdefault(ticket, error)
        if first is not error:
            add_notes(first, [error])


def _free(native: ctypes.PyDLL, ring: ctypes.c_void_p, owner: int) -> None:
    if os.getpid() == owner:  # A forked process has none of its threads to wait for.
        native.clq_stop(ring)
        native.clq_free(ring)


def _encode(work: Launch | Copy | Fill | None) -> bytes:
    if isinstance(work, Launch):
        assert isinstance(work.executable, CpuExecutable)
        return work.executable.head + work.block.ljust(work.executable.block_bytes, b"\0")
    return encoding.transfer(work)
