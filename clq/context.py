"""The context, which owns all work."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from operator import index
from types import TracebackType
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from clq.devices import specs
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.events import loop, snapshot
from clq.events.event import Event, UserEvent
from clq.events.waiting import as_events
from clq.lifetime import Lifetime
from clq.memory.buffer import Buffer, allocate, from_array
from clq.memory.image import Image, ImageKind, image_from_array
from clq.program import Program, factory
from clq.queue.queue import Queue
from clq.queue.state import ContextState


class Context:
    """Devices, their memory, and one graph of all their commands. `open_context` makes one."""

    def __init__(self, state: ContextState, lifetime: Lifetime) -> None:
        self._state, self._lifetime = state, lifetime

    @property
    def devices(self) -> tuple[Device, ...]:
        """In the order that `open_context` was given them."""
        return tuple(self._state.runners)

    @property
    def closed(self) -> bool:
        """True too in a process that has inherited it through a fork."""
        return self._state.scheduler.closed

    def queue(self, device: Device | None = None, *, order: str = "in_order") -> Queue:
        """A queue on `device`, by default the first. `order` is "in_order", "out_of_order" or "dataflow"."""
        runners = self._open_state().runners
        runner = next(iter(runners.values())) if device is None else runners.get(device)
        if runner is None:
            raise Error(
                ErrorCode.INVALID_DEVICE, f"{device!r} is not one of ctx.devices, which are {self.devices}"
            )
        return Queue(runner, order)

    def buffer(self, array: ArrayLike, *, copy: bool = True) -> Buffer:
        """A buffer with the array's shape, dtype and values. With `copy=False` it uses the array's memory."""
        return from_array(self._open_state().heap, array, copy=copy)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """A buffer whose bytes are all zero."""
        return allocate(self._open_state().heap, shape, dtype, zeroed=True)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """A buffer whose values are unspecified until they are written."""
        return allocate(self._open_state().heap, shape, dtype, zeroed=False)

    def image(
        self, array: ArrayLike, *, kind: ImageKind = "2d", normalized: bool = False, order: str | None = None
    ) -> Image:
        """A copy of `array`, whose extra last axis, if it has one, holds the channels.

        With `normalized`, kernels see its integers as floats. `order="bgra"` says that blue comes first.
        """
        return image_from_array(self._open_state().heap, array, kind, normalized, order)

    def program(self, source: factory.SourceLike, *, options: str = "") -> Program:
        """A program from text, bytes or a Path, or from a list of them joined as is. Nothing is built yet."""
        return factory.from_source(self._open_state().executor, source, options)

    def program_from_binary(self, binaries: Mapping[Device, bytes]) -> Program:
        """A program from what `Program.binary` gave, for those devices only."""
        return factory.from_binaries(self._open_state().executor, binaries)

    async def link(self, programs: Iterable[Program], *, options: str = "") -> Program:
        """Links objects and libraries to an executable or, with "-create-library", to a library."""
        return await factory.link(self._open_state().executor, programs, options)

    def user_event(self, *, label: str | None = None) -> UserEvent:
        """An event that stays SUBMITTED until its `complete` or `fail` is called."""
        return self._state.scheduler.user_event(label)

    def pending(self) -> dict[Event, tuple[Event, ...]]:
        """Each event that is not done, oldest first, with the events that it still waits for."""
        return snapshot.pending(self._state.scheduler)

    def to_dot(self, include: Iterable[Event] = ()) -> str:
        """The pending commands in Graphviz's language. Finished ones are forgotten, but for `include`."""
        return snapshot.to_dot(self._state.scheduler, as_events(include, "include"))

    async def aclose(self) -> None:
        """Does what leaving its block does, for one from `await open_context()`. A second time, nothing."""
        await self._lifetime.close(None)

    def __repr__(self) -> str:
        state = " (closed)" if self._state.scheduler.closed else ""
        return f"<clq.Context on {', '.join(device.spec for device in self.devices)}{state}>"

    def _open_state(self) -> ContextState:
        self._state.scheduler.check_open()
        return self._state


class Opening:
    """What `open_context` returns: awaited or entered, once, it gives the context."""

    def __init__(self, lifetime: Lifetime) -> None:
        self._lifetime, self._entered = lifetime, False

    def __await__(self) -> Generator[Any, None, Context]:
        return self.__aenter__().__await__()

    @loop.uninterrupted
    async def __aenter__(self) -> Context:
        if self._entered:
            raise RuntimeError("each `async with` needs an open_context() of its own")
        self._entered = True
        try:
            return Context(await self._lifetime.open(), self._lifetime)
        except BaseException:
            await self._lifetime.stop()
            raise

    @loop.uninterrupted
    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._lifetime.close(error)
        except BaseException as raised:
            await self._lifetime.ensure_closed(raised)
            raise


def open_context(
    devices: Device | str | Iterable[Device | str] | None = None,
    *,
    schedule: int | None = None,
    check_races: bool = False,
    trace: str | os.PathLike[str] | None = None,
) -> Opening:
    """A context, for `async with`. Leaving the block waits for its commands, and raises any unseen failure.

    `devices` are Devices or specs such as "cpu:threads=2"; the default is $CLQ_DEVICE, else "cpu".
    `schedule` and `check_races` are for testing an application's ordering.
    `trace` is a file for a Chrome trace of all its work, which is complete once the context has closed.
    Where no block will do, as in a notebook, `await` it instead, and later `await ctx.aclose()`.
    """
    seed = None if schedule is None else index(schedule)
    path = None if trace is None else os.fspath(trace)
    return Opening(Lifetime(specs.resolve(devices), seed, check_races, path))
