"""Where a context's builds run: in its tasks, and through them in threads and compiler processes."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import trio

from clq.compiler import service
from clq.devices.device import Device
from clq.program.step import Spawn
from clq.system.process import Stopper

T = TypeVar("T")

# More than one even on one core, so that a slow build does not hold up all others.
_MAX_BUILDS = min(max(os.cpu_count() or 1, 4), 8)


class BuildExecutor:
    """A context has one. Programs belong to the same context if they have the same executor."""

    def __init__(self, devices: Sequence[Device], spawn: Spawn) -> None:
        self.devices = tuple(devices)
        self.spawn = spawn
        # Goes round each step of a build, with its name, so that a trace can time it.
        self.span: Callable[[str], AbstractContextManager[object]] = nullcontext
        # trio's own limiter is for host functions, which may be waiting for these builds.
        self._foreground = trio.CapacityLimiter(_MAX_BUILDS)
        self._background = trio.CapacityLimiter(1)

    async def run(self, work: Callable[[Stopper], T]) -> T:
        return await _in_thread(work, self._foreground)

    async def generate(self, function: Callable[..., T], /, *args: Any) -> T:
        return await self.run(partial(service.call, function, args))

    async def generate_later(self, function: Callable[..., T], /, *args: Any) -> T:
        work = partial(service.call, function, args, pool=service.BACKGROUND)
        with self.span("improve a hot kernel"):
            return await _in_thread(work, self._background)


async def _in_thread(work: Callable[[Stopper], T], limiter: trio.CapacityLimiter) -> T:
    stopper = Stopper()
    try:
        return await trio.to_thread.run_sync(work, stopper, abandon_on_cancel=True, limiter=limiter)
    except BaseException:
        stopper.stop()
        raise
