"""What the graph needs of the loop that users' code runs under."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import trio

T = TypeVar("T")


class Caller(ABC):
    """An asyncio task or a thread, as one that enqueues commands and sees failures."""

    # Inside a shielded block, the interruptions that it has put off.
    deferred: list[BaseException] | None = None

    @abstractmethod
    def has_ended(self) -> bool: ...

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """These callers are interrupted only once, so that is raised when the block ends."""
        if self.deferred is not None:
            yield
            return
        deferred = self.deferred = []
        try:
            yield
        finally:
            self.deferred = None
        if deferred:
            raise deferred.pop()

    def raise_or_defer(self, interruption: BaseException) -> None:
        try:
            if self.deferred is None:
                raise interruption
            self.deferred[:] = [interruption]
        finally:
            del interruption  # A cycle through its traceback would keep the caller's buffers.


Task: TypeAlias = trio.lowlevel.Task | Caller
# Sleeps for at most so many seconds, with no lock held, and can be neither woken nor interrupted.
Blocker: TypeAlias = Callable[[float], None]
Wakers: TypeAlias = dict[Callable[[], object], None]


class Service(NamedTuple):
    """The trio task that owns one context's work."""

    run: Callable[[], Awaitable[None]]
    ended: Callable[[BaseException | None], None]  # gets what ended it, if not its closing; may be repeated
    is_needed: Callable[[], bool]  # whether it has work that nothing else could wait for


def has_ended(task: Task) -> bool:
    return task.has_ended() if isinstance(task, Caller) else task.coro.cr_frame is None


def without_cancellation(raised: BaseException) -> BaseException | None:
    """The first exception in what a trio task raised, other than its cancellation."""
    if isinstance(raised, BaseExceptionGroup):
        return next(filter(None, map(without_cancellation, raised.exceptions)), None)
    return None if isinstance(raised, trio.Cancelled | GeneratorExit) else raised


class TrioEntry(Protocol):
    """Makes a call that only trio's thread may make, at the latest before any task's next step."""

    def __call__(self, function: Callable[..., object], /, *args: Any) -> object: ...


class Loop(ABC):
    """One kind of event loop, as the graph's waits need it."""

    has_threads_of_its_own = False  # whether its contexts go on after the main thread's code has ended

    @abstractmethod
    def current_task(self) -> Task: ...

    def uncancelled_task(self) -> Task | None:
        """The current task, if `check_cancelled` would surely not raise. It saves a launch a coroutine."""
        return self.current_task()

    def running_task(self) -> Task | None:
        """The current task, or None in a callback that has none."""
        return self.current_task()

    @abstractmethod
    async def checkpoint(self) -> None:
        """Lets other tasks run, and raises if this one is cancelled."""

    async def check_cancelled(self) -> None:  # noqa: B027
        """Never lets another task run, unless it raises."""

    @abstractmethod
    def shielded(self) -> AbstractContextManager[object]:
        """Waits inside this block go on although the task is cancelled."""

    @abstractmethod
    async def sleep(self, wakers: Wakers, seconds: float) -> None:
        """Adds to `wakers` a function that ends the sleep, and may be called twice. It may also end early."""

    async def block(self, prepare: Callable[[], Blocker | None]) -> bool:
        """Sleeps in the blocker, if there is one and that holds up no other task. Returns whether it did."""
        return False

    @abstractmethod
    def start_service(self, service: Service) -> Callable[[], bool]:
        """Runs `service` under trio, outside the caller's own cancel scopes and nurseries.

        An exception can prevent the call of its `ended`, so this returns a test for its end.
        """

    def interrupt(  # noqa: B027
        self, task: Task | None, pending: Callable[[], BaseException | None], raise_it: Callable[[], None]
    ) -> None:
        """Has `raise_it` called in the user's code, in `task` if that can be, while anything is `pending`."""

    async def run_for_user(self, function: Callable[[], Awaitable[T]]) -> T:
        """Awaits, in a trio task, an async function that was written for this loop."""
        return await function()

    def canceller(self) -> Callable[[], None] | None:
        """Inside `run_for_user`'s function: what cancels it, just once, without trio's help."""
        return None

    def home(self) -> Callable[[], bool]:
        """Called by a service: a test of whether the thread that makes it may touch the service's graph."""
        thread = threading.get_ident()
        return lambda: threading.get_ident() == thread


class _Here(threading.local):
    loop: Loop | None = None  # while this thread is inside a blocking call
    trio_entry: TrioEntry | None = None  # in a trio thread whose graph other threads touch too


here = _Here()
