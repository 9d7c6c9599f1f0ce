"""The same API without `await`, for scripts. It is safe from any thread.

Each class only passes its calls on to the async one of the same name. Buffers, images, devices and errors
are the async API's own.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from numpy.typing import NDArray

import clq
from clq.events import waiting
from clq.events.loop.on_threads import call, handle_ctrl_c, run
from clq.program.making import SourceLike
from clq.queue.commands import Commands, Size

__all__ = [
    "Context",
    "Event",
    "Graph",
    "Kernel",
    "Program",
    "Queue",
    "UserEvent",
    "open_context",
    "wait_all",
    "wait_any",
]

P = ParamSpec("P")
T = TypeVar("T")


class _Facade(Generic[T]):
    __slots__ = ("__weakref__", "_async")

    def __init__(self, behind: T) -> None:
        self._async = behind

    def __repr__(self) -> str:
        return call(repr, self._async).replace("<clq.", "<clq.blocking.", 1)


def _behind(value: Any) -> Any:
    """What is not a facade stays, for the async API to refuse in its own words."""
    return value._async if isinstance(value, _Facade) else value


def _all_behind(values: Any) -> Any:
    return values and [*map(_behind, values)] if isinstance(values, Iterable) else _behind(values)


def _like(method: Callable[..., Any], function: Callable[..., T]) -> Callable[..., T]:
    """Gives `function` the method's name, signature and docstring."""
    return wraps(method, updated=())(function)


