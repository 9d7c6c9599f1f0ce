"""Where a context's builds run: in its tasks, and through them in threads and compiler processes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import trio

from clq.compiler import service
from clq.devices.device import Device
from clq.devices.executable import PrintSink
from clq.devices.offload import in_thread
from clq.program.step import Spawn
from clq.system.gate import COMPILERS
from clq.system.process import Stopper

T = TypeVar("T")


class BuildExecutor:
    """Runs the builds of one context, and so identifies it: programs of one context have one executor.

    Its threads only bound how much the context asks for at once. The compilers are the whole process's.
    """

    def __init__(self, devices: Sequence[Device], spawn: Spawn) -> None:
        self.devices = tuple(devices)
        self.spawn = spawn
        # Wraps each step of a build, with its name, so that a trace can time it.
        self.span: Callable[[str], AbstractContextManager[object]] = nullcontext
        self.print_sink: PrintSink | None = None  # of the programs that are made from now on
        self._foreground = trio.CapacityLimiter(COMPILERS.slots)
        self._background = trio.CapacityLimiter(1)

    async def run(self, work: Callable[[Stopper], T]) -> T:
        return await _stoppable(work, self._foreground)

    async def generate(self, function: Callable[..., T], /, *args: Any) -> T:
        return await self.run(partial(service.call, function, args))

    async def generate_later(self, function: Callable[..., T], /, *args: Any) -> T:
        work = partial(service.call, function, args, pool=service.BACKGROUND)
        with self.span("improve a hot kernel"):
            return await _stoppable(work, self._background)


async def _stoppable(work: Callable[[Stopper], T], limiter: trio.CapacityLimiter) -> T:
    stopper = Stopper()
    try:
        return await in_thread("building a program", partial(work, stopper), limiter, abandon=True)
    except BaseException:
        stopper.stop()
        raise
