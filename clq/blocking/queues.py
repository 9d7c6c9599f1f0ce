"""Queues and recorded graphs."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Any, Concatenate, Self

from numpy.typing import NDArray

import clq
from clq.blocking.events import Event
from clq.blocking.facade import Attribute, Facade, P, all_behind, awaited, behind, enter, like, locked
from clq.blocking.programs import Kernel
from clq.events.loop.on_threads import run
from clq.queue.enqueue import Commands, Size


def _enqueued(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, Event]],
) -> Callable[Concatenate[Any, P], Event]:
    def enqueue(self: Queue, /, *args: Any, wait_for: Iterable[Event] = (), **options: Any) -> Event:
        bound = getattr(self._async, method.__name__)
        return Event(run(bound(*args, wait_for=all_behind(wait_for), **options)))

    return like(method, enqueue)


class Graph(Facade[clq.Graph]):
    """Has a queue's enqueue methods, and only records. `Queue.enqueue_graph` replays it."""

    nodes = Attribute[tuple[clq.Node, ...]]()
    to_dot = locked(clq.Graph.to_dot)
    enqueue_write = awaited(clq.Graph.enqueue_write)
    enqueue_read = awaited(clq.Graph.enqueue_read)
    enqueue_copy = awaited(clq.Graph.enqueue_copy)
    enqueue_fill = awaited(clq.Graph.enqueue_fill)
    enqueue_write_rect = awaited(clq.Graph.enqueue_write_rect)
    enqueue_read_rect = awaited(clq.Graph.enqueue_read_rect)
    enqueue_copy_rect = awaited(clq.Graph.enqueue_copy_rect)
    enqueue_marker = awaited(clq.Graph.enqueue_marker)
    enqueue_barrier = awaited(clq.Graph.enqueue_barrier)
    enqueue_host = awaited(clq.Graph.enqueue_host)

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
        return run(self._async.enqueue_nd_range(behind(kernel), global_size, local_size, **options))

    def enqueue_graph(
        self,
        graph: Graph,
        *,
        params: Mapping[str, Any] | None = None,
        wait_for: Iterable[clq.Node] = (),
        label: str | None = None,
        repeat: int | clq.Param | None = None,
        until: clq.Buffer | clq.Param | None = None,
    ) -> clq.Node:
        """Records a replay of another graph."""
        options: dict[str, Any] = dict(
            params=params, wait_for=wait_for, label=label, repeat=repeat, until=until
        )
        return run(self._async.enqueue_graph(behind(graph), **options))


class Queue(Facade[clq.Queue]):
    """Commands for one device, and a cheap scope for them: `with` finishes or stops them on leaving."""

    device = Attribute[clq.Device]()
    order = Attribute[str]()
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
    finish = awaited(clq.Queue.finish)
    cancel = locked(clq.Queue.cancel)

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
            behind(kernel),
            global_size,
            local_size,
            args=args,
            global_offset=global_offset,
            wait_for=() if wait_for == () else all_behind(wait_for),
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
        repeat: int | clq.Param | None = None,
        until: clq.Buffer | clq.Param | None = None,
    ) -> Event:
        """Replays what has been recorded so far, up to `repeat` times and `until` a flag is set."""
        options: dict[str, Any] = dict(params=params, label=label, repeat=repeat, until=until)
        return Event(run(self._async.enqueue_graph(behind(graph), wait_for=all_behind(wait_for), **options)))

    def read(
        self,
        buffer: clq.Buffer | clq.Image,
        out: NDArray[Any] | None = None,
        *,
        offset: int = 0,
        wait_for: Iterable[Event] = (),
        label: str | None = None,
    ) -> NDArray[Any]:
        """`enqueue_read`, then the wait. After Ctrl-C, the read has stopped before this raises."""
        return run(self._async.read(buffer, out, offset=offset, wait_for=all_behind(wait_for), label=label))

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
        mapping = self._async.map(buffer, write=write, wait_for=all_behind(wait_for), label=label)
        with ExitStack() as stack:
            yield enter(stack, mapping)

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
