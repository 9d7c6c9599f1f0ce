"""A buffer's memory lent to the user as an array, for as long as a command holds its place."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from numpy.typing import NDArray

from clq.events import loop
from clq.events.event import COMPLETE, Event
from clq.events.tasks import Call
from clq.events.waiting import HOST
from clq.memory.buffer import Buffer
from clq.queue.command import Command
from clq.queue.engine import Engine
from clq.queue.transfers import access_to


class Mapped:
    def __init__(self) -> None:
        self._begun = False
        self._left = loop.Signal()

    def map(self, engine: Engine, buffer: Buffer, write: bool) -> Command:
        access = access_to(engine, buffer, "the buffer to map", writes=bool(write))
        self._array = buffer._on_host()
        if not write:
            self._array.flags.writeable = False
        return Command("map", engine.site.mappings, Call(self._hold), (access,))

    @asynccontextmanager
    async def held(self, event: Event) -> AsyncIterator[NDArray[Any]]:
        scheduler = event._lane.scheduler
        try:
            if event._status > COMPLETE:
                await scheduler.waits.sleep([event])
            if not self._begun:
                await event.wait()  # for its error
        except BaseException:
            await scheduler.waits.withdraw(event)
            raise
        # The block counts as the command's own code: it may not wait for what is ordered after it.
        outer = HOST.set(event)
        try:
            yield self._array
        finally:
            HOST.reset(outer)
            self._left.set()
            with loop.shielded():
                await scheduler.waits.until_done(event)

    async def _hold(self, event: Event) -> None:
        self._begun = True
        event._lane.scheduler.waits.wake(event)
        await self._left.wait()
