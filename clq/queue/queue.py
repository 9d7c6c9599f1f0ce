"""The async API's queue: what is awaited before a command is committed, and after."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from types import TracebackType
from typing import Any, Self

from numpy.typing import NDArray

from clq.devices.device import Device
from clq.events import finishing, loop
from clq.events.backpressure import admit, admitted_task
from clq.events.command import Command
from clq.events.event import Event
from clq.events.waiting import as_events
from clq.memory.buffer import Buffer
from clq.memory.image import Memory
from clq.program import Kernel
from clq.queue.commands.mapping import Map
from clq.queue.core import CommandQueue
from clq.queue.enqueue import Commands, Size
from clq.queue.graphs.graph import Graph
from clq.queue.requests.base import Request
from clq.queue.requests.launch import LaunchRequest, arguments_of
from clq.queue.requests.transfers import MapRequest
from clq.queue.runners.device import DeviceRunner


class Queue(Commands[Event]):
    """Commands for one device, and a cheap scope for them: `async with` finishes or stops them on leaving."""

    def __init__(self, runner: DeviceRunner, order: str) -> None:
        self._runner, self._scheduler = runner, runner.context.scheduler
        self._core = CommandQueue(runner, order)

    @property
    def device(self) -> Device:
        """The device that runs its commands."""
        return self._runner.device

    @property
    def order(self) -> str:
        """Which edges it implies: "in_order", "out_of_order" or "dataflow"."""
        return self._core.order_name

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
        if type(kernel) is not Kernel or (type(args) is not tuple and type(args) is not list):
            args = arguments_of(kernel, args)
        if wait_for != ():
            wait_for = self._dependencies(wait_for)
        core, runner = self._core, self._runner
        if launcher := kernel._launchers.get(runner):
            command = launcher.launch(kernel, global_size, local_size, global_offset, args)
        else:  # The same call, once the front end has given the signature.
            self._scheduler.check_open()
            request = LaunchRequest(kernel, global_size, local_size, global_offset, args)
            command = (await request.prepared(runner)).attempt(runner)
        task = admitted_task(core, command) or await admit(core, command, wait_for)
        return core.commit(command, wait_for, label, task)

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
        wait_for = self._dependencies(wait_for)
        command = MapRequest(buffer, bool(write)).attempt(self._runner)
        if not isinstance(command, Map):
            await (await self._commit(command, wait_for, label))  # for its error
            return
        try:
            async with command.held(await self._commit(command, wait_for, label)) as array:
                yield array
        finally:
            command.leave()  # A signal's handler may have raised between the commit and the block.

    def record(self) -> Graph:
        """An empty graph with this queue's device and order, for `enqueue_graph`."""
        self._scheduler.check_open()
        return Graph(self._runner, self.order)

    async def finish(self) -> None:
        """Waits for the commands enqueued so far, then raises the queue's first unseen failure."""
        await finishing.finish(self._core)

    def cancel(self) -> None:
        """Asks all its commands to stop, from any thread. Their failures count as seen."""
        self._scheduler.from_any_thread(finishing.cancel, self._core, loop.running_task())

    async def __aenter__(self) -> Self:
        self._scheduler.check_open()
        return self

    @loop.uninterrupted
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._scheduler.inherited:
            await finishing.leave_scope(self._core, error)

    def __repr__(self) -> str:
        return f"<clq.Queue {self.order} on {self.device.spec!r}: {len(self._core.pending)} pending>"

    def _dependencies(self, wait_for: Iterable[Event]) -> Sequence[Event]:
        self._scheduler.check_open()
        return as_events(wait_for, "wait_for")

    async def _enqueue(self, request: Request, wait_for: Iterable[Event], label: str | None) -> Event:
        wait_for = self._dependencies(wait_for)
        return await self._commit(request.attempt(self._runner), wait_for, label)

    @loop.uninterrupted
    async def _commit(self, command: Command, wait_for: Sequence[Event], label: str | None) -> Event:
        task = admitted_task(self._core, command) or await admit(self._core, command, wait_for)
        return self._core.commit(command, wait_for, label, task)
