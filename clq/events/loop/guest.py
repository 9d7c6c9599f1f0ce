"""A trio run on top of an asyncio loop, which lasts for as long as a context is open there."""

import asyncio
import math
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial

import outcome
import trio

from clq.events.loop.base import Service, without_cancellation
from clq.events.loop.on_trio import TRIO
from clq.system import fork

_JUPYTER_PULSE_SECONDS = 0.2
_POLL_SECONDS, _MAX_IDLE_POLLS = 0.1, 10


class _Hosted:
    """One context's service, which may have to wait for an earlier guest to end."""

    def __init__(self, service: Service) -> None:
        self.run, self.ended, self.is_needed = service.run, service.ended, service.is_needed
        self.guest: _Guest | None = None
        self.task_has_ended: Callable[[], bool] = lambda: False
        self.cause: BaseException | None = None

    def has_ended(self) -> bool:
        guest = self.guest
        if guest and not guest.is_over and self.task_has_ended():
            guest.service_ended(self, self.cause)  # in case an exception has prevented that
            return self not in guest.services
        return bool(guest and guest.is_over)


class _Guest:
    """One trio run on an asyncio loop. An exception inside trio's scheduler ends it, and so its contexts."""

    def __init__(self, host: asyncio.AbstractEventLoop) -> None:
        self.host = host
        self.services: dict[_Hosted, None] = {}
        self.successors: list[_Hosted] = []
        self.retired = trio.Event()
        self.is_over = False
        self._over = host.create_future()
        # With the opener's context variables, Jupyter would send all printf output to the opener's cell.
        self._context = Context()
        self._latest_step: object = None  # which keeps trio's run from being collected, once it is abandoned
        self._sentinel = self._end_with_the_host()

    def start(self) -> None:
        handler, hooks = signal.getsignal(signal.SIGINT), sys.get_asyncgen_hooks()
        try:
            _thread.guest = self
            self._context.run(self._start_trio)
            self._step_sentinel()
        except BaseException as cause:
            self._abandon(cause)
            raise
        finally:
            if signal.getsignal(signal.SIGINT) is not handler:
                signal.signal(signal.SIGINT, handler)  # Ctrl-C is the host's.
            # So are async generators: trio would keep the address of each that the application exhausts.
            sys.set_asyncgen_hooks(*hooks)

    def serve(self, service: _Hosted) -> None:
        service.guest = self
        service.task_has_ended = TRIO.start_service(
            Service(service.run, partial(self.service_ended, service), service.is_needed)
        )
        self.services[service] = None

    def service_ended(self, service: _Hosted, cause: BaseException | None) -> None:
        service.cause = cause
        if self.services.keys() - {service}:
            self.services.pop(service, None)
            service.ended(cause)
        else:
            # The host may stop as soon as the last context has closed, so the guest must be gone by then.
            self.retired.set()

    def _start_trio(self) -> None:
        trio.lowlevel.start_guest_run(
            self._until_retired,
            run_sync_soon_threadsafe=partial(self._schedule, self.host.call_soon_threadsafe),
            run_sync_soon_not_threadsafe=partial(self._schedule, self.host.call_soon),
            done_callback=self._trio_ended,
            host_uses_signal_set_wakeup_fd=True,
        )

    async def _until_retired(self) -> None:
        # ipykernel's handler does not wake its loop, so a cell that only awaits would miss an interrupt.
        pulse = _JUPYTER_PULSE_SECONDS if "ipykernel" in sys.modules else math.inf
        while not self.retired.is_set():
            with trio.move_on_after(pulse):
                await self.retired.wait()

    def _schedule(self, call_soon: Callable[..., object], step: Callable[[], object]) -> None:
        # A spare call must not take the next step, or the steps in each pass of the host would double.
        due, self._latest_step = [step], step
        with suppress(RuntimeError):  # The host was closed with a context open.
            # asyncio loses the callback that it is about to make when a signal's handler raises.
            for _ in range(2):
                call_soon(self._step, due, context=self._context)

    def _step(self, due: list[Callable[[], object]]) -> None:
        try:
            if due and not self.is_over:
                due.pop()()
        except BaseException as cause:
            self._abandon(cause)
            raise

    def _trio_ended(self, result: outcome.Outcome[None]) -> None:
        cause = result.error if isinstance(result, outcome.Error) else None
        if isinstance(cause, trio.TrioInternalError):
            cause = cause.__cause__ or cause
        self._finish(cause := cause and without_cancellation(cause))
        if cause:
            raise cause

    def _abandon(self, cause: BaseException | None) -> None:
        if _thread.guest is self:
            self._latest_step = self._latest_step or (cause and cause.__traceback__)
            _abandon()
        self._finish(cause)

    def _finish(self, cause: BaseException | None) -> None:
        """Each step may be repeated."""
        if _thread.guest is self:
            _thread.guest = None
        self.is_over = True
        for service in list(self.services):
            service.ended(service.cause or cause)
            del self.services[service]
        if not self._over.done():
            self._over.set_result(None)
        if not self._sentinel.ag_running:  # type: ignore[attr-defined]
            self._step_sentinel()
        while self.successors:
            _start(self.successors.pop(0))

    async def _end_with_the_host(self) -> AsyncIterator[None]:
        """`asyncio.run` closes async generators last. A task would hang those who wait for `all_tasks`."""
        try:
            yield
        finally:
            idle_polls = 0
            while not self.is_over and idle_polls < _MAX_IDLE_POLLS:
                self.retired.set()
                await asyncio.wait([self._over], timeout=_POLL_SECONDS)
                # An exception inside trio can leave a task that never ends.
                idle_polls += not any(service.is_needed() for service in self.services)
            self._abandon(None)

    def _step_sentinel(self) -> None:
        with suppress(StopIteration, StopAsyncIteration):
            next(anext(self._sentinel).__await__())


class _Thread(threading.local):
    guest: _Guest | None = None


_thread = _Thread()
# Runs that can never go on. Collecting one would run its cleanup inside another.
_abandoned: list[object] = []


def start_service(service: Service) -> Callable[[], bool]:
    if _thread.guest and _thread.guest.host.is_closed():
        _abandon()
    if _thread.guest is None and trio.lowlevel.in_trio_run():  # The application has a guest of its own.
        return TRIO.start_service(service)
    _start(hosted := _Hosted(service))
    return hosted.has_ended


def _start(service: _Hosted) -> None:
    host, guest = asyncio.get_running_loop(), _thread.guest
    if guest is None:
        guest = _Guest(host)
        guest.start()
        guest.serve(service)
    elif guest.host is not host:
        raise RuntimeError("another asyncio loop of this thread has a clq context open; close that first")
    elif guest.retired.is_set():
        guest.successors.append(service)
    else:
        guest.serve(service)


def _abandon() -> None:
    """Frees this thread for another trio run, for which trio has no public way."""
    if _thread.guest:
        _abandoned.append(_thread.guest)
        _thread.guest = None
        with suppress(AttributeError):  # Should trio move this, it will refuse the next run itself.
            state = vars(trio._core._run.GLOBAL_RUN_CONTEXT)
            _abandoned.append(dict(state))
            state.clear()


fork.in_child(_abandon)
