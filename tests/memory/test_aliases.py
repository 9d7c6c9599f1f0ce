"""Buffers and borrowed arrays over the same bytes are the same memory."""

import gc
import weakref

import numpy as np
import pytest
import trio

import clq
from tests.helpers import assert_failed
from tests.manual import manual_device


async def test_a_transfer_whose_sides_overlap_is_refused(ctx):
    array = np.arange(8, dtype=np.int32)
    x, twin = ctx.buffer(array, copy=False), ctx.buffer(array[1:], copy=False)
    grid = array.reshape(2, 4)
    for enqueue in (
        lambda queue: queue.enqueue_write(x[1:], array[:-1], copy=False),
        lambda queue: queue.enqueue_read(x[1:], array[:-1]),
        lambda queue: queue.enqueue_copy(x[:-1], twin),
        lambda queue: queue.enqueue_read_rect(
            ctx.buffer(grid, copy=False), np.s_[:, :2], array[:4].reshape(2, 2)
        ),
        lambda queue: queue.enqueue_write_rect(
            ctx.buffer(grid, copy=False), np.s_[:, :2], array[:4].reshape(2, 2), copy=False
        ),
    ):
        assert_failed(await enqueue(ctx.queue()), -8)
    assert array.tolist() == list(range(8))


async def test_a_copied_write_and_a_transfer_onto_itself_are_fine(ctx, queue):
    array = np.arange(4, dtype=np.int32)
    x = ctx.buffer(array, copy=False)
    await queue.enqueue_write(x[1:], array[:-1])
    await queue.enqueue_write(x, array, copy=False)
    assert (await queue.read(x, array)).tolist() == [0, 0, 1, 2]


async def test_dataflow_orders_two_buffers_over_one_array(ctx):
    queue, gate, array = ctx.queue(order="dataflow"), ctx.user_event(), np.zeros(8, np.int32)
    await queue.enqueue_fill(ctx.buffer(array[:4], copy=False), 7, wait_for=[gate])
    overlapping = await queue.enqueue_read(ctx.buffer(array[2:], copy=False))
    await queue.read(ctx.buffer(array[4:], copy=False))
    assert not overlapping.done
    gate.complete()
    assert (await overlapping).tolist() == [7, 7, 0, 0, 0, 0]


async def test_the_race_check_sees_through_two_buffers():
    async with clq.open_context(check_races=True) as ctx:
        array = np.zeros(4, np.int32)
        await ctx.queue().enqueue_fill(ctx.buffer(array, copy=False), 1)
        second = await ctx.queue().enqueue_fill(ctx.buffer(array[3:], copy=False), 2)
        assert isinstance(second.exception(), clq.RaceError)


@pytest.mark.parametrize("reader", [0, 1])
async def test_a_write_on_a_device_with_its_own_memory_shows_in_the_other_buffer(reader):
    async with clq.open_context(["cpu", manual_device(separate=True, automatic=True)]) as ctx:
        array = np.zeros(4, np.int32)
        x, twin = ctx.buffer(array, copy=False), ctx.buffer(array[1:], copy=False)
        reading = ctx.queue(ctx.devices[reader])
        await reading.read(twin)
        filled = await ctx.queue(ctx.devices[1]).enqueue_fill(x, 5)
        assert (await reading.read(twin, wait_for=[filled])).tolist() == [5] * 3


async def test_such_a_device_cannot_write_both_in_one_launch():
    async with clq.open_context("amdgpu:sim") as ctx:
        array, both = np.zeros(4, np.int32), "kernel void k(global int *a, global int *b) { *a = *b = 1; }"
        args = [ctx.buffer(array, copy=False), ctx.buffer(array[1:], copy=False)]
        event = await ctx.queue().enqueue_nd_range(ctx.program(both).kernel("k"), 1, args=args)
        await clq.wait_any([event])
        assert_failed(event, -8, "share an array")


async def test_a_borrowed_array_is_its_buffer_on_such_a_device_too():
    async with clq.open_context(manual_device(separate=True, automatic=True)) as ctx:
        queue, array, y = ctx.queue(), np.zeros(4, np.int32), ctx.zeros(4, np.int32)
        x = ctx.buffer(array, copy=False)
        await queue.enqueue_fill(x, 7)
        await queue.enqueue_write(y, array, copy=False)
        await queue.enqueue_fill(x, 8)
        await queue.enqueue_write(x, array, copy=False)
        assert ((await queue.read(x))[0], (await queue.read(y))[0]) == (8, 7)
        await queue.enqueue_fill(x, 9)
        await queue.enqueue_read(y, array)
        await queue.finish()
        assert (array[0], (await queue.read(x))[0]) == (7, 7)


@pytest.mark.parametrize("through_a_buffer", [False, True])
async def test_dataflow_follows_values_through_an_array(ctx, through_a_buffer):
    queue, gate, array, y = ctx.queue(order="dataflow"), ctx.user_event(), np.zeros(4, int), ctx.zeros(4, int)
    await queue.enqueue_read(ctx.buffer(np.full(4, 5)), array, wait_for=[gate])
    if through_a_buffer:
        await queue.enqueue_copy(y, ctx.buffer(array, copy=False))
    else:
        await queue.enqueue_write(y, array, copy=False)
    await queue.read(ctx.zeros(1, int))
    gate.complete()
    assert (await queue.read(y)).tolist() == [5] * 4


async def test_what_is_known_of_an_array_outlasts_its_buffers_and_not_the_array():
    async with clq.open_context(check_races=True) as ctx:
        for _ in range(3):  # Each array takes the address of the one before.
            array = np.zeros(4, np.int32)
            first = await ctx.queue().enqueue_fill(ctx.buffer(array, copy=False), 1)
            while not first.done:
                pass
            assert first.status == 0
            assert_failed(await ctx.queue().enqueue_fill(ctx.buffer(array, copy=False), 2), -9003)
            del array


async def test_a_cancelled_write_to_a_borrowed_buffer_lets_go_of_its_array():
    async with clq.open_context(manual_device(separate=True, automatic=True)) as ctx:
        queue, go, array = ctx.queue(), trio.Event(), np.zeros(4, np.int32)
        blocker, reference = await queue.enqueue_host(go.wait), weakref.ref(array)
        (await queue.enqueue_fill(ctx.buffer(array, copy=False), 1)).cancel()
        del array
        gc.collect()
        assert reference() is None and list(ctx.pending()) == [blocker]
        go.set()
