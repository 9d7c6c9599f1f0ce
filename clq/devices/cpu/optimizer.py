"""Makes the builds that hot kernels call for, while their launches go on."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from attrs import frozen

from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.request import CodegenRequest
from clq.compiler.service import tasks
from clq.devices.cpu.history import History
from clq.devices.executable import ProgramState
from clq.devices.offload import in_thread
from clq.errors import BuildError, Error
from clq.system.process import is_transient


@frozen(eq=False)
class Optimization:
    """One build for a kernel's history. It goes on if the program that asked for it is dropped."""

    history: History
    request: CodegenRequest
    target: CpuTarget
    facts: Facts
    program: ProgramState
    on_end: Callable[[], object]
    is_awaited: bool = False  # by a launch, so it may take the compiler that first launches use

    @property
    def urgency(self) -> tuple[bool, bool]:
        return self.is_awaited, not self.history.has_fallback(self.facts)

    async def run(self) -> None:
        """If it fails, the code that the kernel has is right, only slower."""
        history, facts, doing = self.history, self.facts, "optimizing a kernel"
        generate = self.program.generate if self.is_awaited else self.program.generate_later
        try:
            if not history.has_fallback(facts):
                await in_thread(doing, partial(history.note_attempt, facts))
            code = await generate(tasks.cpu_code, self.request, self.target, facts)
            await in_thread(doing, partial(history.add, code, facts))
        except BaseException as error:
            if not isinstance(error, Error) or is_transient(error):
                history.withdraw(facts)
            if not isinstance(error, Exception):
                raise
            self._report(error)
            with suppress(Error):
                await in_thread(doing, partial(history.note_attempt, facts, has_ended=True))
        else:
            self.on_end()

    def _report(self, error: Exception) -> None:
        cause = (
            error.log
            if isinstance(error, BuildError)
            else str(error)
            if isinstance(error, Error)
            else repr(error)
        )
        problem = f"{self.request.signature.name}: the specialized build failed, so slower code runs"
        earlier = self.history.failures
        self.history.failures = tuple(dict.fromkeys([*earlier, f"{problem}:\n{cause}"]))
        self.on_end()
        if not earlier:
            summary = cause.partition("\n")[0]
            with suppress(Exception):  # A filter may make it an error, but no command has failed.
                self.program.warn(f"{problem}; see the build log: {summary}")


class Optimizer:
    """Runs one device's optimizations in turn. Those that take a kernel off its quick build go first."""

    def __init__(self) -> None:
        self._waiting: list[Optimization] = []
        self._arrived = trio.Event()

    def add(self, optimization: Optimization) -> None:
        self._waiting.append(optimization)
        self._arrived.set()

    async def serve(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived = trio.Event()
            while self._waiting:
                await self._take_next().run()

    def close(self) -> None:
        """Leaves what has not begun to other contexts."""
        while self._waiting:
            dropped = self._waiting.pop()
            dropped.history.withdraw(dropped.facts)

    def _take_next(self) -> Optimization:
        chosen = max(self._waiting, key=lambda each: each.urgency)
        self._waiting.remove(chosen)
        return chosen
