"""The context, which owns all work, and the tasks that serve it."""

import logging
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from operator import index
from types import TracebackType
from typing import Any

import trio
from numpy.typing import ArrayLike, DTypeLike

from clq.devices import specs
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.events import closing, loop, snapshot
from clq.events.event import Event, UserEvent
from clq.events.scheduler import Scheduler
from clq.events.trace import Trace
from clq.events.waiting import as_events
from clq.memory.buffer import Buffer, allocate, from_array
from clq.memory.image import Image, ImageKind, image_from_array
from clq.program import Program, factory
from clq.queue.queue import Queue
from clq.queue.site import Site

_log = logging.getLogger("clq")


class Context:
    """Devices, their memory, and one graph of all their commands. `open_context` makes one."""

    def __init__(self, site: Site, lifetime: "Lifetime") -> None:
        self._site, self._lifetime = site, lifetime

    @property
    def devices(self) -> tuple[Device, ...]:
        """In the order that `open_context` was given them."""
        return tuple(self._site.engines)

    @property
    def closed(self) -> bool:
        """True too in a process that has inherited it through a fork."""
        return self._site.scheduler.closed

    def queue(self, device: Device | None = None, *, order: str = "in_order") -> Queue:
        """A queue on `device`, by default the first. `order` is "in_order", "out_of_order" or "dataflow"."""
        engines = self._open_site().engines
        engine = next(iter(engines.values())) if device is None else engines.get(device)
        if engine is None:
            raise Error(
                ErrorCode.INVALID_DEVICE, f"{device!r} is not one of ctx.devices, which are {self.devices}"
            )
        return Queue(engine, order)

    def buffer(self, array: ArrayLike, *, copy: bool = True) -> Buffer:
        """A buffer with the array's shape, dtype and values. With `copy=False` it uses the array's memory."""
        return from_array(self._open_site().heap, array, copy=copy)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """A buffer whose bytes are all zero."""
        return allocate(self._open_site().heap, shape, dtype, zeroed=True)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """A buffer whose values are unspecified until they are written."""
        return allocate(self._open_site().heap, shape, dtype, zeroed=False)

    def image(
        self, array: ArrayLike, *, kind: ImageKind = "2d", normalized: bool = False, order: str | None = None
    ) -> Image:
        """A copy of `array`, whose extra last axis, if it has one, holds the channels.

        With `normalized`, kernels see its integers as floats. `order="bgra"` says that blue comes first.
        """
        return image_from_array(self._open_site().heap, array, kind, normalized, order)

    def program(self, source: factory.SourceLike, *, options: str = "") -> Program:
        """A program from text, bytes or a Path, or from a list of them joined as is. Nothing is built yet."""
        return factory.from_source(self._open_site().executor, source, options)

    def program_from_binary(self, binaries: Mapping[Device, bytes]) -> Program:
        """A program from what `Program.binary` gave, for those devices only."""
        return factory.from_binaries(self._open_site().executor, binaries)

    async def link(self, programs: Iterable[Program], *, options: str = "") -> Program:
        """Links objects and libraries to an executable or, with "-create-library", to a library."""
        return await factory.link(self._open_site().executor, programs, options)

    def user_event(self, *, label: str | None = None) -> UserEvent:
        """An event that stays SUBMITTED until its `complete` or `fail` is called."""
        return self._site.scheduler.user_event(label)

    def pending(self) -> dict[Event, tuple[Event, ...]]:
        """Each event that is not done, oldest first, with the events that it still waits for."""
        return snapshot.pending(self._site.scheduler)

    def to_dot(self, include: Iterable[Event] = ()) -> str:
        """The pending commands in Graphviz's language. Finished ones are forgotten, but for `include`."""
        return snapshot.to_dot(self._site.scheduler, as_events(include, "include"))

    async def aclose(self) -> None:
        """Does what leaving its block does, for one from `await open_context()`. A second time, nothing."""
        await self._lifetime.__aexit__(None, None, None)

    def __repr__(self) -> str:
        state = " (closed)" if self._site.scheduler.closed else ""
        return f"<clq.Context on {', '.join(device.spec for device in self.devices)}{state}>"

    def _open_site(self) -> Site:
        self._site.scheduler.check_open()
        return self._site


