"""Lets a task of trio or asyncio wait for a cl_event, whose graph belongs to neither loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import trio

from clq.driver.binding import binding
from clq.driver.state.event import Event
from clq.errors import Error, ErrorCode
from clq.events import loop
from clq.events.loop.on_threads import call


async def wait(address: int) -> None:
    if not binding.platform:
        raise Error(ErrorCode.INVALID_EVENT, "the event is not one of clq's; see clq.driver.enable")
    event = Event.at(address)
    done, from_any_thread = loop.Signal(), _thread_entry()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            from_any_thread(done.set)

    event.context.runtime.scheduler.check_process()
    call(event.context.runtime.scheduler.on_done, event.core, wake)
    try:
        await done.wait()
    except BaseException as interruption:
        if event.queue and not isinstance(interruption, GeneratorExit):
            call(event.core.cancel)
            with loop.shielded():
                await done.wait()
        raise
    if error := call(event.core.exception):
        raise error.with_traceback(None)


def _thread_entry() -> Callable[[Callable[[], object]], object]:
    if trio.lowlevel.in_trio_task():
        return trio.lowlevel.current_trio_token().run_sync_soon
    return asyncio.get_running_loop().call_soon_threadsafe
