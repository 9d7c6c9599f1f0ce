"""Small things that many tests of the public API share."""

from contextlib import contextmanager

import anyio
import numpy as np
import pytest

import clq

KERNELS = """
__kernel void add(__global int *x, int by) { x[get_global_id(0)] += by; }
__kernel void move(__global int *to, __global const int *of) { to[get_global_id(0)] = of[get_global_id(0)]; }
__kernel void spin(volatile __global int *state) { state[0] = 1; while (!state[1]) {} }
"""


def kernel(ctx, name):
    return ctx.program(KERNELS).kernel(name)


def ints(ctx, count=4):
    return ctx.zeros(count, np.int32)


async def invalid(queue, **edges):
    """An event that has failed at enqueue, with -38."""
    return await queue.enqueue_fill(None, 0, **edges)


async def spinning(ctx, queue, **edges):
    """A kernel that has started and never ends, and the array whose element 1 lets it."""
    state = np.zeros(2, np.int32)
    args = [ctx.buffer(state, copy=False)]
    event = await queue.enqueue_nd_range(kernel(ctx, "spin"), 1, args=args, **edges)
    while not state[0]:
        assert not event.done, event.exception()
        await anyio.sleep(0.001)
    return event, state


@contextmanager
def fails_with(code, *words):
    with pytest.raises(clq.Error) as caught:
        yield caught
    assert_error(caught.value, code, *words)


def assert_failed(event, code, *words):
    assert event.status == code, event.exception()
    assert_error(event.exception(), code, *words)


def assert_error(error, code, *words):
    assert error.code == code, error
    assert str(error).startswith(f"CL_{clq.ErrorCode(code).name}")
    for word in words:
        assert word in str(error)
