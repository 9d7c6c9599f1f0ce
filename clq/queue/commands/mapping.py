"""A buffer's memory lent to the user as an array, for as long as a command holds its place."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from weakref import ref

from numpy.typing import NDArray

from clq.events import loop, queries
from clq.events.event import Event
from clq.events.tasks import TaskCommand
from clq.events.waiting import HOST
from clq.memory.storage import Access
from clq.queue.runners.placement import HostRunner


class Map(TaskCommand):
    """A command that starts once the host's copy is current, and runs until the user's block is left."""

    def __init__(self, runner: HostRunner, access: Access, array: NDArray[Any]) -> None:
        super().__init__("map", runner)
        self.accesses, self._array = (access,), array
        self._has_begun = False
        self._left = loop.Signal()

    async def run(self, event: Event) -> None:
        self._has_begun = True
        queries.scheduler_of(event).waits.wake(event)
        await self._left.wait()

    def leave(self) -> None:
        self._left.set()

    @asynccontextmanager
    async def held(self, event: Event) -> AsyncIterator[NDArray[Any]]:
        waits = queries.scheduler_of(event).waits
        try:
            while not (self._has_begun or queries.is_done(event)):
                await waits.sleep([event])
            if not self._has_begun:
                await event.wait()  # for its error
        except BaseException:
            await waits.withdraw(event)
            raise
        # The block counts as the command's own code: it may not wait for what is ordered after it.
        outer = HOST.get()
        try:
            HOST.set(ref(event))
            yield self._array
        finally:
            self.leave()
            HOST.set(outer)
            with loop.shielded():
                await waits.until_done(event)
