"""A driver's device at work: the event loop's side. Its feeder, on a thread, makes the driver's calls."""

import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from time import sleep

from clq.devices.backend import Backend, Completion, Halt, Report
from clq.devices.opencl.feeder import Feeder, Task
from clq.devices.opencl.memory import OFFSET_BITS
from clq.devices.thread import DeviceThread
from clq.devices.work import Allocation, Work
from clq.errors import Error, ErrorCode
from clq.system.threads import HANDOVER_SECONDS

_SPIN_WAIT_SECONDS = 200e-6
# A loop of enqueues would keep the GIL from the feeder for 5 ms at a time, while commands pile up.
_BURST = 64


class DriverBackend(Backend):
    """Tickets count up, and the feeder ends their tasks in that order."""

    skips = True

    def __init__(self, feeder: Feeder, max_bytes: int, report: Report) -> None:
        self._feeder, self._max_bytes, self._report = feeder, min(max_bytes, 1 << OFFSET_BITS), report
        self._ticket = self._polled_at = 0
        self._unreported: dict[int, Task] = {}
        self._completions: deque[list[Completion]] = deque()
        self._is_awaited = False
        self._news = threading.Lock()  # which is unlocked to end `spin_wait`
        self._thread = DeviceThread(lambda: feeder.run(self._post), "clq-opencl")
        self._thread.start()

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes > self._max_bytes:
            problem = f"the device allocates at most {self._max_bytes} bytes at once, not {nbytes}"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, problem)
        allocation = Allocation(self._feeder.blocks.reserve(nbytes), nbytes)
        weakref.finalize(allocation, self._feeder.inbox.put, allocation.address).atexit = False
        return allocation

    def submit(self, work: Work, after: Sequence[int]) -> int:
        self._thread.check_alive()
        ticket = self._ticket = self._ticket + 1
        unreported = self._unreported
        earlier = (unreported[after[0]],) if len(after) == 1 else [unreported[each] for each in after]
        task = unreported[ticket] = Task(ticket, work, earlier)
        self._feeder.inbox.put(task)
        return ticket

    def cancel(self, ticket: int) -> bool:
        return ticket in self._unreported and self._feeder.cancel(self._unreported[ticket])

    def has_started(self, ticket: int) -> bool:
        return ticket in self._unreported and self._feeder.has_started(self._unreported[ticket])

    def poll(self) -> None:
        if self._ticket - self._polled_at >= _BURST:
            sleep(HANDOVER_SECONDS)
            self._polled_at = self._ticket
        while self._completions:
            # Those that were aborted are missing.
            self._report(
                [each for each in self._completions.popleft() if self._unreported.pop(each[0], None)]
            )

    def spin_wait(self) -> bool:
        """It sleeps rather than spins, since the feeder needs the GIL."""
        try:
            self._news.acquire(blocking=False)
            self._is_awaited = True
            if not self._completions:
                self._news.acquire(timeout=_SPIN_WAIT_SECONDS)
        finally:
            self._is_awaited = False
            has_news = bool(self._completions)
            self.poll()
        return has_news

    async def serve(self) -> None:
        await self._thread.serve(self.poll)

    def abort(self) -> None:
        """What the driver has begun cannot be stopped, so this waits for it."""
        self._feeder.unlock()
        for task in self._unreported.values():
            self._feeder.cancel(task)
        last = Task(0, Halt.STOPPED, ())
        last.outcome = Halt.STOPPED
        self._feeder.inbox.put(last)
        self._thread.block_until(lambda: last.work is None)
        self._unreported.clear()

    def close(self) -> None:
        self.abort()
        self._feeder.inbox.put(None)
        self._thread.join()

    def _post(self, completions: list[Completion]) -> None:
        """Runs on the feeder's thread."""
        self._completions.append(completions)
        if self._is_awaited:
            with suppress(RuntimeError):
                self._news.release()
        else:
            self._thread.notify_loop()
