"""Users' code under trio, like the graph itself."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from operator import call
from typing import Any

import trio
from trio.lowlevel import current_task

from clq.events.loop.base import Loop, Service, Task, TrioEntry, Wakers, has_ended, here, without_cancellation


def trio_entry() -> TrioEntry:
    """The way into the current trio run, for code that a blocking caller's thread may run."""
    return here.trio_entry or call


class TrioLoop(Loop):
    """The user's tasks and the context's share one trio run."""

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

    async def sleep(self, wakers: Wakers, seconds: float) -> None:
        if seconds < inf:
            with trio.move_on_after(seconds):
                await self.sleep(wakers, inf)
            return
        # Not a trio.Event, whose `set` cannot be repeated after an exception has cut it short.
        task = current_task()
        wake = partial(trio_entry(), _reschedule, task, wakers)
        try:
            wakers[wake], task.custom_sleep_data = None, wakers
            await trio.lowlevel.wait_task_rescheduled(_abort)
        finally:
            task.custom_sleep_data = wakers.pop(wake, None)

    def start_service(self, service: Service) -> Callable[[], bool]:
        task = trio.lowlevel.spawn_system_task(serve, service, name="clq context")
        return partial(has_ended, task)

    def interrupt(
        self, task: Task | None, pending: Callable[[], BaseException | None], raise_it: Callable[[], None]
    ) -> None:
        async def deliver(task: Any) -> None:
            # This is how trio delivers Ctrl-C. It has no public way, and without this one an enqueue raises.
            while pending() and not has_ended(task):
                with suppress(AttributeError):
                    if task._abort_func is not None:
                        task._attempt_abort(raise_it)
                await trio.sleep(0.01)

        with suppress(RuntimeError):  # The run is ending.
            trio.lowlevel.spawn_system_task(deliver, task)


async def serve(service: Service) -> None:
    """An exception from a system task would end the whole run."""
    try:
        await service.run()
        service.ended(None)
    except BaseException as raised:
        service.ended(cause := without_cancellation(raised))
        if cause is None:
            raise


def _reschedule(task: trio.lowlevel.Task, wakers: Wakers) -> None:
    if task.custom_sleep_data is wakers:  # which trio clears when it reschedules the task
        try:
            trio.lowlevel.reschedule(task)
        except RuntimeError:
            if trio.lowlevel.in_trio_run():  # Else an exception has ended the run, and closing must go on.
                raise


def _abort(_: object) -> trio.lowlevel.Abort:
    return trio.lowlevel.Abort.SUCCEEDED


TRIO = TrioLoop()
