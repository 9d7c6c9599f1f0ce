"""Queues: where a validated command takes its place in the context's graph."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from time import monotonic_ns
from types import TracebackType
from typing import Any, Self

from numpy.typing import NDArray

from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.events import loop
from clq.events.event import Event
from clq.events.lane import MAX_PENDING, Lane
from clq.events.waiting import as_events
from clq.memory.buffer import Buffer
from clq.memory.image import Memory
from clq.memory.storage import Access
from clq.program import Kernel
from clq.queue.command import Command, Fence, commit
from clq.queue.deferred import Deferred
from clq.queue.engine import Engine
from clq.queue.enqueue import Commands, Size
from clq.queue.graph import Graph
from clq.queue.makers import Maker, attempt
from clq.queue.mapping import Mapped
from clq.queue.order import ORDERS, Order


class Queue(Commands[Event]):
    """Commands for one device, and a cheap scope for them: `async with` finishes or stops them on leaving."""

    def __init__(self, engine: Engine, order: str) -> None:
        if order not in ORDERS:
            problem = f"a queue's order is one of {', '.join(map(repr, ORDERS))}, not {order!r}"
            raise Error(ErrorCode.INVALID_VALUE, problem)
        site = engine.site
        self._engine, self._scheduler, self._order_name = engine, site.scheduler, order
        # An edge from a finished command does nothing, but the race check must still know of it.
        self._order: Order[Event] = ORDERS[order](site.races.is_spent if site.races else Event._is_spent)
        self._lane = Lane(site.scheduler, None if site.races else self._order.forget)
        self._lane.home, self._lane.in_order = engine, order == "in_order"
        self._is_plain = not (site.races or site.scheduler.schedule)

    @property
    def device(self) -> Device:
        """The device that runs its commands."""
        return self._engine.device

    @property
    def order(self) -> str:
        """Which edges it implies: "in_order", "out_of_order" or "dataflow"."""
        return self._order_name

    @loop.uninterrupted
    async def enqueue_nd_range(
        self,
        kernel: Kernel,
        global_size: Size,
        local_size: Size | None = None,
        *,
        args: Sequence[Any] | None = None,
        global_offset: Size | None = None,
        wait_for: Iterable[Event] = (),
        label: str | None = None,
    ) -> Event:
        """Launches a kernel. With `args=None` it takes what `Kernel.set_arg` has set."""
        # A short cut through the general way below, for a valid launch of a kernel that is built.
        engine, scheduler, lane, now = self._engine, self._scheduler, self._lane, monotonic_ns()
        if wait_for != ():
            wait_for = self._dependencies(wait_for)
        launcher = kernel._launchers.get(engine) if type(kernel) is Kernel and self._is_plain else None
        accesses: list[Access] = []
        work = launcher and launcher.quickly(global_size, local_size, global_offset, args, accesses)
        if launcher and work and not (wait_for and self._foreign(wait_for)):
            may_go = now < scheduler.waits.turn_ends and len(lane.live) < MAX_PENDING
            task = scheduler.loop.uncancelled_task() if may_go else None
            if task is None:
                await self._wait_for_turn(wait_for, 0)
                task = scheduler.loop.current_task()
            event = Event(lane, launcher.name, label, engine, work, accesses, task, now)
            earlier = self._order.place(event, accesses)
            if wait_for or not (lane.in_order and earlier and engine.follow(event, *earlier)):
                scheduler.add(event, wait_for, earlier)
            if engine.space and engine.site.heap.has_borrowed and engine.site.placement:
                engine.site.placement.write_back(event)
            return event
        return await super().enqueue_nd_range(
            kernel,
            global_size,
            local_size,
            args=args,
            global_offset=global_offset,
            wait_for=wait_for,
            label=label,
        )

    @loop.uninterrupted
    async def read(
        self,
        buffer: Memory,
        out: NDArray[Any] | None = None,
        *,
        offset: int = 0,
        wait_for: Iterable[Event] = (),
        label: str | None = None,
    ) -> NDArray[Any]:
        """`enqueue_read`, then the wait. If that is cancelled, the read has stopped before this returns."""
        event = await self.enqueue_read(buffer, out, offset=offset, wait_for=wait_for, label=label)
        try:
            array: NDArray[Any] = await event.wait()
        except BaseException:
            await self._scheduler.waits.withdraw(event)
            raise
        return array

    @asynccontextmanager
    async def map(
        self, buffer: Buffer, *, write: bool = True, wait_for: Iterable[Event] = (), label: str | None = None
    ) -> AsyncIterator[NDArray[Any]]:
        """The buffer's own memory as an array. The block is a command: later ones wait until it is left."""
        mapped = Mapped()
        event = await self._enqueue(mapped.map, (buffer, write), wait_for, label)
        async with mapped.held(event) as array:
            yield array

    def record(self) -> Graph:
        """An empty graph with this queue's device and order, for `enqueue_graph`."""
        self._scheduler.check_open()
        return Graph(self._engine, self._order_name)

    async def finish(self) -> None:
        """Waits for the commands enqueued so far, then raises the queue's first unseen failure."""
        await self._lane.finish()

    def cancel(self) -> None:
        """Asks all its commands to stop, from any thread. Their failures count as seen."""
        self._scheduler.from_any_thread(self._lane.cancel, loop.running_task())

    async def __aenter__(self) -> Self:
        self._scheduler.check_open()
        return self

    @loop.uninterrupted
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._scheduler.inherited:
            return
        if error is not None:
            await self._lane.stop()
            return
        try:
            await self._lane.drain()
        except BaseException:
            await self._lane.stop()
            raise
        self._lane.raise_unseen()

    def __repr__(self) -> str:
        return f"<clq.Queue {self._order_name} on {self.device.spec!r}: {len(self._lane.live)} pending>"

    def _dependencies(self, wait_for: Iterable[Event]) -> Sequence[Event]:
        self._scheduler.check_open()
        return as_events(wait_for, "wait_for")

    def _foreign(self, wait_for: Iterable[Event]) -> Error | None:
        for event in wait_for:
            if event._lane.scheduler is not self._scheduler:
                problem = f"wait_for holds {event._describe()}, an event of another context"
                return Error(ErrorCode.INVALID_CONTEXT, problem)
        return None

    @loop.uninterrupted
    async def _enqueue(
        self, make: Maker, operands: Sequence[Any], wait_for: Iterable[Event], label: str | None
    ) -> Event:
        scheduler = self._scheduler
        wait_for = self._dependencies(wait_for)
        command = attempt(make, self._engine, operands)
        if foreign := self._foreign(wait_for):
            command, wait_for = Command(command.name, accesses=command.accesses, error=foreign), ()
        if scheduler.schedule and isinstance(command.work, Deferred):
            await command.work.await_builds()  # The order must not depend on how long a build takes.
        await self._wait_for_turn(wait_for, command.staged_bytes)
        return self._commit(command, wait_for, label)

    async def _wait_for_turn(self, wait_for: Sequence[Event], staged_bytes: int) -> None:
        await self._scheduler.waits.pace()
        if staged_bytes or len(self._lane.live) >= MAX_PENDING:
            await self._lane.wait_for_room(wait_for, staged_bytes)
        self._scheduler.check_open()

    def _commit(self, command: Command, wait_for: Sequence[Event], label: str | None) -> Event:
        site, error = self._engine.site, command.error
        event = command.event(self._lane, label, self._scheduler.loop.current_task())
        if isinstance(command.work, Fence):
            earlier = self._order.place_fence(event, command.work, not wait_for)
        else:
            earlier = self._order.place(event, command.accesses)
        if site.races:
            # What a host function enqueues comes after all that it waited for.
            host = self._scheduler.waits.current_host()
            parents = [*earlier, *wait_for, *([host] if host else [])]
            error = site.races.check(event, () if error else command.accesses, parents) or error
        if command.staged_bytes:
            self._lane.stage(event, command.staged_bytes)
        commit(event, error, wait_for, earlier)
        if site.placement and self._engine.space:
            site.placement.write_back(event)
        return event