def _as_is(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """For a method that leaves the graph alone, and so need not hold up other threads."""
    return _like(method, lambda self, *args, **options: method(self._async, *args, **options))


def _locked(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    return _like(method, lambda self, *args, **options: call(lambda: method(self._async, *args, **options)))


def _awaited(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    return _like(method, lambda self, *args, **options: run(method(self._async, *args, **options)))


def _enqueued(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, Event]],
) -> Callable[Concatenate[Any, P], Event]:
    def enqueue(self: Queue, /, *args: Any, wait_for: Iterable[Event] = (), **options: Any) -> Event:
        bound = getattr(self._async, method.__name__)
        return Event(run(bound(*args, wait_for=_all_behind(wait_for), **options)))

    return _like(method, enqueue)


class _Attribute(Generic[T]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, facade: _Facade[Any] | None, owner: type) -> T:
        return self if facade is None else call(getattr, facade._async, self._name)  # type: ignore[return-value]


class Event(_Facade[clq.Event]):
    """A command that has been enqueued."""

    __slots__ = ()
    label = _Attribute[str | None]()
    status = _Attribute[int]()
    done = _Attribute[bool]()
    profile = _Attribute[clq.Profile]()
    exception = _locked(clq.Event.exception)
    cancel = _locked(clq.Event.cancel)

    def wait(self, timeout: float | None = None) -> Any:
        """Returns the command's result, or raises its error. A TimeoutError or Ctrl-C ends only the wait."""
        return run(self._async.wait(), None if timeout is None or self.done else timeout)

    def __eq__(self, other: object) -> bool:
        return self._async is _behind(other)

    def __hash__(self) -> int:
        return hash(self._async)


class UserEvent(Event):
    """An event that the application sets."""

    __slots__ = ()
    complete = _locked(clq.UserEvent.complete)
    fail = _locked(clq.UserEvent.fail)


def wait_all(events: Iterable[Event]) -> list[Any]:
    """Waits for all the events. Returns their results, or raises the error of the first that failed."""
    return run(waiting.wait_all(_all_behind(events)))


def wait_any(events: Iterable[Event]) -> Event:
    """The first of the events that is done, whether it succeeded or not."""
    listed = list(events)
    first = run(waiting.wait_any(_all_behind(listed)))
    return next(event for event in listed if _behind(event) is first)


class Program(_Facade[clq.Program]):
    """OpenCL C source, a binary, or the result of a link. It is built for a device when first needed."""

    devices = _Attribute[tuple[clq.Device, ...]]()
    build = _awaited(clq.Program.build)
    compile = _awaited(clq.Program.compile)
    kernel_names = _awaited(clq.Program.kernel_names)
    dtype = _awaited(clq.Program.dtype)
    binary = _awaited(clq.Program.binary)
    build_status = _locked(clq.Program.build_status)
    build_log = _locked(clq.Program.build_log)

    def kernel(self, name: str) -> Kernel:
        """The kernel of this name. Nothing is built, so a wrong name is found when it is launched."""
        return Kernel(self._async.kernel(name), self)


class Kernel(_Facade[clq.Kernel]):
    """A kernel of a program, with the arguments that a launch with `args=None` uses."""

    name = _Attribute[str]()
    set_arg = _locked(clq.Kernel.set_arg)
    set_args = _locked(clq.Kernel.set_args)
    info = _awaited(clq.Kernel.info)
    assembly = _awaited(clq.Kernel.assembly)
    object_file = _awaited(clq.Kernel.object_file)

    def __init__(self, behind: clq.Kernel, program: Program) -> None:
        super().__init__(behind)
        self._program = program

    @property
    def program(self) -> Program:
        return self._program


class Graph(_Facade[clq.Graph]):
    """Has a queue's enqueue methods, and only records. `Queue.enqueue_graph` replays it."""

    nodes = _Attribute[tuple[clq.Node, ...]]()
    to_dot = _locked(clq.Graph.to_dot)
    enqueue_write = _awaited(clq.Graph.enqueue_write)
    enqueue_read = _awaited(clq.Graph.enqueue_read)
    enqueue_copy = _awaited(clq.Graph.enqueue_copy)
    enqueue_fill = _awaited(clq.Graph.enqueue_fill)
    enqueue_write_rect = _awaited(clq.Graph.enqueue_write_rect)
    enqueue_read_rect = _awaited(clq.Graph.enqueue_read_rect)
    enqueue_copy_rect = _awaited(clq.Graph.enqueue_copy_rect)
    enqueue_marker = _awaited(clq.Graph.enqueue_marker)
    enqueue_barrier = _awaited(clq.Graph.enqueue_barrier)
    enqueue_host = _awaited(clq.Graph.enqueue_host)

    def enqueue_nd_range(
        self,
        kernel: Kernel,
        global_size: Size,
        local_size: Size | None = None,
        *,
        args: Sequence[Any] | None = None,
        global_offset: Size | None = None,
        wait_for: Iterable[clq.Node] = (),
        label: str | None = None,
    ) -> clq.Node:
        """Records a launch."""
        options: dict[str, Any] = dict(args=args, global_offset=global_offset, wait_for=wait_for, label=label)
        return run(self._async.enqueue_nd_range(_behind(kernel), global_size, local_size, **options))

    def enqueue_graph(
        self,
        graph: Graph,
        *,
        params: Mapping[str, Any] | None = None,
        wait_for: Iterable[clq.Node] = (),
        label: str | None = None,
    ) -> clq.Node:
        """Records a replay of another graph."""
        return run(self._async.enqueue_graph(_behind(graph), params=params, wait_for=wait_for, label=label))


class Queue(_Facade[clq.Queue]):
    """Commands for one device, and a cheap scope for them: `with` finishes or stops them on leaving."""

    device = _Attribute[clq.Device]()
    order = _Attribute[str]()
    enqueue_write = _enqueued(Commands[Event].enqueue_write)
    enqueue_read = _enqueued(Commands[Event].enqueue_read)
    enqueue_copy = _enqueued(Commands[Event].enqueue_copy)
    enqueue_fill = _enqueued(Commands[Event].enqueue_fill)
    enqueue_write_rect = _enqueued(Commands[Event].enqueue_write_rect)
    enqueue_read_rect = _enqueued(Commands[Event].enqueue_read_rect)
    enqueue_copy_rect = _enqueued(Commands[Event].enqueue_copy_rect)
    enqueue_marker = _enqueued(Commands[Event].enqueue_marker)
    enqueue_barrier = _enqueued(Commands[Event].enqueue_barrier)
    enqueue_host = _enqueued(Commands[Event].enqueue_host)
    finish = _awaited(clq.Queue.finish)
    cancel = _locked(clq.Queue.cancel)

    def enqueue_nd_range(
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
        enqueue = self._async.enqueue_nd_range(
            _behind(kernel),
            global_size,
            local_size,
            args=args,
            global_offset=global_offset,
            wait_for=() if wait_for == () else _all_behind(wait_for),
            label=label,
        )
        return Event(run(enqueue))

    def enqueue_graph(
        self,
        graph: Graph,
        *,
        params: Mapping[str, Any] | None = None,
        wait_for: Iterable[Event] = (),
        label: str | None = None,
    ) -> Event:
        """Replays what has been recorded so far. The result maps each node to its own."""
        after = _all_behind(wait_for)
        return Event(
            run(self._async.enqueue_graph(_behind(graph), params=params, wait_for=after, label=label))
        )

    def read(
        self,
        buffer: clq.Buffer | clq.Image,
        out: NDArray[Any] | None = None,
        *,
        offset: int = 0,
        wait_for: Iterable[Event] = (),
    ) -> NDArray[Any]:
        """`enqueue_read`, then the wait. After Ctrl-C, the read has stopped before this raises."""
        return run(self._async.read(buffer, out, offset=offset, wait_for=_all_behind(wait_for)))

    @contextmanager
    def map(
        self,
        buffer: clq.Buffer,
        *,
        write: bool = True,
        wait_for: Iterable[Event] = (),
        label: str | None = None,
    ) -> Iterator[NDArray[Any]]:
        """The buffer's own memory as an array. The block is a command: later ones wait until it is left."""
        mapping = self._async.map(buffer, write=write, wait_for=_all_behind(wait_for), label=label)
        with ExitStack() as stack:
            # It may be mapped although Ctrl-C comes out of `run`.
            stack.push(lambda *leaving: run(mapping.__aexit__(*leaving)))
            yield run(mapping.__aenter__())

    def record(self) -> Graph:
        """An empty graph with this queue's device and order, for `enqueue_graph`."""
        return Graph(self._async.record())

    def __enter__(self) -> Self:
        run(self._async.__aenter__())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._async.__aexit__(kind, error, traceback))


class Context(_Facade[clq.Context]):
    """Devices, their memory, and one graph of all their commands. `open_context` makes one."""

    devices = _Attribute[tuple[clq.Device, ...]]()
    closed = _Attribute[bool]()
    buffer = _as_is(clq.Context.buffer)
    zeros = _as_is(clq.Context.zeros)
    empty = _as_is(clq.Context.empty)
    image = _as_is(clq.Context.image)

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
        return Program(run(self._async.link(_all_behind(programs), options=options)))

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
        return call(self._async.to_dot, _all_behind(include))

    def close(self) -> None:
        """Waits for its commands, and raises any unseen failure. Closing it again does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            run(self._async._lifetime.__aexit__(kind, error, traceback))
        finally:
            if self.closed:
                _open.pop(self, None)
                handle_ctrl_c()


def _opener(open_async: Callable[P, Any]) -> Callable[P, Context]:
    @wraps(open_async, assigned=("__name__", "__qualname__"))
    def open_context(*args: P.args, **options: P.kwargs) -> Context:
        """An open context, for `with`, or until `close()`. It takes what `clq.open_context` does."""
        context = Context(run(open_async(*args, **options).__aenter__()))
        _open[context] = None
        return context

    return open_context


open_context = _opener(clq.open_context)
_open: dict[Context, None] = {}


@atexit.register
def _close_all() -> None:
    """The end of a script counts as the end of each context's block."""
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    with ExitStack() as stack:
        for context in list(_open):
            stack.callback(context.__exit__, error and type(error), error, None)


os.register_at_fork(after_in_child=_open.clear)
