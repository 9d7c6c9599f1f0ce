"""Kernels on Dask arrays. Dask schedules across machines, and clq within each worker."""

import os
import shlex
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import DTypeLike, NDArray

from clq import blocking
from clq.compiler.frontend.source import Source, SourceLike
from clq.devices.device import Device
from clq.memory.arrays import plain_dtype

try:
    import dask.array as da
except ImportError as error:
    raise ImportError("clq.dask needs the extra clq[dask]: pip install 'dask[array,distributed]'") from error

__all__ = ["context", "map_blocks"]

_MAX_PROGRAMS = 64
_MAX_AXES = 64  # NumPy's

_contexts: dict[str | None, blocking.Context] = {}
_lock = threading.RLock()


def context(device: Device | str | None = None) -> blocking.Context:
    """This worker's context, which all its tasks share. None means the worker's $CLQ_DEVICE, else "cpu"."""
    spec = _spec(device)
    with _lock:
        if spec not in _contexts or _contexts[spec].closed:
            _contexts[spec] = blocking.open_context(spec)
        return _contexts[spec]


def map_blocks(
    source: SourceLike,
    kernel_name: str,
    *args: Any,
    dtype: DTypeLike | None = None,
    options: str = "",
    device: Device | str | None = None,
) -> da.Array:
    """Lazily launches a kernel once per block, with one work-item per element, in C order.

    The kernel's first parameter is the output block. That has the shape of the first Dask array in `args`
    and, by default, its dtype. Each Dask array arrives as its block; other values pass as they are.
    """
    arrays = {number: each for number, each in enumerate(args) if isinstance(each, da.Array)}
    if not arrays:
        raise TypeError("map_blocks needs a Dask array among its arguments, which gives the result its shape")
    first = next(iter(arrays.values()))
    wanted = plain_dtype(first.dtype if dtype is None else dtype)
    others = {number: each for number, each in enumerate(args) if number not in arrays}
    task = _Task(*_portable(source, options), kernel_name, _spec(device), wanted, tuple(arrays), others)
    operands = [part for number, array in arrays.items() for part in _beside(first, array, number)]
    result: da.Array = da.blockwise(  # type: ignore[no-untyped-call]
        task,
        tuple(range(first.ndim)),
        *operands,
        token=kernel_name,
        meta=np.empty((0,) * first.ndim, wanted),
        align_arrays=False,
        concatenate=True,
    )
    return result


def _spec(device: Device | str | None) -> str | None:
    return device.spec if isinstance(device, Device) else device


def _portable(source: SourceLike, options: str) -> tuple[bytes, str]:
    """Files are read here, since workers may not have them. Workers do need what the source includes."""
    captured = Source.capture(source)
    folders = (os.path.join(captured.working_folder, folder) for folder in captured.folders)
    return b"".join(captured.spelled_out()), " ".join([*(f"-I {shlex.quote(f)}" for f in folders), options])


def _beside(first: da.Array, array: da.Array, number: int) -> tuple[da.Array, tuple[int, ...]]:
    """The array and its indices for `blockwise`, such that each block of `first` gets its counterpart."""
    if array.shape == first.shape and array.chunks != first.chunks and not np.isnan(first.size):
        array = array.rechunk(first.chunks)  # type: ignore[no-untyped-call]
    if array.numblocks == first.numblocks:
        return array, tuple(range(first.ndim))
    if array.npartitions == 1:
        return array, tuple(_MAX_AXES * (number + 1) + axis for axis in range(array.ndim))  # all its own
    raise ValueError(
        f"argument {number} has the shape {array.shape} in {array.numblocks} blocks. It needs the first Dask"
        f" array's shape {first.shape}, or its {first.numblocks} blocks, or to be a single block"
    )


@frozen(eq=False)
class _Task:
    """Holds the other values itself, because Dask would take a tuple or a string for a part of its graph."""

    text: bytes
    options: str
    kernel_name: str
    device: str | None
    dtype: np.dtype[Any]
    positions: Sequence[int]  # of the blocks among the arguments
    others: dict[int, Any]

    def __call__(self, *blocks: Any) -> NDArray[Any]:
        with _lock:
            ctx = context(self.device)
            kernel = _program(ctx, self.text, self.options).kernel(self.kernel_name)
        declarations = dict(enumerate(kernel.info().parameters[1:]))
        given = self.others | dict(zip(self.positions, map(np.asarray, blocks), strict=True))
        args = [_argument(ctx, given[number], declarations.get(number, "")) for number in sorted(given)]
        out = np.zeros(np.shape(blocks[0]), self.dtype)
        with ctx.queue() as queue:
            queue.enqueue_nd_range(kernel, out.size, args=[ctx.buffer(out, copy=False), *args])
        return out


@lru_cache(_MAX_PROGRAMS)
def _program(ctx: blocking.Context, text: bytes, options: str) -> blocking.Program:
    return ctx.program(text, options=options)


def _argument(ctx: blocking.Context, value: Any, declaration: str) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if not declaration.startswith(("__global", "__constant")):
        return value[()]  # A reduction's result has no axes, and passes as a scalar.
    if not (declaration.startswith(("__global const", "__constant")) and value.flags.c_contiguous):
        return ctx.buffer(value)  # Other tasks share the block, so what a kernel may write to is a copy.
    view = value.view()
    view.flags.writeable = False
    return ctx.buffer(view, copy=False)


def _forget_the_parent() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_the_parent)
