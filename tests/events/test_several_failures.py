"""No failure hides another, and none outlives its being seen."""

import gc
import threading
import time
import weakref
from contextlib import AsyncExitStack

import anyio
import numpy as np
import pytest

import clq
from clq.events import backpressure
from tests.helpers import fails_with, ints, invalid

pytestmark = pytest.mark.every_loop


def notes(error):
    return "\n".join(getattr(error, "__notes__", ()))


async def two_failures(ctx, queue):
    return [await invalid(queue), await queue.enqueue_write(ints(ctx), [1] * 5)]


@pytest.mark.parametrize("order", ["in_order", "out_of_order", "dataflow"])
async def test_a_scope_raises_its_first_failure_with_the_second_as_a_note(ctx, order):
    with fails_with(-38) as caught:
        async with ctx.queue(order=order) as queue:
            await two_failures(ctx, queue)
    assert "CL_INVALID_VALUE" in notes(caught.value)


async def test_so_does_wait_all(ctx):
    with fails_with(-38) as caught:
        await clq.wait_all(await two_failures(ctx, ctx.queue(order="out_of_order")))
    assert "CL_INVALID_VALUE" in notes(caught.value)


async def test_what_a_scopes_body_raises_gets_its_failures_as_notes(ctx):
    with pytest.raises(KeyError) as caught:
        async with ctx.queue() as queue:
            await two_failures(ctx, queue)
            raise KeyError
    assert "CL_INVALID_MEM_OBJECT" in notes(caught.value) and "CL_INVALID_VALUE" in notes(caught.value)


async def test_what_a_contexts_body_raises_gets_them_too():
    with pytest.raises(KeyError) as caught:
        async with clq.open_context() as ctx:
            await two_failures(ctx, ctx.queue())
            raise KeyError
    assert "CL_INVALID_MEM_OBJECT" in notes(caught.value) and "CL_INVALID_VALUE" in notes(caught.value)


@pytest.mark.parametrize("how", ["timeout", "queue.cancel", "event.cancel"])
async def test_giving_up_a_request_does_not_hide_another_queues_failure(ctx, how):
    shared, weights = ctx.queue(), ints(ctx)
    loaded = await shared.enqueue_write(weights, [1] * 5)

    async def request():
        with anyio.CancelScope() as scope:
            async with ctx.queue() as queue:
                copy = await queue.enqueue_copy(ints(ctx), weights, wait_for=[loaded])
                {"timeout": scope, "queue.cancel": queue, "event.cancel": copy}[how].cancel()
                await queue.enqueue_marker()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(request)
    with fails_with(-14, "CL_INVALID_VALUE"):
        await shared.read(weights)


@pytest.mark.parametrize("order", ["in_order", "out_of_order", "dataflow"])
async def test_cancelled_commands_give_up_their_room_and_memory_at_once(ctx, order):
    go = anyio.Event()
    slow = await ctx.queue().enqueue_host(go.wait)
    queue, arrays = ctx.queue(order=order), []
    for number in range(backpressure.MAX_PENDING + 10):
        array = np.zeros(4, np.int32)
        arrays.append(weakref.ref(array))
        if number % 3 == 0:
            event = await queue.enqueue_fill(ctx.buffer(array, copy=False), 1, wait_for=[slow])
        elif number % 3 == 1:
            event = await queue.enqueue_write(ints(ctx), array, copy=False, wait_for=[slow])
        else:
            event = await queue.enqueue_read(ints(ctx), array, wait_for=[slow])
        assert event.cancel() and event.done
    del array
    gc.collect()
    assert not any(each() is not None for each in arrays[:-1])
    go.set()


async def test_a_cancelled_writes_copy_takes_no_room(ctx, queue, monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_STAGED_BYTES", 16)
    go, x = anyio.Event(), ints(ctx)
    slow = await ctx.queue().enqueue_host(go.wait)
    for _ in range(3):
        (await queue.enqueue_write(x, [1] * 4, wait_for=[slow])).cancel()
    last = await queue.enqueue_write(x, [2] * 4)
    go.set()
    await last


async def test_a_scope_with_two_failures_keeps_neither(ctx):
    async def decode(payload):
        raise ValueError("bad image")

    payloads = []
    with fails_with(-9002):
        async with ctx.queue(order="out_of_order") as queue:
            for _ in range(2):
                payloads.append(weakref.ref(payload := np.ones(4)))
                await queue.enqueue_host(decode, payload)
    del payload, queue
    await ctx.queue().read(ints(ctx))
    gc.collect()
    assert payloads[1]() is None


@pytest.mark.parametrize("is_scoped", [False, True])
async def test_a_failure_that_comes_while_commands_stop_is_a_note_too(is_scoped):
    started, leaving = threading.Event(), threading.Event()

    def save():
        started.set()
        leaving.wait()
        time.sleep(0.02)
        raise OSError("disk full")

    with pytest.raises(KeyError) as caught:
        async with clq.open_context() as ctx, AsyncExitStack() as stack:
            await (await stack.enter_async_context(ctx.queue()) if is_scoped else ctx.queue()).enqueue_host(
                save
            )
            await anyio.to_thread.run_sync(started.wait)
            leaving.set()
            raise KeyError
    assert "disk full" in notes(caught.value)
