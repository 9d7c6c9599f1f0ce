"""The enqueue methods, which a queue and a recorded graph have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from numpy.typing import ArrayLike, NDArray

from clq.errors import Error
from clq.memory.image import Memory
from clq.program import Kernel
from clq.queue import hosts, makers, rectangles, transfers
from clq.queue.arguments import as_arguments, capture
from clq.queue.command import Fence
from clq.queue.engine import Engine
from clq.queue.launcher import launcher_for
from clq.queue.makers import Maker, Param

if TYPE_CHECKING:
    from clq.queue.graph import Graph

H = TypeVar("H")  # what an enqueue hands out
Size: TypeAlias = int | Sequence[int]
Region: TypeAlias = slice | tuple[slice, ...]


class Commands(ABC, Generic[H]):
    _engine: Engine

    @abstractmethod
    def _dependencies(self, wait_for: Iterable[H]) -> Sequence[H]:
        """Raises for a misuse of Python."""

    @abstractmethod
    async def _enqueue(
        self, make: Maker, operands: Sequence[Any], wait_for: Iterable[H], label: str | None
    ) -> H: ...

    async def enqueue_nd_range(
        self,
        kernel: Kernel,
        global_size: Size,
        local_size: Size | None = None,
        *,
        args: Sequence[Any] | None = None,
        global_offset: Size | None = None,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Launches a kernel. With `args=None` it takes what `Kernel.set_arg` has set."""
        if not isinstance(kernel, Kernel):
            raise TypeError(f"a launch takes a clq.Kernel, from program.kernel(name), not {kernel!r}")
        wait_for = self._dependencies(wait_for)
        sizes: Sequence[Any] = (global_size, local_size, global_offset)
        keys = list(kernel._arguments) if args is None else None
        values = list(kernel._arguments.values()) if args is None else as_arguments(args)
        launcher = kernel._launchers.get(self._engine)
        if launcher is None:
            sizes, values = capture(sizes), capture(values)
            try:
                launcher = await launcher_for(kernel, self._engine)
            except Error as error:
                refusal = makers.refusal(f"kernel {kernel.name}", error, self._engine, values)
                return await self._enqueue(lambda _: refusal, (), wait_for, label)
        return await self._enqueue(makers.launch, (launcher, kernel, keys, *sizes, *values), wait_for, label)

    async def enqueue_write(
        self,
        buffer: Memory | Param,
        array: ArrayLike | Param,
        *,
        offset: int = 0,
        copy: bool = True,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Writes `array`, `offset` elements in. With `copy=False` it is borrowed until the event is done."""
        return await self._enqueue(transfers.write, (buffer, array, offset, bool(copy)), wait_for, label)

    async def enqueue_read(
        self,
        buffer: Memory | Param,
        out: NDArray[Any] | Param | None = None,
        *,
        offset: int = 0,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Reads from `offset` elements in, as much as `out` holds or else all. The result is the array."""
        return await self._enqueue(transfers.read, (buffer, out, offset), wait_for, label)

    async def enqueue_copy(
        self,
        dst: Memory | Param,
        src: Memory | Param,
        *,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Copies the bytes of `src` to `dst`, which must have as many."""
        return await self._enqueue(transfers.copy, (dst, src), wait_for, label)

    async def enqueue_fill(
        self, buffer: Memory | Param, value: Any, *, wait_for: Iterable[H] = (), label: str | None = None
    ) -> H:
        """Sets every element to `value`, or repeats a sequence of values."""
        return await self._enqueue(transfers.fill, (buffer, value), wait_for, label)

    async def enqueue_write_rect(
        self,
        buffer: Memory | Param,
        region: Region,
        array: ArrayLike | Param,
        *,
        copy: bool = True,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Does `buffer[region] = array`, for a region such as `np.s_[2:4, 1:5]`."""
        return await self._enqueue(rectangles.write, (buffer, array, region, bool(copy)), wait_for, label)

    async def enqueue_read_rect(
        self,
        buffer: Memory | Param,
        region: Region,
        out: NDArray[Any] | Param | None = None,
        *,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """The result is `buffer[region]`, as an array."""
        return await self._enqueue(rectangles.read, (buffer, out, region), wait_for, label)

    async def enqueue_copy_rect(
        self,
        dst: Memory | Param,
        dst_region: Region,
        src: Memory | Param,
        src_region: Region,
        *,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Does `dst[dst_region] = src[src_region]`."""
        return await self._enqueue(rectangles.copy, (dst, dst_region, src, src_region), wait_for, label)

    async def enqueue_marker(self, *, wait_for: Iterable[H] = (), label: str | None = None) -> H:
        """Completes after `wait_for` or, if that is empty, after all earlier commands."""
        return await self._enqueue(makers.fence, (Fence.MARKER,), wait_for, label)

    async def enqueue_barrier(self, *, wait_for: Iterable[H] = (), label: str | None = None) -> H:
        """A marker that all later commands wait for."""
        return await self._enqueue(makers.fence, (Fence.BARRIER,), wait_for, label)

    async def enqueue_host(
        self, function: Callable[..., Any], *args: Any, wait_for: Iterable[H] = (), label: str | None = None
    ) -> H:
        """Calls `function(*args)`: as a task if it is async, else in a thread. The result is its own."""
        if not callable(function):
            raise TypeError(f"enqueue_host takes a function and its arguments, not {function!r}")
        return await self._enqueue(hosts.call, (function, *args), wait_for, label)

    async def enqueue_graph(
        self,
        graph: Graph,
        *,
        params: Mapping[str, Any] | None = None,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Replays what has been recorded so far. The result maps each node to its own."""
        from clq.queue.graph import Graph

        if not isinstance(graph, Graph):
            raise TypeError(f"enqueue_graph takes a clq.Graph, from queue.record(), not {graph!r}")
        params = dict(params or {})
        return await self._enqueue(
            graph._recording().replay, (list(params), *params.values()), wait_for, label
        )
