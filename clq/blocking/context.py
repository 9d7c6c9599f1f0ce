"""Contexts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import wraps
from types import TracebackType
from typing import Any, Self

import clq
from clq.blocking import exiting
from clq.blocking.events import Event, UserEvent
from clq.blocking.facade import Attribute, Facade, P, all_behind, as_is, enter
from clq.blocking.programs import Program
from clq.blocking.queues import Queue
from clq.events.loop.on_threads import call, handle_ctrl_c, run
from clq.program.factory import SourceLike


class Context(Facade[clq.Context]):
    """Devices, their memory, and one graph of all their commands. `open_context` makes one."""

    devices = Attribute[tuple[clq.Device, ...]]()
    closed = Attribute[bool]()
    buffer = as_is(clq.Context.buffer)
    zeros = as_is(clq.Context.zeros)
    empty = as_is(clq.Context.empty)
    image = as_is(clq.Context.image)

    def queue(self, device: clq.Device | None = None, *, order: str = "in_order") -> Queue:
        """A queue on `device`, by default the first. `order` is "in_order", "out_of_order" or "dataflow"."""
        return Queue(self._async.queue(device, order=order))

    def program(self, source: SourceLike, *, options: str = "") -> Program:
        """A program from text, bytes or a Path, or from a list of them joined as is. Nothing is built yet."""
        return Program(self._async.program(source, options=options))

    def program_from_binary(self, binaries: Mapping[clq.Device, bytes]) -> Program:
        """A program from what `Program.binary` gave, for those devices only."""
        return Program(self._async.program_from_binary(binaries))

    def link(self, programs: Iterable[Program], *, options: str = "") -> Program:
        """Links objects and libraries to an executable or, with "-create-library", to a library."""
        return Program(run(self._async.link(all_behind(programs), options=options)))

    def user_event(self, *, label: str | None = None) -> UserEvent:
        """An event that stays SUBMITTED until its `complete` or `fail` is called."""
        return UserEvent(call(lambda: self._async.user_event(label=label)))

    def pending(self) -> dict[Event, tuple[Event, ...]]:
        """Each event that is not done, oldest first, with the events that it still waits for."""

        def facade(event: clq.Event) -> Event:
            return UserEvent(event) if isinstance(event, clq.UserEvent) else Event(event)

        waits = call(self._async.pending)
        return {facade(event): tuple(map(facade, awaited)) for event, awaited in waits.items()}

    def to_dot(self, include: Iterable[Event] = ()) -> str:
        """The pending commands in Graphviz's language. Finished ones are forgotten, but for `include`."""
        return call(self._async.to_dot, all_behind(include))

    def close(self) -> None:
        """Waits for its commands, and raises any unseen failure. Closing it again does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            run(self._async._lifetime.close(error))
        except BaseException as raised:
            if not self._async.closed:
                run(self._async._lifetime.ensure_closed(raised))
            raise
        finally:
            if self.closed:
                exiting.unregister(self)
                handle_ctrl_c()


def _opener(open_async: Callable[P, Any]) -> Callable[P, Context]:
    @wraps(open_async, assigned=("__name__", "__qualname__"))
    def open_context(*args: P.args, **options: P.kwargs) -> Context:
        """An open context, for `with`, or until `close()`. It takes what `clq.open_context` does."""
        with ExitStack() as stack:
            context = Context(enter(stack, open_async(*args, **options)))
            exiting.register(context)
            stack.pop_all()
        return context

    return open_context


open_context = _opener(clq.open_context)
