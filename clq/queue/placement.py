"""Moves buffers between devices with separate memory.

A move is decided when a command is otherwise ready to start, not when it is enqueued. So a command
only ever comes to wait for work that a device already has, and no order is imposed that could deadlock.
"""

from collections.abc import Mapping
from time import monotonic_ns

from clq.devices.work import Copy, Span
from clq.events.event import COMPLETE, Event
from clq.events.runner import Runner
from clq.events.scheduler import EXPLICIT, ORDER_ONLY, Scheduler
from clq.events.tasks import Call, TaskRunner
from clq.memory.storage import Residency, Space, Storage


class Placement:
    def __init__(self, scheduler: Scheduler, movers: Mapping[Space, Runner], on_host: Runner) -> None:
        self._scheduler, self._movers, self._on_host = scheduler, movers, on_host

    def admit(self, event: Event, space: Space) -> bool:
        """Whether the command may start in `space` now. If not, it is given what to wait for."""
        if admit_in_place(event, space):
            return True
        touched: dict[Storage, bool] = {}
        for access in event._accesses:
            if access.start < access.stop:
                touched[access.storage] = access.writes or touched.get(access.storage, False)
        obstructed = [self._obstruct(event, storage, space, writes) for storage, writes in touched.items()]
        if any(obstructed):
            return False
        for storage, writes in touched.items():
            if writes:
                residency = storage.reside()
                residency.current = {space}
                _add_writer(residency, event)
        return True

    def write_back(self, writer: Event) -> None:
        """Has what a command writes to a user's own arrays follow it to the host."""
        borrowed = []
        for each in writer._accesses:  # Every launch comes here, and a comprehension costs a call.
            if each.storage.borrowed and each.writes:
                borrowed.append(each._replace(writes=False))
        if borrowed and writer._status > COMPLETE:
            event = Event(
                writer._lane,
                "write-back",
                None,
                self._on_host,
                Call(_nothing),
                borrowed,
                None,
                monotonic_ns(),
            )
            self._scheduler.link(event, writer, ORDER_ONLY)
            self._scheduler.add(event, (), ())

    def _obstruct(self, event: Event, storage: Storage, space: Space, writes: bool) -> bool:
        residency = storage.reside()
        _note_arrivals(residency)
        if residency.is_current(space):
            # A transfer under way would miss this write, and yet count as up to date.
            obstacles, kind = list(residency.arriving.values()) if writes else [], ORDER_ONLY
        elif writers := list(filter(_is_under_way, residency.writers)):
            obstacles, kind = writers, ORDER_ONLY
        else:
            source, destination = residency.next_move(space)
            if destination not in residency.arriving:
                residency.arriving[destination] = self._transfer(storage, source, destination)
            obstacles, kind = [residency.arriving[destination]], EXPLICIT
        for obstacle in obstacles:
            self._scheduler.link(event, obstacle, kind)
        return bool(obstacles)

    def _transfer(self, storage: Storage, source: Space, destination: Space) -> Event:
        work = Copy(
            Span(storage.memory(destination)), Span(storage.memory(source)), (storage.host.nbytes, 1, 1)
        )
        name = f"transfer of buffer #{storage.number} to the {'device' if destination else 'host'}"
        mover = self._movers[source or destination]
        event = Event(self._scheduler.own_lane, name, None, mover, work, (), None, monotonic_ns())
        self._scheduler.add_later(event)
        return event


def admit_in_place(event: Event, space: Space) -> bool:
    """The usual case, at less cost: nothing has to move, and no copy elsewhere becomes stale."""
    written: tuple[Residency, ...] = ()
    for access in event._accesses:
        residency = access.storage.residency
        if residency is None or residency.arriving or not residency.current or space not in residency.current:
            return False
        if access.writes and residency not in written:
            if len(residency.current) > 1:
                return False
            written += (residency,)
    for residency in written:
        _add_writer(residency, event)
    return True


def _add_writer(residency: Residency, event: Event) -> None:
    writers = residency.writers
    while writers and writers[0]._ticket is None:
        writers.popleft()
    writers.append(event)


def _note_arrivals(residency: Residency) -> None:
    for space, transfer in list(residency.arriving.items()):
        if transfer._status <= COMPLETE:
            del residency.arriving[space]
            if transfer._status == COMPLETE and residency.current is not None:
                residency.current.add(space)


def _is_under_way(writer: Event) -> bool:
    return writer._ticket is not None and writer._status > COMPLETE


async def _nothing(event: Event) -> None:
    return


class MappingRunner(TaskRunner):
    """For tasks that need their buffers on the host."""

    placement: Placement | None = None

    def start(self, event: Event) -> None:
        if not event._after and (self.placement is None or self.placement.admit(event, None)):
            super().start(event)
