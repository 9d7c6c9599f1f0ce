"""A step of a build, which runs once however many tasks need it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from traceback import format_exception
from typing import Generic, Protocol, TypeVar, cast

from clq.errors import BuildError, CommandCancelled, Error
from clq.events.loop import Signal, checkpoint
from clq.system.process import CompilerDied

T = TypeVar("T")


class Spawn(Protocol):
    """Starts a task that the context owns. Raises RuntimeError if the context is closed."""

    def __call__(self, function: Callable[[], Awaitable[None]], /) -> None: ...


class BuildStep(Generic[T]):
    """It starts at once, in a task of its own, so a waiter that is cancelled harms no other."""

    def __init__(self, spawn: Spawn, work: Callable[[], Awaitable[T]]) -> None:
        self.done = False
        self.value: T | None = None
        self.error: Error | None = None
        self._finished = Signal()
        spawn(lambda: self._run(work))

    @property
    def is_worth_retrying(self) -> bool:
        return isinstance(self.error, CompilerDied)

    async def result(self) -> T:
        await (checkpoint() if self.done else self._finished.wait())
        if self.error is not None:
            # Each user's failure is its own, to be seen, chained and given a traceback by itself.
            raise copy(self.error)
        return cast(T, self.value)

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self.value = await work()
        except Error as error:
            self.error = copy(error)  # without the traceback, which would keep the compiler's data alive
        except Exception as error:
            self.error = BuildError(f"error: internal error in clq\n{''.join(format_exception(error))}")
        except BaseException:
            self.error = CommandCancelled("the context closed before the build was over")
            raise
        finally:
            self.done = True
            self._finished.set()


async def results_of(steps: list[BuildStep[T]]) -> list[T]:
    """Waits for all, so that every device's status is final when the first error is raised."""
    for step in steps:
        with suppress(Error):
            await step.result()
    return [await step.result() for step in steps]