class Lifetime:
    """Opens a context and closes it.

    Its tasks do not run in the user's own nursery. So they outlast a cancellation for as long as it
    takes to stop the commands, and the block's exception comes out as itself, not in a group.
    """

    _site: Site

    def __init__(
        self, devices: Sequence[Device | str], schedule: int | None, check_races: bool, trace: str | None
    ) -> None:
        self._devices, self._schedule, self._check_races = devices, schedule, check_races
        self._trace_path = trace
        self._trace: Trace | None = None
        self._entered = self._is_abandoned = False
        self._opened, self._closed, self._closing = loop.Signal(), loop.Signal(), loop.Signal()
        self._opening_error: Exception | None = None

    def __await__(self) -> Generator[Any, None, Context]:
        return self.__aenter__().__await__()

    @loop.uninterrupted
    async def __aenter__(self) -> Context:
        if self._entered:
            raise RuntimeError("each `async with` needs an open_context() of its own")
        self._entered = True
        self._loop = loop.current()
        self._loop.start_service(self._serve, self._end)
        try:
            await self._opened.wait()
            if self._opening_error:
                raise self._opening_error
        except BaseException:
            await self._close()
            raise
        return Context(self._site, self)

    @loop.uninterrupted
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        scheduler = self._site.scheduler
        if scheduler.inherited:
            return
        scheduler.check_caller()
        if error is None and scheduler.waits.current_host():
            raise RuntimeError("a context cannot be closed by one of its own commands")
        try:
            if error is None and not scheduler.closed:
                await closing.drain(scheduler)
        finally:
            closing.cancel_all(scheduler)
            await self._close()
        unseen = closing.first_unseen(scheduler) if error is None else None
        trace, self._trace = self._trace, None
        if trace and trace.error:
            if not (first := error or unseen):
                raise trace.error
            first.add_note(f"Also: {trace.error}")
        if unseen:
            raise unseen

    def _end(self) -> None:
        if self._trace:
            self._trace.close()
        self._closed.set()

    async def _close(self) -> None:
        self._closing.set()
        with loop.shielded():
            await self._closed.wait()

    @loop.uninterrupted
    async def _serve(self) -> None:
        try:
            devices = await specs.load(self._devices)
        except Exception as error:
            self._opening_error = error
            self._opened.set()
            return
        async with trio.open_nursery() as outer, trio.open_nursery() as tasks:
            # If the loop ends with the context open, the devices must still be there to stop the commands.
            tasks.cancel_scope.shield = True
            outer.start_soon(self._close_with_the_loop)
            scheduler = Scheduler(tasks, self._schedule, self._loop)
            self._site = Site(scheduler, devices, self._check_races)
            try:
                await self._site.open()
                if self._trace_path is not None:  # last, so that a failed opening leaves an old trace whole
                    self._trace = Trace(self._trace_path)
                    self._site.start_trace(self._trace)
            except Exception as error:
                self._opening_error = error
            self._opened.set()
            await self._closing.wait()
            await closing.stop(scheduler)
            if self._is_abandoned and (unseen := closing.first_unseen(scheduler)):
                _log.error("the loop ended with a context open, and nobody saw this failure", exc_info=unseen)
            self._site.heap.close()
            tasks.cancel_scope.cancel()

    async def _close_with_the_loop(self) -> None:
        try:
            await self._closing.wait()
        except trio.Cancelled:
            self._is_abandoned = True
            self._closing.set()
            raise


def open_context(
    devices: Device | str | Iterable[Device | str] | None = None,
    *,
    schedule: int | None = None,
    check_races: bool = False,
    trace: str | os.PathLike[str] | None = None,
) -> Lifetime:
    """A context, for `async with`. Leaving the block waits for its commands, and raises any unseen failure.

    `devices` are Devices or specs such as "cpu:threads=2"; the default is $CLQ_DEVICE, else "cpu".
    `schedule` and `check_races` are for testing an application's ordering.
    `trace` is a file for a Chrome trace of all its work, which is complete once the context has closed.
    Where no block will do, as in a notebook, `await` it instead, and later `await ctx.aclose()`.
    """
    seed = None if schedule is None else index(schedule)
    return Lifetime(specs.resolve(devices), seed, check_races, None if trace is None else os.fspath(trace))
