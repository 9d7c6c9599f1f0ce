import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, fails_with, ints
from tests.manual import manual_device

pytestmark = pytest.mark.every_loop


@pytest.fixture
def ctx():
    return {"devices": ["cpu", *(manual_device(separate=True, automatic=True) for _ in range(2))]}


async def test_a_buffer_moves_only_when_the_copy_is_stale(ctx):
    cpu, one, two = map(ctx.queue, ctx.devices)
    x, y = ctx.buffer(np.arange(4, dtype=np.int32)), ctx.empty(4, np.int32)
    for _ in range(3):
        await one.enqueue_copy(y, x)
    await one.finish()
    await cpu.read(x)
    assert one.device.backend.copies == ["up"]
    await (await two.enqueue_copy(x, y))
    assert (await cpu.read(y)).tolist() == [0, 1, 2, 3]
    assert one.device.backend.copies == ["up", "down"]
    assert two.device.backend.copies == ["up", "up"]


async def test_unordered_writers_lose_no_write(ctx):
    x = ints(ctx, 30)
    queues = [ctx.queue(device, order="out_of_order") for device in ctx.devices]
    await clq.wait_all([await queues[n % 3].enqueue_fill(x[n : n + 1], n) for n in range(30)])
    assert (await queues[0].read(x)).tolist() == list(range(30))


async def test_unordered_writers_have_no_fixed_order(ctx):
    _, one, two = map(ctx.queue, ctx.devices)
    x, gate = ints(ctx), ctx.user_event()
    first = await one.enqueue_fill(x[:2], 1, wait_for=[gate])
    await (await two.enqueue_fill(x[2:], 2))
    gate.complete()
    assert (await two.read(x, wait_for=[first])).tolist() == [1, 1, 2, 2]


async def test_a_users_own_array_is_up_to_date_after_finish(ctx):
    array, queue = np.zeros(4, np.int32), ctx.queue(ctx.devices[1])
    await queue.enqueue_fill(ctx.buffer(array, copy=False), 3)
    await queue.finish()
    assert array.tolist() == [3] * 4


async def test_a_write_through_a_pointer_that_was_const_is_not_lost(ctx):
    cpu, one, _ = map(ctx.queue, ctx.devices)
    x = ints(ctx)
    sly = ctx.program("__kernel void sly(__global const int *x) { ++*(__global int *)x; }").kernel("sly")
    for count in (1, 2):
        await one.read(x)
        assert (await one.read(x, wait_for=[await cpu.enqueue_nd_range(sly, 1, args=[x])]))[0] == count


@pytest.mark.trio_only  # It finishes a job by hand, which only the context's thread may.
async def test_a_failed_transfer_fails_its_command_and_loses_no_data():
    device = manual_device(separate=True)
    async with clq.open_context([device]) as ctx:
        queue, x = ctx.queue(), ctx.buffer(np.arange(4, dtype=np.int32))
        fill = await queue.enqueue_fill(x[:1], 9)
        device.backend.finish(*device.backend.runnable(), clq.Error(clq.ErrorCode.OUT_OF_RESOURCES, "lost"))
        with fails_with(-14, "lost"):
            await fill
        device.backend.run_by_itself()
        assert (await queue.read(x)).tolist() == [0, 1, 2, 3]


async def test_a_full_device_fails_the_command_until_a_buffer_is_released():
    async with clq.open_context([manual_device(separate=True, automatic=True, global_mem_size=20)]) as ctx:
        queue, x, y = ctx.queue(), ints(ctx), ints(ctx)
        await (await queue.enqueue_fill(x, 1))
        assert_failed(await queue.enqueue_fill(y, 1), -4)
        x.release()
        await (await queue.enqueue_fill(y, 1))


async def test_a_device_that_only_builds_runs_nothing():
    async with clq.open_context([manual_device(available=False)]) as ctx:
        assert_failed(await ctx.queue().enqueue_fill(ints(ctx), 1), -2, "only builds")
