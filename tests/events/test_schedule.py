import anyio
import pytest

import clq
from tests.helpers import ints, kernel

pytestmark = pytest.mark.every_loop


async def order_under(schedule):
    async with clq.open_context(schedule=schedule) as ctx:
        queue, x, add = ctx.queue(order="out_of_order"), ints(ctx), kernel(ctx, "add")
        events = [await queue.enqueue_nd_range(add, 4, args=(x, 1)) for _ in range(2)]
        events += [await queue.enqueue_host(int), await queue.enqueue_fill(x, 1)]
        events.append(await queue.enqueue_fill(x, 2, wait_for=[events[1]]))
    order = sorted(range(5), key=lambda n: events[n].profile.started)
    times = [time for n in order for time in events[n].profile[2:]]
    assert times == sorted(times), "one at a time"
    return tuple(order)


async def test_the_integer_decides_a_legal_order():
    orders = [await order_under(n) for n in range(6)]
    assert orders == [await order_under(n) for n in range(6)]
    assert orders[0] == (0, 1, 2, 3, 4)
    assert len(set(orders)) > 3
    assert all(order.index(1) < order.index(4) for order in orders)


async def test_commands_are_held_until_something_waits():
    async with clq.open_context(schedule=0) as ctx:
        queue = ctx.queue()
        first, second = [await queue.enqueue_fill(ints(ctx), 1) for _ in range(2)]
        await anyio.wait_all_tasks_blocked()
        assert first.status == clq.EventStatus.QUEUED
        await first
        assert second.status == clq.EventStatus.QUEUED


async def test_a_host_function_that_waits_lets_others_run():
    async with clq.open_context(schedule=3) as ctx:
        host = await ctx.queue().enqueue_host(ctx.queue().read, ints(ctx))
        assert (await host).tolist() == [0] * 4


async def order_of_tasks(schedule):
    order = []

    async def note(name):
        order.append(name)

    async def request(name):
        queue = ctx.queue(order="out_of_order")
        for step in range(2):
            await clq.wait_all([await queue.enqueue_host(note, (name, step, each)) for each in range(2)])
            await (graph := queue.record()).enqueue_host(note, (name, step))
            await (await queue.enqueue_graph(graph))

    async def pair(first):
        async with anyio.create_task_group() as tasks:
            for name in (first, first + 1):
                tasks.start_soon(request, name)

    async with clq.open_context(schedule=schedule) as ctx, anyio.create_task_group() as tasks:
        for first in (0, 2):
            tasks.start_soon(pair, first)
    return tuple(order)


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_it_decides_the_order_of_several_tasks_commands_too(backend):
    orders = [{anyio.run(order_of_tasks, n, backend=backend) for _ in range(5)} for n in range(3)]
    assert [len(each) for each in orders] == [1, 1, 1] and len(set.union(*orders)) == 3


async def test_a_task_that_never_blocks_only_delays_the_commands():
    async with clq.open_context(schedule=1) as ctx, anyio.create_task_group() as tasks:
        event = await ctx.queue().enqueue_fill(ints(ctx), 1)
        tasks.start_soon(event.wait)
        while not event.done:
            await anyio.sleep(0)
        assert event.status == 0
