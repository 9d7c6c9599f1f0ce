"""A trio run on top of an asyncio loop, which lasts for as long as a context is open there."""

import asyncio
import math
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial

import trio

from clq.events.loop.on_trio import TRIO

_JUPYTER_PULSE_SECONDS = 0.2


class _Guest:
    def __init__(self, host: asyncio.AbstractEventLoop) -> None:
        self.host = host
        self.services = 0
        self.retired = trio.Event()
        self.afterwards: list[Callable[[], None]] = []
        self._over = host.create_future()
        # With the opener's context variables, Jupyter would send all printf output to the opener's cell.
        self._context = Context()
        self._context.run(self._start)
        self._sentinel = self._end_with_the_host()
        self._step_sentinel()

    def serve(self, service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        self.services += 1
        TRIO.start_service(service, partial(self._service_ended, ended))

    def _start(self) -> None:
        handler, hooks = signal.getsignal(signal.SIGINT), sys.get_asyncgen_hooks()
        trio.lowlevel.start_guest_run(
            self._until_retired,
            run_sync_soon_threadsafe=self._call_from_thread,
            run_sync_soon_not_threadsafe=partial(self.host.call_soon, context=self._context),
            done_callback=lambda result: self._finish(result.unwrap),
            host_uses_signal_set_wakeup_fd=True,
        )
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)  # Ctrl-C is the host's.
        # So are async generators: trio would keep the address of each that the application exhausts.
        sys.set_asyncgen_hooks(*hooks)

    async def _until_retired(self) -> None:
        # ipykernel's handler does not wake its loop, so a cell that only awaits would miss an interrupt.
        pulse = _JUPYTER_PULSE_SECONDS if "ipykernel" in sys.modules else math.inf
        while not self.retired.is_set():
            with trio.move_on_after(pulse):
                await self.retired.wait()

    def _call_from_thread(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The host was closed with a context open.
            self.host.call_soon_threadsafe(function, context=self._context)

    def _service_ended(self, ended: Callable[[], None]) -> None:
        self.services -= 1
        if self.services:
            ended()
        else:
            # The host may stop as soon as the last context has closed, so the guest must be gone by then.
            self.afterwards.append(ended)
            self.retired.set()

    def _finish(self, check: Callable[[], object]) -> None:
        _thread.guest = None
        self._over.set_result(None)
        if not self._sentinel.ag_running:  # type: ignore[attr-defined]
            self._step_sentinel()
        for function in self.afterwards:
            function()
        check()

    async def _end_with_the_host(self) -> AsyncIterator[None]:
        """`asyncio.run` closes async generators last. A task would hang those who wait for `all_tasks`."""
        try:
            yield
        finally:
            if not self._over.done():
                self.retired.set()
                await asyncio.shield(self._over)

    def _step_sentinel(self) -> None:
        with suppress(StopIteration, StopAsyncIteration):
            next(anext(self._sentinel).__await__())


class _Thread(threading.local):
    guest: _Guest | None = None


_thread = _Thread()
# Runs that can never go on. Collecting one would run its cleanup inside another.
_abandoned: list[object] = []


def start_service(service: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
    host = asyncio.get_running_loop()
    if _thread.guest and _thread.guest.host.is_closed():
        _abandon()
    guest = _thread.guest
    if guest is None and trio.lowlevel.in_trio_run():  # The application has a guest of its own.
        TRIO.start_service(service, ended)
    elif guest is None:
        _thread.guest = _Guest(host)
        _thread.guest.serve(service, ended)
    elif guest.host is not host:
        raise RuntimeError("another asyncio loop of this thread has a clq context open; close that first")
    elif guest.retired.is_set():
        guest.afterwards.append(partial(start_service, service, ended))
    else:
        guest.serve(service, ended)


def _abandon() -> None:
    """Frees this thread for another trio run, for which trio has no public way."""
    if _thread.guest:
        _abandoned.append(_thread.guest)
        _thread.guest = None
        with suppress(AttributeError):  # Should trio move this, it will refuse the next run itself.
            state = vars(trio._core._run.GLOBAL_RUN_CONTEXT)
            _abandoned.append(dict(state))
            state.clear()


os.register_at_fork(after_in_child=_abandon)
