"""Opening a context and closing it, whatever is raised meanwhile."""

import atexit
import logging
from collections.abc import Callable, Sequence

import trio

from clq.devices import specs
from clq.devices.device import Device
from clq.errors import Error
from clq.events import closing, finishing, loop
from clq.events.event import Event
from clq.events.failures import add_notes
from clq.events.loop.base import Service
from clq.events.scheduler import Scheduler
from clq.events.trace import Trace
from clq.queue.state import ContextState
from clq.system import fork

_log = logging.getLogger("clq")
# An exception can swallow a wake-up, or leave one of trio's tasks stuck. So opening and closing also poll.
_POLL_SECONDS, _MAX_IDLE_POLLS = 0.1, 10


class Lifetime:
    """Runs a context's tasks, from its opening until nothing touches its memory.

    They do not run in the user's own nursery. So they outlast a cancellation for as long as it takes to
    stop the commands, and the block's exception comes out as itself, not in a group.
    """

    def __init__(
        self, devices: Sequence[Device | str], schedule: int | None, check_races: bool, trace: str | None
    ) -> None:
        self._devices, self._schedule, self._check_races = devices, schedule, check_races
        self._trace_path = trace
        self._state: ContextState | None = None
        self._is_abandoned = self._has_reported_trace = False
        self._opened, self._closed, self._closing = loop.Signal(), loop.Signal(), loop.Signal()
        self._cancelled: list[Event] = []
        self._opening_error: BaseException | None = None
        self._has_ended: Callable[[], bool] = lambda: True

    @loop.uninterrupted
    async def open(self) -> ContextState:
        """If it raises, call `stop`."""
        self._loop, self._opener = loop.current(), loop.running_task()
        self._has_ended = self._loop.start_service(Service(self._serve, self._end, self._is_needed))
        while not (self._opened.is_set or self._has_ended()):
            await self._opened.wait_at_most(_POLL_SECONDS)
        if self._opening_error or self._state is None or not self._opened.is_set:
            raise self._opening_error or RuntimeError("the context was interrupted while it opened")
        self._scheduler.raise_interruption()
        return self._state

    @loop.uninterrupted
    async def close(self, error: BaseException | None) -> None:
        """Waits for the commands, or stops them if the block raised `error`. Raises what nobody has seen."""
        scheduler = self._scheduler
        if scheduler.inherited:
            return
        scheduler.check_caller()
        if error is None and scheduler.waits.current_host():
            raise RuntimeError("a context cannot be closed by one of its own commands")
        try:
            if error is None and not scheduler.closed:
                await closing.drain(scheduler)
            await self.stop()
            # A command's failure may be only an interruption's effect, and must not hide it.
            has_own_error = error is not None and not isinstance(error, Error)
            if not (has_own_error and isinstance(scheduler.interruption, Exception)):
                scheduler.raise_interruption()
        except BaseException as interruption:
            await self.stop()
            self._report(interruption)
            raise
        self._report(error)

    async def ensure_closed(self, raised: BaseException) -> None:
        """For the caller of `close`, in case an exception has cut that short before it could begin."""
        if not isinstance(raised, RuntimeError) and not self._closed.is_set and not self._scheduler.inherited:
            await self.stop()

    def _report(self, error: BaseException | None) -> None:
        scheduler = self._scheduler
        unseen, trace = closing.report_unseen(scheduler, error), scheduler.trace
        first, cancelled, self._cancelled = unseen if error is None else error, self._cancelled, []
        if first is not None:
            add_notes(first, finishing.late_errors(cancelled))
        if trace and trace.error and not self._has_reported_trace:
            self._has_reported_trace = True
            if first is None:
                raise trace.error
            add_notes(first, [trace.error])
        if unseen:
            raise unseen

    async def stop(self) -> None:
        """Cancels all commands, and waits until the context is closed although the task is cancelled."""
        try:
            if self._state and not self._state.scheduler.closed:
                self._cancelled += closing.cancel_all(self._state.scheduler)
        finally:
            idle_polls = 0
            with loop.shielded():
                self._closing.set()
                while not (self._closed.is_set or self._has_ended()) and idle_polls < _MAX_IDLE_POLLS:
                    await self._closed.wait_at_most(_POLL_SECONDS)
                    self._closing.set()
                    if self._state:
                        self._state.hosts.cancel_functions()
                    idle_polls += not self._is_needed()
                self._end(None)

    def _is_needed(self) -> bool:
        """Whether it is opening or has a host function: nothing but its own task can wait for those."""
        return not self._opened.is_set or bool(self._state and self._state.hosts.is_running_code())

    def _end(self, cause: BaseException | None) -> None:
        """Never waits for the loop. A second call completes one that was cut short."""
        if self._state and self in _open:
            scheduler = self._state.scheduler
            closing.close(scheduler, cause)
            self._state.close()
            if cause and self._opened.is_set:
                scheduler.forward(cause)
            _open.pop(self, None)
        if not self._opened.is_set:
            self._opening_error = self._opening_error or cause
        self._opened.set()
        self._closed.set()

    @loop.uninterrupted
    async def _serve(self) -> None:
        devices = await specs.load(self._devices)
        async with trio.open_nursery() as outer, trio.open_nursery() as tasks:
            # If the loop ends with the context open, the devices must still be there to stop the commands.
            tasks.cancel_scope.shield = True
            outer.start_soon(self._close_with_the_loop)
            scheduler = self._scheduler = Scheduler(tasks, self._schedule, self._loop, self._opener)
            self._state = state = ContextState(scheduler, devices, self._check_races)
            _open[self] = None
            await state.open()
            if self._trace_path is not None:  # last, so that a failed opening leaves an old trace whole
                state.start_trace(Trace(self._trace_path))
            self._opened.set()
            await self._stop_when_asked(tasks)
            scheduler.closed, scheduler.turn_ends = True, 0
            if self._is_abandoned and (unseen := closing.report_unseen(scheduler, None)):
                _log.error("the loop ended with a context open, and nobody saw this failure", exc_info=unseen)
            outer.cancel_scope.cancel()
            _expose(tasks.cancel_scope)

    async def _stop_when_asked(self, tasks: trio.Nursery) -> None:
        try:
            await self._closing.wait()
            await closing.stop(self._scheduler)
        except trio.Cancelled:
            # An exception has escaped from one of `tasks`. Most often the others end, and it closes all.
            with loop.TRIO.shielded():
                await trio.sleep(_POLL_SECONDS)
                while tasks.child_tasks:
                    closing.stop_without_tasks(self._scheduler)
                    await trio.sleep(_POLL_SECONDS)
            raise

    @loop.uninterrupted
    async def _close_with_the_loop(self) -> None:
        try:
            await self._closing.wait()
        except trio.Cancelled:
            self._is_abandoned = True
            self._closing.set()
            raise


def _expose(scope: trio.CancelScope) -> None:
    """Lets a cancellation in. Unlike `cancel`, that can be done again if an exception cuts it short."""
    try:
        scope.shield = False
    except BaseException:
        scope.shield = True
        scope.shield = False
        raise


# Should their loops die, these must still keep their kernels' memory, and stop the kernels before it goes.
_open: dict[Lifetime, None] = {}


@atexit.register
def _stop_devices() -> None:
    for lifetime in list(_open):
        if lifetime._state and not lifetime._loop.has_threads_of_its_own:
            lifetime._state.close()


fork.in_child(_open.clear)
