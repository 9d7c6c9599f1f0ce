"""Events, and the waits for them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, TypeAlias

import clq
from clq.driver import reports
from clq.driver.binding import binding
from clq.driver.entries import Type
from clq.driver.state import callbacks
from clq.driver.state.context import Context
from clq.driver.state.objects import Object
from clq.errors import Error, ErrorCode
from clq.events import loop
from clq.events.event import COMPLETE
from clq.events.loop.on_threads import call
from clq.events.queries import status_of
from clq.events.scheduler import Scheduler

if TYPE_CHECKING:
    from clq.driver.state.queue import Queue


class CommandType:
    """Plain numbers, which cost a launch less than an enum's members."""

    NDRANGE_KERNEL, TASK, _, READ_BUFFER, WRITE_BUFFER, COPY_BUFFER = range(0x11F0, 0x11F6)
    READ_IMAGE, WRITE_IMAGE, COPY_IMAGE, COPY_IMAGE_TO_BUFFER, COPY_BUFFER_TO_IMAGE = range(0x11F6, 0x11FB)
    MAP_BUFFER, MAP_IMAGE, UNMAP_MEM_OBJECT, MARKER = range(0x11FB, 0x11FF)
    READ_BUFFER_RECT, WRITE_BUFFER_RECT, COPY_BUFFER_RECT, USER, BARRIER = range(0x1201, 0x1206)
    MIGRATE_MEM_OBJECTS, FILL_BUFFER, FILL_IMAGE = range(0x1206, 0x1209)
    SVM_FREE, SVM_MEMCPY, SVM_MEMFILL, SVM_MAP, SVM_UNMAP, SVM_MIGRATE_MEM = range(0x1209, 0x120F)


class Event(Object):
    """One of the graph's events. A command gets one only if the host asks for it.

    No other object needs it, so C makes its handle when the host gets it, and frees that at the last release.
    """

    __slots__ = ("command_type", "context", "core", "queue")
    type = Type.EVENT
    context: Context

    def __init__(self, context: Context, queue: Queue | None, command_type: int, core: clq.Event) -> None:
        self.context, self.queue, self.command_type, self.core = context, queue, command_type, core

    @property
    def status(self) -> int:
        status = status_of(self.core)
        return reports.standard_code(status if status <= COMPLETE else call(getattr, self.core, "status"))

    @property
    def times(self) -> list[int]:
        """Of one that is complete. The device may have started it before the host noted its submission."""
        times = reversed([time or 0 for time in call(getattr, self.core, "profile")])
        return list(accumulate(times, min))[::-1]

    def add_callback(self, status: int, callback: int, user_data: int) -> None:
        """The graph announces only an event's end, so one for an earlier status may come as late as that."""

        def notify() -> None:
            callbacks.EVENT_CALLBACK(callback)(handle, min(self.status, 0) or status, user_data)
            binding.library.clq_release(handle)

        handle = self.retained()
        if self.status <= status:
            callbacks.soon(notify)
        else:
            call(self.context.runtime.scheduler.on_done, self.core, lambda _: callbacks.later(notify))


class UserEvent(Event):
    __slots__ = ("_failed_with",)
    core: clq.UserEvent

    def __init__(self, context: Context) -> None:
        self._failed_with = 0
        super().__init__(context, None, CommandType.USER, call(context.runtime.core.user_event))

    @property
    def status(self) -> int:
        return self._failed_with or super().status

    def set(self, status: int) -> None:
        call(self._set, status)

    def _set(self, status: int) -> None:
        if self.core.done:
            raise Error(ErrorCode.INVALID_OPERATION, "the user event has been set already")
        self._failed_with = status
        if status == COMPLETE:
            self.core.complete()
        else:
            self.core.fail(RuntimeError(f"clSetUserEventStatus({status})"))


Waits: TypeAlias = tuple[clq.Event, ...]


def wait_for(events: Sequence[Event]) -> None:
    if awaited := [event.core for event in events if status_of(event.core) != COMPLETE]:
        runtime = events[0].context.runtime
        runtime.run(settle(runtime.scheduler, awaited))


async def settle(scheduler: Scheduler, events: Sequence[clq.Event]) -> None:
    """Waits for all of them. If any failed, it raises, and their queues then work again."""
    is_whole = await until_done(scheduler, events)
    # The failure's own sentence has been said.
    errors = [error for event in events if status_of(event) != COMPLETE and (error := event.exception())]
    if errors and is_whole:
        raise Error(
            ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, f"it waited for {describe(errors[0])}"
        )


async def until_done(scheduler: Scheduler, events: Sequence[clq.Event]) -> bool:
    """False if a signal's handler raised, which stops the commands: they must not touch memory afterwards.

    The call then returns no error, so that the host's Python gets that exception and no other.
    """
    try:
        await scheduler.waits.until_all_done(events)
    except BaseException as interruption:
        if scheduler.closed or isinstance(interruption, GeneratorExit):
            raise
        binding.library.clq_raise_in_host(interruption)
        commands = [event for event in events if not isinstance(event, clq.UserEvent)]
        scheduler.change(scheduler.cancel, commands, None)
        with loop.shielded():
            await scheduler.waits.until_all_done(commands)
        return False
    return True


def describe(error: Error) -> str:
    """What kind of first failure is behind an event's error."""
    first = error.__cause__ if error.code is ErrorCode.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST else error
    if isinstance(first, clq.KernelFault):
        return "a kernel that faulted"
    if isinstance(first, clq.CommandCancelled):
        return "a command that was cancelled"
    return "an event that failed"
