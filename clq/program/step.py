"""A step of a build, which runs once however many tasks need it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from functools import partial
from traceback import format_exception
from typing import Generic, Protocol, TypeVar, cast

from clq.errors import CommandCancelled, Error
from clq.events.loop import Signal, checkpoint
from clq.system import fork
from clq.system.process import CompilerDied, is_transient
from clq.system.shortage import shortage_behind

T = TypeVar("T")


class Spawn(Protocol):
    """Starts a task that the context owns. Raises RuntimeError if the context is closed."""

    def __call__(
        self, function: Callable[[], Awaitable[None]], /, *, if_lost: Callable[[BaseException | None], None]
    ) -> None: ...


class BuildStep(Generic[T]):
    """A future with a task of its own, so a waiter that is cancelled harms no other.

    It starts at once, and always ends with a value or an Error. Where a signal's handler raises in its
    task, its waiters get CommandCancelled and the spawner gets the exception.
    """

    def __init__(self, spawn: Spawn, work: Callable[[], Awaitable[T]]) -> None:
        self.done = False
        self.value: T | None = None
        self.error: Error | None = None
        self._finished = Signal()
        spawn(partial(self._run, work), if_lost=self._abandon)

    @property
    def is_worth_retrying(self) -> bool:
        return self.error is not None and is_transient(self.error)

    @property
    def was_cancelled(self) -> bool:
        return isinstance(self.error, CommandCancelled)

    async def result(self) -> T:
        await (checkpoint() if self.done else self._finished.wait())
        if self.error is not None:
            # Each user's failure is its own, to be seen, chained and given a traceback by itself.
            raise copy(self.error)
        return cast(T, self.value)

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        self._finish(*await _outcome_of(work))

    def _abandon(self, cause: BaseException | None) -> None:
        if cause is None:
            self._finish(None, CommandCancelled("the context closed before the build was over"))
        else:
            self._finish(None, CommandCancelled(f"{type(cause).__name__} interrupted the build"))

    def _finish(self, value: T | None, error: Error | None) -> None:
        """The first outcome stands. A second call only completes one that was interrupted."""
        if not self.done:
            self.value, self.error = value, error
            self.done = True
        self._finished.set()


async def results_of(steps: list[BuildStep[T]]) -> list[T]:
    """Waits for all, so that every device's status is final when the first error is raised."""
    for step in steps:
        with suppress(Error):
            await step.result()
    return [await step.result() for step in steps]


async def _outcome_of(work: Callable[[], Awaitable[T]]) -> tuple[T | None, Error | None]:
    try:
        return await work(), None
    except Error as error:
        return None, copy(error)  # without the traceback, which would keep the compiler's data alive
    except Exception as error:
        if shortage := shortage_behind(error, "building a program"):
            return None, copy(shortage)
        with fork.postponed():
            return None, CompilerDied(f"error: internal error in clq\n{''.join(format_exception(error))}")
