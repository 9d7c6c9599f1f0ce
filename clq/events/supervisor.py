"""Who may change a context's graph, and what becomes of an exception that cuts a change short.

A signal's handler can raise between any two bytecodes, and so can user's code that clq calls. No change
can be made safe against that, so each runs as a transaction: if it is cut short, the graph is not trusted
again. The runners are asked to stop, and the graph is rebuilt from what they still have.
"""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import sleep
from typing import Any, TypeVar
from weakref import WeakSet

import trio

from clq.events import loop
from clq.events.loop import worker_threads
from clq.system import fork
from clq.system.threads import HANDOVER_SECONDS

T = TypeVar("T")

_log = logging.getLogger("clq")


class Supervisor(ABC):
    """Owns a context's tasks, and lets one change to its graph run at a time, on a thread that may."""

    def __init__(self, nursery: trio.Nursery, users_loop: loop.Loop, opener: loop.Task | None) -> None:
        self.loop = users_loop
        self.in_trio = loop.trio_entry()
        self.closed = False
        self.inherited = False  # through a fork, which also closes it
        self.turn_ends = 0  # until when the running task may enqueue without a checkpoint
        self.interruption: BaseException | None = None  # that hit one of its tasks, and is the user's
        self._nursery, self._opener = nursery, opener
        self._changing = False
        self._damage: BaseException | None = None  # what cut a change short, until the graph is rebuilt
        self._posted: deque[Callable[[], None]] = deque()
        self._is_home, self._thread_entry = users_loop.home(), loop.thread_entry()
        self._has_posts = trio.Event()
        self._unfinished: dict[object, Callable[[BaseException | None], None]] = {}
        _supervisors.add(self)
        self.spawn_service(self._serve_posted)

    @abstractmethod
    def _propagate(self) -> None:
        """Carries out all that follows from the change so far."""

    @abstractmethod
    def _rebuild(self, cause: BaseException) -> None:
        """Stops all commands, and makes the graph whole. It may itself have been cut short before."""

    def check_open(self) -> None:
        if self.closed:
            self.check_process()
            raise RuntimeError("the context is closed")

    def check_process(self) -> None:
        if self.inherited:
            raise RuntimeError("the context was opened before this process was forked; open another here")

    def check_caller(self) -> None:
        """For a task that is about to wait."""
        self.check_process()
        if not (self.closed or self._is_home()):
            raise RuntimeError("the context belongs to another loop or thread; clq.blocking works in any")

    @loop.uninterrupted
    def change(self, function: Callable[..., T], /, *args: Any) -> T:
        """Calls `function` as one transaction, or as a part of the one under way."""
        if self._changing and (self._damage is None or self._is_nested()):
            return function(*args)
        try:
            self._changing = True
            result = function(*args)
            self._propagate()
            self._changing = False
        except BaseException as cause:
            self._damage = cause
            self.recover(cause)
            raise
        if self._posted:
            self._run_posted()
        return result

    def recover(self, cause: BaseException) -> None:
        self._damage, self._changing = cause, True
        self._rebuild(cause)
        self._changing, self._damage = False, None
        self._run_posted_soon()  # which also wakes trio, should the exception have cut that short

    def _is_nested(self) -> bool:
        """While a change seems to be under way. It may be one whose recovery was cut short too."""
        if self._damage is None:
            return True
        self.recover(self._damage)
        return False

    @loop.uninterrupted
    def from_any_thread(self, function: Callable[..., None], /, *args: Any) -> None:
        """Makes a change now if it can. A signal's handler or a finalizer may be in the middle of another."""
        self.check_process()
        if self._is_home() and not (self._changing and self._is_nested()):
            self.change(function, *args)
        else:
            self._posted.append(partial(self.change, function, *args))
            self._run_posted_soon()

    def after_change(self, function: Callable[[], object]) -> None:
        """Calls the user's `function` once the graph is whole again. What it raises is logged."""
        self._posted.append(partial(call_back, function))

    def _run_posted(self) -> None:
        while self._posted:
            self._posted.popleft()()

    def _run_posted_soon(self) -> None:
        with suppress(RuntimeError):  # The loop has ended, and with it every command.
            self._thread_entry(self._has_posts.set)

    async def _serve_posted(self) -> None:
        while True:
            self._has_posts = trio.Event()
            self._run_posted()
            await self._has_posts.wait()

    def spawn(
        self,
        function: Callable[[], Awaitable[None]],
        /,
        *,
        if_lost: Callable[[BaseException | None], None] | None = None,
    ) -> None:
        """Starts a trio task that is cancelled when the context closes.

        Unless it returns, `if_lost` is called: with what it raised, or with None once the context is closed.
        """
        self.check_open()
        if if_lost:
            self._unfinished[function] = if_lost
        self.in_trio(self._nursery.start_soon, self._supervise, function, False)

    def spawn_service(self, function: Callable[[], Awaitable[None]]) -> None:
        """As `spawn`, for a task that is started again after an exception."""
        self.in_trio(self._nursery.start_soon, self._supervise, function, True)

    def give_way(self) -> None:
        """A busy loop frees the GIL too briefly for other threads, yet often enough that none demands it."""
        if self.loop.has_threads_of_its_own:  # Its callers run no loop.
            return
        if self._unfinished or worker_threads.are_busy():  # Under asyncio, trio itself needs a thread.
            sleep(HANDOVER_SECONDS)

    def abandon_tasks(self) -> None:
        """For a context that is closing. Its loop may have died, and never run them again."""
        for if_lost in list(self._unfinished.values()):
            if_lost(None)
        self._unfinished.clear()

    @loop.uninterrupted
    async def _supervise(self, function: Callable[[], Awaitable[None]], restarts: bool) -> None:
        while True:
            try:
                await function()
                self._unfinished.pop(function, None)
                return
            except BaseException as raised:
                # trio finds a resource busy if an earlier exception has left its own state half changed.
                if (cause := loop.without_cancellation(raised)) is None or type(
                    cause
                ) is trio.BusyResourceError:
                    raise
                if if_lost := self._unfinished.pop(function, None):
                    if_lost(cause)
                self.interrupt(cause)
            if not restarts:
                return
            await trio.lowlevel.checkpoint()

    def interrupt(self, cause: BaseException) -> None:
        """For an exception in one of its own tasks."""
        self.recover(cause)
        self.forward(cause)

    def forward(self, cause: BaseException) -> None:
        """Has the user's code raise it: the task that opened the context, or the next that enqueues."""
        if self.interruption is None:
            self.interruption, self.turn_ends = cause, 0
            self.loop.interrupt(self._opener, lambda: self.interruption, self.raise_interruption)

    def raise_interruption(self) -> None:
        cause, self.interruption = self.interruption, None
        if cause is not None:
            raise cause


def call_back(function: Callable[[], object]) -> None:
    try:
        function()
    except Exception:
        _log.exception("an event's callback raised")


_supervisors: WeakSet[Supervisor] = WeakSet()


def _disown_all() -> None:
    """A forked process has none of the threads that serve the graphs."""
    for supervisor in _supervisors:
        supervisor.closed = supervisor.inherited = True
        supervisor.turn_ends = 0


fork.in_child(_disown_all)
