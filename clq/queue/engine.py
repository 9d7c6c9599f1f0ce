"""One device of a context, as a runner of the graph's commands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from clq.devices.backend import Backend, Completion
from clq.devices.device import Device
from clq.devices.work import Launch, Work
from clq.errors import Error, ErrorCode
from clq.events.event import SUBMITTED, Event
from clq.events.runner import Runner
from clq.events.scheduler import IMPLICIT
from clq.memory.storage import Space
from clq.queue.deferred import Deferred
from clq.queue.placement import admit_in_place

if TYPE_CHECKING:
    from clq.queue.site import Site

# A command with more unfinished dependencies than this waits on the host, so that a fan-in stays linear.
_MAX_CHAINED = 8


class Engine(Runner):
    backend: Backend
    space: Space

    def __init__(self, site: Site, device: Device) -> None:
        self.site, self.device, self.name = site, device, device.spec
        self._scheduler = site.scheduler
        self._taken: dict[int, Event] = {}  # by ticket

    async def open(self) -> None:
        self.backend = (
            await self.device._open(self._report) if self.device.available else _BuildsOnly(self.device)
        )
        self.space = None if self.backend.shares_host_memory else self.backend
        self._scheduler.runners.append(self)

    def start(self, event: Event) -> None:
        # A command goes to the device as soon as all that it still waits for is there too.
        after = []
        if event._after:
            if len(event._after) > _MAX_CHAINED:
                return
            for dependency in event._after:
                if dependency._runner is not self or dependency._ticket is None or dependency._failure:
                    return
                after.append(dependency._ticket)
            if not self.backend.skips and any(_can_fail(each._work) for each in event._after):
                return
        placement = self.site.placement
        try:
            if type(event._work) is not Launch and isinstance(event._work, Deferred):
                event._work = event._work.resolve(event._accesses)  # type: ignore[arg-type]
            if placement and not placement.admit(event, self.space):
                return
            ticket = self.backend.submit(event._work, after)
        except Error as error:
            self._scheduler.refuse(event, error.with_traceback(None))
            return
        self._taken[ticket] = event
        event._ticket = ticket
        event._status = SUBMITTED

    def follow(self, event: Event, last: Event) -> bool:
        """`Scheduler.add` and `start` at half their cost, for a launch that is behind `last` alone.

        False, with nothing done, unless the device has `last` and no failure or transfer is involved.
        """
        after, placement = last._ticket, self.site.placement
        if (
            after is None
            or last._runner is not self
            or last._failure
            or last._trail
            or not self.backend.skips
        ):
            return False
        if placement and not admit_in_place(event, self.space):
            return False
        try:
            ticket = event._ticket = self.backend.submit(event._work, (after,))
        except Error:
            return False
        self._taken[ticket], event._status = event, SUBMITTED
        last._dependents[event] = IMPLICIT  # type: ignore[index]
        event._after[last] = event._lane.live[event] = None
        return True

    def stop(self, event: Event) -> bool:
        return self.backend.cancel(event._ticket)

    def is_busy(self) -> bool:
        return bool(self._taken)

    def has_started(self, event: Event) -> bool:
        return self.backend.has_started(event._ticket)

    def poll(self) -> None:
        self.backend.poll()

    def linger(self) -> bool:
        return self.backend.linger()

    def _report(self, completions: Iterable[Completion]) -> None:
        self._scheduler.complete_all(self._taken, completions)


def _can_fail(work: Any) -> bool:
    return isinstance(work, Launch) and work.executable.can_fault


class _BuildsOnly(Backend):
    shares_host_memory = True

    def __init__(self, device: Device) -> None:
        self._problem = f"{device.spec!r} only builds programs, and runs no commands"

    def submit(self, work: Work, after: Sequence[int]) -> int:
        raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, self._problem)

    def cancel(self, ticket: int) -> bool:
        return True

    def has_started(self, ticket: int) -> bool:
        return False

    async def serve(self) -> None:
        return
