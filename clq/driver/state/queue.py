"""Command queues."""

from weakref import ref

import clq
from clq.driver.entries import Type
from clq.driver.state.context import Context
from clq.driver.state.event import Event, Waits, describe, settle, until_done
from clq.driver.state.objects import HandleOwner
from clq.errors import Error, ErrorCode
from clq.events import finishing
from clq.events.backpressure import admit, admitted_task
from clq.events.command import Command
from clq.events.loop.on_threads import call
from clq.events.queue_state import FailurePolicy
from clq.queue.core import CommandQueue

OUT_OF_ORDER, PROFILING = 1, 2


class Queue(HandleOwner):
    """Its commands are submitted at once, so there is nothing to flush, and they go on after its release."""

    __slots__ = ("_core", "_runtime", "context", "flags", "properties", "runner")
    type = Type.QUEUE
    context: Context

    def __init__(self, context: Context, flags: int, properties: list[int]) -> None:
        self.context, self.flags, self.properties = context, flags, properties
        self._runtime, self.runner = context.runtime, context.runtime.runner
        call(self._open)
        super().__init__(context)

    def enqueue(
        self, command: Command, type: int, waits: Waits, wanted: bool, blocking: int = 0
    ) -> Event | None:
        """Returns its event if that is `wanted`."""
        event = None if blocking else call(self._commit_if_admitted, command, waits)
        if event is None:
            event = self._runtime.run(self._commit(command, waits, blocking))
        return Event(self.context, self, type, event) if wanted else None

    def finish(self) -> None:
        self._runtime.run(self._finish())

    def change_flags(self, flags: int) -> None:
        changes_order = (flags ^ self.flags) & OUT_OF_ORDER
        if changes_order:
            self.finish()
        self.flags = flags
        if changes_order:
            call(self._open)

    def _open(self) -> None:
        self._runtime.scheduler.check_open()
        order = "out_of_order" if self.flags & OUT_OF_ORDER else "in_order"
        self._core = CommandQueue(self.runner, order, FailurePolicy.REPORTED)
        self._runtime.listeners[self._core] = ref(self.context)

    def _commit_if_admitted(self, command: Command, waits: Waits) -> clq.Event | None:
        return self._core.commit(command, waits) if admitted_task(self._core, command) else None

    async def _commit(self, command: Command, waits: Waits, blocking: int) -> clq.Event:
        if not admitted_task(self._core, command):
            await admit(self._core, command, waits)
        event = self._core.commit(command, waits)
        if blocking:
            await settle(self._runtime.scheduler, [event])
        return event

    async def _finish(self) -> None:
        scheduler = self._runtime.scheduler
        scheduler.check_open()
        is_whole = await until_done(scheduler, list(self._core.pending))
        errors = [error for event in finishing.unseen(self._core) if (error := event.exception())]
        if errors and is_whole:
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"the queue had {describe(errors[0])}")
