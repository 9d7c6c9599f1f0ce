"""One device of a context, as a runner of the graph's commands."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from clq.devices.backend import Backend
from clq.devices.device import Device
from clq.devices.work import Launch, Work
from clq.errors import Error, ErrorCode
from clq.events import queries
from clq.events.command import Command
from clq.events.event import Event
from clq.events.loop import Blocker
from clq.events.runner import Runner
from clq.memory.storage import Space

if TYPE_CHECKING:
    from clq.queue.state import ContextState


class DeviceRunner(Runner):
    """Hands a command to its back end as soon as all that it still waits for is there too."""

    # A command with more unfinished dependencies than this waits on the host, so that a fan-in stays linear.
    max_chained = 8

    def __init__(self, context: ContextState, device: Device) -> None:
        self.context, self.device, self.name = context, device, device.spec
        self.backend: Backend = _Unavailable(device)
        self.space: Space = None
        self._scheduler = context.scheduler
        self._taken: dict[int, Event] = {}  # by ticket

    async def open(self) -> None:
        if self.device.available:
            scheduler = self._scheduler
            self.backend = await self.device._open(partial(scheduler.change, scheduler.complete, self._taken))
        self.space = None if self.backend.shares_host_memory else self.backend
        self._skips = self.backend.skips
        self._scheduler.runners.append(self)
        self._scheduler.spawn_service(self.backend.serve)

    def close(self) -> None:
        self.backend.close()

    def submit(self, event: Event, command: Command, after: Sequence[int]) -> int | None:
        if not self._skips and any(_can_fault(queries.command_of(self._taken[each])) for each in after):
            return None
        if command.work is None:
            command.resolve()
        placement = self.context.placement
        if placement and not placement.place(event, command, self.space):
            return None
        ticket = self.backend.submit(command.work, after)
        self._taken[ticket] = event
        return ticket

    def cancel(self, ticket: int) -> bool:
        return self.backend.cancel(ticket)

    def abort(self) -> Collection[Event]:
        self.backend.abort()
        self._taken.clear()
        return ()

    def is_busy(self) -> bool:
        return bool(self._taken)

    def has_started(self, ticket: int) -> bool:
        return self.backend.has_started(ticket)

    def poll(self) -> None:
        self.backend.poll()

    def spin_wait(self) -> bool:
        return self.backend.spin_wait()

    def blocker(self, ticket: int) -> Blocker | None:
        return self.backend.blocker(ticket)


def _can_fault(command: Command) -> bool:
    return isinstance(command.work, Launch) and command.work.executable.can_fault


class _Unavailable(Backend):
    """Stands in for the back end of a device that only builds."""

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

    def abort(self) -> None:
        return
