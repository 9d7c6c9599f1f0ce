"""The enqueue methods, which a queue and a recorded graph have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from numpy.typing import ArrayLike, NDArray

from clq.events.command import Fence
from clq.memory.buffer import Buffer
from clq.memory.image import Memory
from clq.program import Kernel
from clq.queue.requests.base import FenceRequest, Param, Request
from clq.queue.requests.host import host_request
from clq.queue.requests.launch import LaunchRequest, arguments_of
from clq.queue.requests.rectangles import CopyRectRequest, ReadRectRequest, WriteRectRequest
from clq.queue.requests.transfers import CopyRequest, FillRequest, ReadRequest, WriteRequest
from clq.queue.runners.device import DeviceRunner

if TYPE_CHECKING:
    from clq.queue.graphs.graph import Graph

H = TypeVar("H")  # what an enqueue hands out
Size: TypeAlias = int | Sequence[int]
Region: TypeAlias = slice | tuple[slice, ...]


class Replayable(ABC):
    """A recorded graph, as far as an enqueue needs it."""

    @abstractmethod
    async def _replay(self, params: dict[str, Any], repeat: Any, until: Any) -> Request: ...


class Commands(ABC, Generic[H]):
    """Each method makes a request, which a queue commits and a graph records."""

    _runner: DeviceRunner

    @abstractmethod
    def _dependencies(self, wait_for: Iterable[H]) -> Sequence[H]:
        """Raises for a misuse of Python."""

    @abstractmethod
    async def _enqueue(self, request: Request, wait_for: Iterable[H], label: str | None) -> H: ...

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
        request = LaunchRequest(kernel, global_size, local_size, global_offset, arguments_of(kernel, args))
        wait_for = self._dependencies(wait_for)
        return await self._enqueue(await request.prepared(self._runner), wait_for, label)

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
        return await self._enqueue(WriteRequest(buffer, array, offset, bool(copy)), wait_for, label)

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
        return await self._enqueue(ReadRequest(buffer, out, offset), wait_for, label)

    async def enqueue_copy(
        self,
        dst: Memory | Param,
        src: Memory | Param,
        *,
        wait_for: Iterable[H] = (),
        label: str | None = None,
    ) -> H:
        """Copies the bytes of `src` to `dst`, which must have as many."""
        return await self._enqueue(CopyRequest(dst, src), wait_for, label)

    async def enqueue_fill(
        self, buffer: Memory | Param, value: Any, *, wait_for: Iterable[H] = (), label: str | None = None
    ) -> H:
        """Sets every element to `value`, or repeats a sequence of values."""
        return await self._enqueue(FillRequest(buffer, value), wait_for, label)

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
        return await self._enqueue(WriteRectRequest(buffer, array, region, bool(copy)), wait_for, label)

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
        return await self._enqueue(ReadRectRequest(buffer, out, region), wait_for, label)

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
        return await self._enqueue(CopyRectRequest(dst, src, dst_region, src_region), wait_for, label)

    async def enqueue_marker(self, *, wait_for: Iterable[H] = (), label: str | None = None) -> H:
        """Completes after `wait_for` or, if that is empty, after all earlier commands."""
        return await self._enqueue(FenceRequest(Fence.MARKER), wait_for, label)

    async def enqueue_barrier(self, *, wait_for: Iterable[H] = (), label: str | None = None) -> H:
        """A marker that all later commands wait for."""
        return await self._enqueue(FenceRequest(Fence.BARRIER), wait_for, label)

    async def enqueue_host(
        self, function: Callable[..., Any], *args: Any, wait_for: Iterable[H] = (), label: str | None = None
    ) -> H:
        """Calls `function(*args)`: as a task if it is async, else in a thread. The result is its own.

        For `clq.Reads(buffer)` and `clq.Writes(buffer)` it gets arrays. They order it as they would a kernel.
        """
        return await self._enqueue(host_request(function, args), wait_for, label)

    async def enqueue_graph(
        self,
        graph: Graph,
        *,
        params: Mapping[str, Any] | None = None,
        wait_for: Iterable[H] = (),
        label: str | None = None,
        repeat: int | Param | None = None,
        until: Buffer | Param | None = None,
    ) -> H:
        """Replays what has been recorded so far. The result maps each node to its own, and has `.rounds`.

        It runs up to `repeat` times, and stops after a round that leaves the first element of `until`
        nonzero. With neither it runs once, and with only `until` it has no limit.
        """
        if not isinstance(graph, Replayable):
            raise TypeError(f"enqueue_graph takes a clq.Graph, from queue.record(), not {graph!r}")
        return await self._enqueue(await graph._replay(dict(params or {}), repeat, until), wait_for, label)
