"""Runs the blocking steps of opening a device or building a program off the event loop."""

from collections.abc import Callable
from typing import TypeVar

import trio

from clq.events.loop.worker_threads import capture_in_thread, run_in_thread
from clq.system import fork
from clq.system.shortage import explaining_shortages

T = TypeVar("T")

_THREAD_NAME = "clq offload"


async def in_thread(
    doing: str, work: Callable[[], T], limiter: trio.CapacityLimiter | None = None, *, abandon: bool = False
) -> T:
    """What `work` returns. A shortage is raised as an Error that says what it was `doing`.

    It never uses trio's own limiter: host functions, which may be waiting for this, can exhaust that.
    With `abandon`, a cancelled caller does not wait for the thread.
    """

    def guarded() -> T:
        with fork.postponed():
            return work()

    with explaining_shortages(doing):
        try:
            limiter = limiter or trio.CapacityLimiter(1)
            if not abandon:
                return (await capture_in_thread(guarded, limiter, _THREAD_NAME)).unwrap()
            return await run_in_thread(guarded, limiter, _THREAD_NAME)
        except RuntimeError as error:
            if "new thread at interpreter shutdown" not in str(error):
                raise
        # Python 3.12 starts no thread once the script has ended, but its last commands still need building.
        return guarded()
