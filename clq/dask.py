"""Kernels on Dask arrays. Dask schedules across machines, and clq within each worker."""

import os
import re
import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from attrs import frozen
from numpy.typing import DTypeLike, NDArray

from clq import blocking
from clq.compiler.frontend.options import parse_options
from clq.compiler.frontend.source import Source, SourceLike
from clq.devices.device import Device
from clq.errors import Error
from clq.memory.arrays import plain_dtype
from clq.system import fork

try:
    import dask.array as da
    from dask.delayed import Delayed, delayed
except ImportError as error:
    raise ImportError("clq.dask needs the extra clq[dask]: pip install 'dask[array,distributed]'") from error

__all__ = ["context", "map_blocks"]

_MAX_PROGRAMS = 64
_IN_THE_GRAPH = (da.Array, Delayed, np.ndarray)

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
    first = next((each for each in args if isinstance(each, da.Array)), None)
    if first is None:
        raise TypeError("map_blocks needs a Dask array among its arguments, which gives the result its shape")
    wanted = plain_dtype(first.dtype if dtype is None else dtype)
    if wanted.shape:
        raise TypeError(f"the result's elements cannot be arrays, as in {wanted}; use a structured dtype")
    inputs = {n: _input(first, each, n) for n, each in enumerate(args) if isinstance(each, _IN_THE_GRAPH)}
    others = {number: each for number, each in enumerate(args) if number not in inputs}
    model = next(number for number, each in enumerate(args) if each is first)
    task = _Task(_portable(source, options), kernel_name, _spec(device), wanted, model, tuple(inputs), others)
    result: da.Array = da.blockwise(  # type: ignore[no-untyped-call]
        task,
        tuple(range(first.ndim)),
        *chain.from_iterable(inputs.values()),
        token=kernel_name,
        meta=np.empty((0,) * first.ndim, wanted),
        align_arrays=False,
    )
    return result


def _spec(device: Device | str | None) -> str | None:
    return device.spec if isinstance(device, Device) else device


def _input(first: da.Array, value: Any, number: int) -> tuple[Any, tuple[int, ...] | None]:
    """An operand of `blockwise`: an array whose blocks match those of `first`, or what all blocks share."""
    if isinstance(value, np.ndarray):  # As a part of each task, it would travel once for each.
        return delayed(value.copy(), pure=True), None
    if isinstance(value, Delayed):
        return value, None
    if value.shape == first.shape and value.chunks != first.chunks and not np.isnan(first.size):
        value = value.rechunk(first.chunks)
    if value.numblocks == first.numblocks:
        return value, tuple(range(first.ndim))
    if value.npartitions == 1:
        return value.to_delayed(optimize_graph=False).item(), None
    raise ValueError(
        f"argument {number} has the shape {value.shape} in {value.numblocks} blocks. It needs the first Dask"
        f" array's shape {first.shape}, or its {first.numblocks} blocks, or to be a single block"
    )


@frozen
class _Recipe:
    """Workers build one program for all that are equal."""

    text: bytes
    options: str
    nonce: UUID | None = None  # where it includes files, which may have changed since the last call


def _portable(source: SourceLike, options: str) -> _Recipe:
    """Files are read here, since workers may not have them. Workers do need what the source includes."""
    captured = Source.capture(source)
    text, folders = b"".join(captured.spelled_out()), captured.folders
    if not (re.search(rb"#\s*include", text) or "-include" in options):
        return _Recipe(text, options)
    with suppress(Error):  # Bad options are an error of the build.
        folders += parse_options(options).include_folders
    # A worker has another working folder.
    flags = (f"-I {shlex.quote(os.path.join(captured.working_folder, each))}" for each in (*folders, ""))
    return _Recipe(text, " ".join([*flags, options]), uuid4())


@frozen(eq=False)
class _Task:
    """Holds the other values itself, because Dask would take a tuple or a string for a part of its graph."""

    recipe: _Recipe
    kernel_name: str
    device: str | None
    dtype: np.dtype[Any]
    model: int  # the argument whose shape the output has
    positions: Sequence[int]  # of the inputs among the arguments
    others: dict[int, Any]

    def __call__(self, *inputs: Any) -> NDArray[Any]:
        with _lock:
            ctx = context(self.device)
            kernel = _program(ctx, self.recipe).kernel(self.kernel_name)
        declarations = dict(enumerate(kernel.info().parameters[1:]))
        given = self.others | dict(zip(self.positions, map(np.asanyarray, inputs), strict=True))
        args = [_argument(ctx, given[number], declarations.get(number, "")) for number in sorted(given)]
        out = np.zeros(np.shape(given[self.model]), self.dtype)
        with ctx.queue() as queue:
            queue.enqueue_nd_range(kernel, out.size, args=[ctx.buffer(out, copy=False), *args])
        return out


@lru_cache(_MAX_PROGRAMS)
def _program(ctx: blocking.Context, recipe: _Recipe) -> blocking.Program:
    return ctx.program(recipe.text, options=recipe.options)


def _argument(ctx: blocking.Context, value: Any, declaration: str) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if np.ma.is_masked(value):
        raise ValueError(f"a kernel cannot see the mask of `{declaration}`; use dask.array.ma.filled")
    if not declaration.startswith(("__global ", "__constant ")):
        return value[()]  # A reduction's result has no axes, and passes as a scalar.
    if not (declaration.startswith(("__global const ", "__constant ")) and value.flags.c_contiguous):
        return ctx.buffer(value)  # Other tasks share the block, so what a kernel may write to is a copy.
    view = value.view()
    view.flags.writeable = False
    return ctx.buffer(view, copy=False)


def _forget_the_parent() -> None:
    global _lock
    _lock = threading.RLock()


def __dir__() -> list[str]:
    return list(__all__)


fork.in_child(_forget_the_parent)
