"""A back end's own thread."""

from collections.abc import Callable
from typing import Any

import trio


class DeviceThread:
    """It starts at once, not from `Backend.serve`, so work moves on before the loop has had a turn."""

    def __init__(self, work: Callable[[], None], name: str) -> None:
        token = trio.lowlevel.current_trio_token()
        ended, self._outcome = trio.open_memory_channel[Any](1)
        trio.lowlevel.start_thread_soon(
            work, lambda outcome: token.run_sync_soon(ended.send_nowait, outcome), name
        )

    async def join(self) -> None:
        """Waits although the task is cancelled, and raises what the thread did."""
        with trio.CancelScope(shield=True):
            (await self._outcome.receive()).unwrap()
