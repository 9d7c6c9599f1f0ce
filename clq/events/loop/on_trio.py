"""Users' code under trio, like the graph itself."""

from collections.abc import Awaitable, Callable
from functools import partial
from operator import call

import trio
from trio.lowlevel import current_task

from clq.events.loop.base import Loop, TrioEntry, Wakers, here


def trio_entry() -> TrioEntry:
    """The way into the current trio run, for code that a blocking caller's thread may run."""
    return here.trio_entry or call


class TrioLoop(Loop):
    # trio's own functions, since each enqueue calls them.
    current_task = staticmethod(trio.lowlevel.current_task)
    checkpoint = staticmethod(trio.lowlevel.checkpoint)
    check_cancelled = staticmethod(trio.lowlevel.checkpoint_if_cancelled)

    def uncancelled_task(self) -> trio.lowlevel.Task | None:
        task = current_task()
        try:
            return None if task._cancel_status.effectively_cancelled else task
        except AttributeError:  # trio has no public way to ask, and may change this one.
            return None

    def shielded(self) -> trio.CancelScope:
        return trio.CancelScope(shield=True)

    async def sleep(self, wakers: Wakers) -> None:
        woken = trio.Event()
        wake = partial(trio_entry(), woken.set)
        wakers[wake] = None
        try:
            await woken.wait()
        finally:
            del wakers[wake]

    def start_service(self, service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        async def serve() -> None:
            try:
                await service()
            finally:
                ended()

        trio.lowlevel.spawn_system_task(serve, name="clq context")


TRIO = TrioLoop()
