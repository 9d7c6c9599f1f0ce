"""Moves buffers between devices with separate memory.

A move is decided when a command is otherwise ready to start, not when it is enqueued. So a command
only ever comes to wait for work that a device already has, and no order is imposed that could deadlock.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from weakref import ref

from clq.devices import unset, work
from clq.errors import Error, ErrorCode
from clq.events import queries
from clq.events.command import Command
from clq.events.event import COMPLETE, EXPLICIT, PREREQUISITE, Event
from clq.events.queue_state import QueueState
from clq.events.runner import Runner
from clq.events.tasks import TaskCommand, TaskRunner
from clq.memory.names import Names
from clq.memory.storage import Access, Residency, Space, Storage

if TYPE_CHECKING:
    from clq.queue.state import ContextState


class Placement:
    """Keeps each storage's copies coherent: a write leaves only its own space current.

    Storages over the same host bytes meet on the host: one is used only once the others are current there.
    """

    def __init__(self, context: ContextState, movers: Mapping[Space, Runner]) -> None:
        self._scheduler, self._movers, self._on_host = context.scheduler, movers, context.mappings
        self._heap = context.heap

    def place(self, event: Event, command: Command, space: Space) -> bool:
        """Whether the command may start in `space` now. If not, it gets what to wait for. Raises Error."""
        written: dict[Storage, Residency] = {}
        unsettled: dict[Storage, None] = {}
        for storage, start, stop, writes in command.accesses:
            if start < stop:
                residency = storage.residency or storage.reside()
                if writes:
                    written[storage] = residency
                is_current = storage.is_pinned or residency.is_current(space)
                if residency.arriving or storage.extent.is_shared or not is_current:
                    unsettled[storage] = None
        if unsettled and not self._prepare(event, unsettled, written, space):
            return False
        for storage, residency in written.items():
            _add_writer(residency, event, None if storage.is_pinned else space)
        return True

    def write_back(self, queue: QueueState, writer: Event, command: Command) -> None:
        """Has what a command writes to a user's own arrays follow it to the host."""
        if not (self._heap.mirrors_arrays and self._heap.aliases) or queries.is_done(writer):
            return
        borrowed = [each._replace(writes=False) for each in command.accesses if _writes_borrowed(each)]
        if borrowed or command.follows_pointers:
            names = self._heap.names if command.follows_pointers else None
            follower = _WriteBack(self._on_host, borrowed, names)
            self._scheduler.change(self._follow, writer, follower, queue)

    def _follow(self, writer: Event, follower: Command, queue: QueueState) -> None:
        scheduler = self._scheduler
        event = ref(scheduler.add_internal(follower, queue, [writer]))

        def drop_if_needless(writer: Event) -> None:
            # It would hold the arrays, and its place in the queue, until all before the writer have ended.
            if not queries.has_run(writer) and (pending := event()):
                scheduler.change(scheduler.drop_internal, pending)

        scheduler.on_done(writer, drop_if_needless)

    def _prepare(
        self, event: Event, storages: Iterable[Storage], written: Mapping[Storage, Residency], space: Space
    ) -> bool:
        is_ready = True
        stale: list[Storage] = []
        for storage in storages:
            writes, aliases = storage in written, storage.aliases()
            where = None if storage.is_pinned else space
            if writes and where and (twin := next(filter(written.__contains__, aliases), None)):
                problem = f"buffers #{storage.number} and #{twin.number} share an array, and both are written"
                advice = "on a device with memory of its own, pass slices of one buffer"
                raise Error(ErrorCode.MEM_COPY_OVERLAP, f"{problem}; {advice}")
            obstructed = [self._obstruct(event, alias, None, writes) for alias in aliases]
            is_ready &= not (any(obstructed) or self._obstruct(event, storage, where, writes))
            stale += aliases if writes else ()
        for alias in stale if is_ready else ():
            _add_writer(alias.reside(), event, None)
        return is_ready

    def _obstruct(self, event: Event, storage: Storage, space: Space, writes: bool) -> bool:
        """Whether the event must wait before it uses the storage in `space`. If so, it gets the edges."""
        residency = storage.reside()
        _note_arrivals(residency)
        if residency.is_current(space):
            # A transfer under way would miss this write, and yet count as up to date.
            obstacles, kind = list(residency.arriving.values()) if writes else [], PREREQUISITE
        elif writers := [writer for each in residency.writers if (writer := _in_flight(each))]:
            obstacles, kind = writers, PREREQUISITE
        else:
            source, destination = residency.next_move(space)
            if destination not in residency.arriving:
                move = _Migrate(storage, source, destination, self._movers[source or destination])
                transfer = residency.arriving[destination] = self._scheduler.add_internal(move)
                self._scheduler.on_done(transfer, lambda _: _note_arrivals(residency))
            obstacles, kind = [residency.arriving[destination]], EXPLICIT
        for obstacle in obstacles:
            self._scheduler.link(event, obstacle, kind)
        return bool(obstacles)


class _Migrate(Command):
    """Copies a whole storage between the host and a device."""

    def __init__(self, storage: Storage, source: Space, destination: Space, runner: Runner) -> None:
        self.name = f"transfer of buffer #{storage.number} to the {'device' if destination else 'host'}"
        self.runner = runner
        dst, src = work.Span(storage.memory(destination)), work.Span(storage.memory(source))
        self.work = work.Copy(dst, src, (storage.host.nbytes, 1, 1))


class MakeHostCurrent(TaskCommand):
    """Completes once the host's copy of these bytes is up to date. A write makes the others stale."""

    def __init__(self, name: str, runner: HostRunner, accesses: Sequence[Access]) -> None:
        super().__init__(name, runner)
        self.accesses = accesses

    async def run(self, event: Event) -> None:
        return


class _WriteBack(MakeHostCurrent):
    """With `names`, also of the arrays that pointers reach, which are known only when it starts."""

    def __init__(self, runner: HostRunner, accesses: Sequence[Access], names: Names | None) -> None:
        super().__init__("write-back", runner, accesses)
        self._names = names

    def resolve(self) -> None:
        if self._names:
            reached = (each for each in self._names.accesses(writes=False) if each.storage.borrowed)
            self.accesses, self._names = [*self.accesses, *reached], None


class HostRunner(TaskRunner):
    """For tasks that need their buffers on the host."""

    placement: Placement | None = None

    def submit(self, event: Event, command: Command, after: Sequence[Any]) -> Any:
        command.resolve()
        if self.placement and not command.only_commits and not self.placement.place(event, command, None):
            return None
        for storage, start, stop, writes in () if command.only_commits else command.accesses:
            if writes:
                unset.note_written(storage.host, start, stop)
        return super().submit(event, command, after)


def _writes_borrowed(access: Access) -> bool:
    return access.writes and access.storage.borrowed and not access.storage.is_pinned


def _add_writer(residency: Residency, event: Event, space: Space) -> None:
    residency.current = {space}
    writers = residency.writers
    while writers and not _in_flight(writers[0]):
        writers.popleft()
    writers.append(ref(event))


def _in_flight(writer: ref[Event]) -> Event | None:
    event = writer()
    return event if event and queries.is_in_flight(event) else None


def _note_arrivals(residency: Residency) -> None:
    for space, transfer in list(residency.arriving.items()):
        if queries.is_done(transfer):
            if queries.status_of(transfer) == COMPLETE and residency.current is not None:
                residency.current.add(space)
            del residency.arriving[space]
