"""Bounds the compilers of the whole process, and lets callers that want the same result share one."""

import os
import threading
from collections.abc import Callable, Hashable
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from clq.errors import Error
from clq.system import fork
from clq.system.process import Stopper

T = TypeVar("T")


class _Flight:
    """One run of some work, for all of its callers. Its compiler is stopped once the last has left."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.stopper = Stopper()
        self.callers: set[Stopper] = set()
        self.is_done = False
        self.value: Any = None
        self.error: BaseException | None = None


class Gate:
    """A fair semaphore with single flight: at most `slots` calls run at once, and never two with one key.

    A flight runs on the thread of its first caller, which goes on for the others even if it is stopped.
    Callers are worker threads, where no signal handler raises. Only `Stopper.stop` comes from others.
    """

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._reset()
        fork.in_child(self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting: dict[Hashable, _Flight] = {}  # oldest first
        self._running: dict[Hashable, _Flight] = {}

    def run(
        self, key: Hashable, work: Callable[[Stopper], T], stopper: Stopper, *, is_pure: bool = True
    ) -> T:
        """What `work` gives. If it is not pure, as when it reads files, a caller shares only a run that
        starts after its call."""
        with fork.allowed():
            with self._lock:
                running = self._running.get(key) if is_pure else None
                flight = running if running and running.callers else self._waiting.get(key)
                is_first = flight is None
                if flight is None:
                    flight = self._waiting[key] = _Flight(key)
                flight.callers.add(stopper)
            with stopper.on_stop(partial(self._leave, flight, stopper)):
                if is_first:
                    self._lead(flight, work)
                with self._lock:
                    self._changed.wait_for(lambda: flight.is_done or stopper.stopped)
        stopper.check()
        if flight.error is not None:
            raise copy(flight.error) if isinstance(flight.error, Error) else flight.error
        return cast(T, flight.value)

    def _lead(self, flight: _Flight, work: Callable[[Stopper], object]) -> None:
        try:
            with self._lock:
                self._changed.wait_for(lambda: not flight.callers or flight is self._next())
                if not flight.callers:
                    return
                self._running[flight.key] = self._waiting.pop(flight.key)
                self._changed.notify_all()
            with fork.postponed():
                flight.value = work(flight.stopper)
        except BaseException as error:
            # An Error's traceback would keep the compiler's data alive.
            flight.error = copy(error) if isinstance(error, Error) else error
        finally:
            with self._lock:
                flight.is_done = True
                for flights in (self._waiting, self._running):
                    if flights.get(flight.key) is flight:
                        del flights[flight.key]
                self._changed.notify_all()

    def _next(self) -> _Flight | None:
        if len(self._running) >= self.slots:
            return None
        return next((flight for key, flight in self._waiting.items() if key not in self._running), None)

    def _leave(self, flight: _Flight, caller: Stopper) -> None:
        with self._lock:
            if flight.callers == {caller} and self._waiting.get(flight.key) is flight:
                del self._waiting[flight.key]
            flight.callers.discard(caller)
            if not flight.callers:
                flight.stopper.stop()
            self._changed.notify_all()


# More than one even on one core, so that a slow build does not hold up all others.
COMPILERS = Gate(min(max(os.cpu_count() or 1, 4), 8))
# For code that nothing waits for, which must never stand in the way of a launch.
BACKGROUND_COMPILERS = Gate(COMPILERS.slots // 4)
