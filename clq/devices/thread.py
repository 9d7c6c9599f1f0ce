"""A back end's own thread, and how it tells the loop of completions."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import trio

from clq.errors import Error, ErrorCode
from clq.system.shortage import explaining_shortages

_POLL_SECONDS = 0.0005


class DeviceThread:
    """It starts at once, not from `Backend.serve`, so work moves on before the loop has had a turn."""

    def __init__(self, work: Callable[[], None], name: str) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._notified = trio.Event()
        self._crash: BaseException | None = None
        self._has_crashed = False
        self._thread = threading.Thread(target=self._run, args=[work], name=name, daemon=True)

    def start(self) -> None:
        with explaining_shortages("starting a device's thread"):
            self._thread.start()

    def check_alive(self) -> None:
        if self._has_crashed:
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, "the device's thread has crashed")

    def notify_loop(self) -> None:
        """From any thread."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._notified.set, idempotent=True)

    async def serve(self, poll: Callable[[], None]) -> None:
        """Polls after each notification, and raises once what the thread did."""
        while True:
            self._notified = trio.Event()
            poll()
            if crash := self._crash:
                self._crash = None
                raise crash
            await self._notified.wait()

    def block_until(self, condition: Callable[[], bool]) -> None:
        """Polls, since no exception can leave that in a state that hangs the next try."""
        while self._thread.is_alive() and not condition():
            time.sleep(_POLL_SECONDS)

    def join(self) -> None:
        self.block_until(lambda: False)

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as crash:
            self._crash, self._has_crashed = crash, True
            self.notify_loop()
