"""The host's side of the native ring."""

import ctypes
import math
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary, ref

import trio

from clq.compiler.abi import Facts
from clq.devices.backend import Backend, Halt, Report
from clq.devices.cpu import encoding, library
from clq.devices.cpu.executable import EXECUTABLES, CpuExecutable
from clq.devices.work import Batch, Copy, Fill, Launch, Work
from clq.errors import Error, ErrorCode
from clq.events.loop import trio_entry

# While the ring has more to run, its completions are collected in batches this far apart.
BATCH_SECONDS, BACKSTOP_SECONDS = 0.001, 0.005
_ALARM_WHEN_IDLE, _ALARM_ALWAYS = 1, 2
_MAX_COMPLETIONS = 256
_COMPLETION = struct.Struct("4Q")
_HAS_NOTES, _HAS_FAILURES, _HAS_MORE_TO_RUN, _COUNT_SHIFT = 1, 2, 4, 3
_NO_MEMORY = 4
_OUTCOMES = (None, Halt.SKIPPED, Halt.STOPPED, Halt.STOPPED, Halt.STOPPED)


class CpuBackend(Backend):
    shares_host_memory = skips = batches = True

    def __init__(self, threads: int, report: Report) -> None:
        self._report = report
        self._native = native = library.load()
        self._collect, self._linger = native.clq_collect, native.clq_linger
        self._alarm, self._alarm_writer = os.pipe()
        os.set_blocking(self._alarm, False)
        self._ring = ctypes.c_void_p(native.clq_open(threads, self._alarm_writer))
        if not self._ring:
            self._close_alarm()
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, f"{threads} threads could not be started")
        self._submit: Callable[..., int] = native.clq_bind_submit(self._ring.value)
        self._completions = ctypes.create_string_buffer(_MAX_COMPLETIONS * _COMPLETION.size)
        self._completions_view = memoryview(self._completions)
        self._errors: dict[int, Error] = {}  # by ticket
        self._batches: WeakKeyDictionary[Batch, encoding.EncodedBatch] = WeakKeyDictionary()
        self._collecting = self._is_streaming = False
        self._in_trio = trio_entry()
        self._want_variant, self._wanted = trio.open_memory_channel[tuple[ref[CpuExecutable], Facts]](
            math.inf
        )

    def submit(self, work: Work, after: Sequence[int]) -> int:
        if type(work) is Launch:
            ticket = self._submit(work.executable.head, work.block, *after)  # type: ignore[attr-defined]
        elif isinstance(work, Batch):
            if work not in self._batches:
                self._batches[work] = encoding.EncodedBatch(
                    list(map(_encode, work.works)), work.steps, work.count
                )
            head = self._batches[work].head
            ticket = self._native.clq_submit_batch(self._ring, encoding.after(after), len(after), head)
        else:
            ticket = self._submit(_encode(work), b"", *after)
        if not ticket:
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, "there is no memory for the command")
        return ticket

    def cancel(self, ticket: int) -> bool:
        return bool(self._native.clq_cancel(self._ring, ticket))

    def has_started(self, ticket: int) -> bool:
        return bool(self._native.clq_has_started(self._ring, ticket))

    def poll(self) -> None:
        while self._gather(self._collect) == _MAX_COMPLETIONS:
            pass

    def linger(self) -> bool:
        return self._gather(self._linger) > 0

    async def serve(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._build_variants)
                while True:
                    await self._sleep(_ALARM_ALWAYS)
                    await self._collect_in_batches()
                    await trio.lowlevel.checkpoint()  # Those who waited go first.
        finally:
            self._native.clq_close(self._ring)
            del self._ring, self._submit  # A later use must raise, and not touch freed memory.
            self._close_alarm()

    async def _collect_in_batches(self) -> None:
        """For as long as completions keep coming."""
        while True:
            # A task that enqueues or waits collects them too, and then this is only a backstop.
            seconds = BACKSTOP_SECONDS if self._is_streaming else BATCH_SECONDS
            self.poll()
            if not self._is_streaming:
                return
            self._is_streaming = False
            with trio.move_on_after(seconds):
                await self._sleep(_ALARM_WHEN_IDLE)

    async def _sleep(self, alarm: int) -> None:
        self._native.clq_set_alarm(self._ring, alarm)
        await trio.lowlevel.wait_readable(self._alarm)
        with suppress(BlockingIOError):
            os.read(self._alarm, 64)

    async def _build_variants(self) -> None:
        async for kernel, facts in self._wanted:
            if executable := kernel():
                await executable.improve(facts)
            del executable

    def _close_alarm(self) -> None:
        os.close(self._alarm)
        os.close(self._alarm_writer)

    def _gather(self, collect: Callable[..., int]) -> int:
        """Reports one batch of completions, and returns their number."""
        # Printing and warning run the user's code, which may look at an event's status.
        if self._collecting:
            return 0
        news = collect(self._ring, self._completions)
        if not news:
            return 0
        self._collecting = True
        try:
            if news & _HAS_NOTES:
                self._read_notes()
            count = news >> _COUNT_SHIFT
            records = _COMPLETION.iter_unpack(self._completions_view[: count * _COMPLETION.size])
            if news & _HAS_FAILURES:
                records = ((ticket, self._explain(ticket, code), *times) for ticket, code, *times in records)
            self._report(records)
        finally:
            self._collecting = False
        self._is_streaming = count > 1 or bool(news & _HAS_MORE_TO_RUN)
        return count

    def _explain(self, ticket: int, outcome: int) -> Error | Halt | None:
        if ticket in self._errors:
            return self._errors.pop(ticket)
        if outcome == _NO_MEMORY:
            return Error(ErrorCode.OUT_OF_RESOURCES, "there is no memory for the kernel's private arrays")
        return _OUTCOMES[outcome]

    def _read_notes(self) -> None:
        note = encoding.Note()
        while self._native.clq_next_note(self._ring, ctypes.byref(note)):
            executable = EXECUTABLES[note.kernel]
            if note.report:
                error = executable.review(note)
                if error:
                    self._errors.setdefault(note.ticket, error)
                self._native.clq_give_verdict(self._ring, note.job, error is not None)
            elif facts := executable.sample(note):
                self._in_trio(self._want_variant.send_nowait, (ref(executable), facts))


def _encode(work: Launch | Copy | Fill | None) -> bytes:
    if isinstance(work, Launch):
        assert isinstance(work.executable, CpuExecutable)
        return work.executable.head + work.block
    return encoding.transfer(work)
