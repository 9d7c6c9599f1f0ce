import anyio
import numpy as np
import pytest
import trio
from numpy import s_

import clq
from tests.helpers import assert_failed, fails_with, ints, kernel

pytestmark = pytest.mark.every_loop
QUEUED = clq.EventStatus.QUEUED


async def test_markers_wait_and_barriers_also_hold_back(ctx):
    queue, gate = ctx.queue(order="out_of_order"), ctx.user_event()
    await queue.enqueue_fill(ints(ctx), 1, wait_for=[gate])
    marker = await queue.enqueue_marker()
    free = await queue.enqueue_fill(ints(ctx), 1)
    await (await queue.enqueue_barrier(wait_for=[free]))
    barrier = await queue.enqueue_barrier()
    held = await queue.enqueue_fill(ints(ctx), 1)
    assert marker.status == barrier.status == held.status == QUEUED
    gate.complete()
    await held


async def test_dataflow_orders_by_byte_range(ctx):
    queue, gate, x, move = ctx.queue(order="dataflow"), ctx.user_event(), ints(ctx, 12), kernel(ctx, "move")
    await queue.enqueue_nd_range(move, 4, args=(x[:4], x[4:8]), wait_for=[gate])
    await queue.read(x[4:])  # Reads do not wait for a read through a const pointer,
    await (await queue.enqueue_fill(x[8:], 3))  # nor does anything for other bytes.
    after_write = await queue.enqueue_read(x.view(np.uint8)[15:16])
    after_read = await queue.enqueue_fill(x[7:9], 5)
    assert after_write.status == after_read.status == QUEUED
    gate.complete()
    assert (await queue.read(x)).tolist() == [0] * 7 + [5, 5, 3, 3, 3]


async def test_dataflow_tells_rectangles_apart(ctx):
    queue, gate, x = ctx.queue(order="dataflow"), ctx.user_event(), ctx.zeros((3, 4), np.int32)
    await queue.enqueue_write_rect(x, s_[:, :2], np.ones((3, 2), np.int32), wait_for=[gate])
    await (await queue.enqueue_read_rect(x, s_[:, 2:]))
    crossing = await queue.enqueue_read_rect(x, s_[2:, 1:3])
    gate.complete()
    assert (await crossing).tolist() == [[1, 0]]


async def test_dataflow_passes_a_failure_only_to_what_shares_bytes(ctx):
    queue, gate, x = ctx.queue(order="dataflow"), ctx.user_event(), ints(ctx)
    await queue.enqueue_fill(x[:2], 1, wait_for=[gate])
    gate.fail(ValueError())
    await queue.read(x[2:])
    with fails_with(-14):
        await queue.read(x)


async def test_a_queue_needs_a_known_order_and_a_device_of_its_context(ctx):
    with fails_with(-30, "dataflow"):
        ctx.queue(order="any")
    with fails_with(-33):
        ctx.queue(clq.get_devices()[0])


class TestRaces:
    @pytest.fixture
    def ctx(self):
        return {"check_races": True}

    async def test_a_race_names_both_commands_and_the_buffer_even_if_one_is_over(self, ctx, queue):
        x = ints(ctx)
        write = await queue.enqueue_fill(x[:3], 1, label="producer")
        while not write.done:
            pass
        read = await ctx.queue().enqueue_read(x[2:], label="consumer")
        assert_failed(read, -9003, "producer", "consumer", repr(x).split()[1].rstrip(":"))
        assert isinstance(read.exception(), clq.RaceError)

    async def test_a_write_races_with_every_unordered_read(self, ctx):
        queue, x = ctx.queue(order="out_of_order"), ints(ctx)
        reads = [await queue.enqueue_read(x, label=f"read {n}") for n in range(40)]
        assert_failed(await queue.enqueue_fill(x, 1, wait_for=reads[1:]), -9003, "'read 0'")
        await (await queue.enqueue_fill(x, 1, wait_for=reads))

    @pytest.mark.parametrize(
        "by", ["edge", "chain", "await", "await a later one", "finish", "wait_any", "host"]
    )
    async def test_edges_and_waits_by_the_host_order(self, ctx, queue, by):
        x, other = ints(ctx), ctx.queue()
        write = await queue.enqueue_fill(x, 1)
        while not write.done:
            pass
        later = await queue.enqueue_marker()
        if by == "host":
            await (await queue.enqueue_host(other.read, x))
        waits = {"await": write.wait, "await a later one": later.wait, "finish": queue.finish}
        if by in waits:
            await waits[by]()
        if by == "wait_any":
            await clq.wait_any([write])
        await other.read(x, wait_for={"edge": [write], "chain": [later]}.get(by, ()))

    async def test_a_host_function_orders_only_what_it_enqueues_itself(self, ctx, queue):
        x, graph = ints(ctx), queue.record()
        await graph.enqueue_host(ctx.queue().read, x)
        await queue.enqueue_fill(x, 1)
        await (await queue.enqueue_graph(graph))
        await queue.enqueue_fill(x, 2)
        began = ctx.user_event()
        await queue.enqueue_host(began.complete)
        await began
        assert_failed(await ctx.queue().enqueue_read(x), -9003)

    async def test_a_cancelled_writer_hides_no_race_with_the_one_before_it(self, ctx, queue):
        x, gate = ints(ctx), ctx.user_event()
        await queue.enqueue_fill(x[:2], 1, label="producer")
        for writer in [await queue.enqueue_fill(x, 2, wait_for=[gate]) for _ in range(2)]:
            writer.cancel()
        assert not (await ctx.queue().enqueue_read(x[2:])).exception()
        assert_failed(await ctx.queue().enqueue_read(x), -9003, "producer")

    async def test_other_bytes_and_dataflow_do_not_race(self, ctx):
        x, dataflow = ints(ctx), ctx.queue(order="dataflow")
        await ctx.queue().enqueue_fill(x[:2], 1)
        for _ in range(40):
            await dataflow.enqueue_fill(x[2:], 1)
            await dataflow.enqueue_read(x[3:])

    @pytest.mark.parametrize("pause", [0, 0.05])
    async def test_a_race_with_a_replay_is_found_after_any_pause(self, ctx, queue, pause):
        x, graph = ints(ctx), queue.record()
        await graph.enqueue_fill(x, 1)
        await graph.enqueue_host(int)
        await queue.enqueue_graph(graph)
        await anyio.sleep(pause)
        assert_failed(await ctx.queue().enqueue_fill(x, 2), -9003)

    @pytest.mark.trio_only
    @pytest.mark.parametrize("pause", [0, 0.05])
    async def test_one_tasks_wait_does_not_order_anothers_command(self, ctx, pause):
        x, events = ints(ctx), []

        async def request(delay):
            await trio.sleep(delay)
            events.append(event := await ctx.queue().enqueue_fill(x, 1))
            await clq.wait_any([event])

        async with trio.open_nursery() as tasks:
            tasks.start_soon(request, 0)
            tasks.start_soon(request, pause)
        assert [getattr(event.exception(), "code", 0) for event in events] == [0, -9003]

    @pytest.mark.parametrize("pause", [0, 0.05])
    @pytest.mark.parametrize("waits", [False, True])
    async def test_a_host_function_orders_what_it_enqueues_only_by_waiting(self, ctx, queue, waits, pause):
        x, sent = ints(ctx), anyio.Event()

        async def host():
            event = await ctx.queue().enqueue_fill(x, 1)
            sent.set()
            await anyio.sleep(0.01)
            if waits:
                await event

        await queue.enqueue_host(host)
        await sent.wait()
        await anyio.sleep(pause)
        later = await clq.wait_any([await queue.enqueue_fill(x, 2)])
        assert getattr(later.exception(), "code", 0) == (0 if waits else -9003)

    @pytest.mark.parametrize("pause", [0, 0.05])
    async def test_a_skipped_command_races_until_its_failure_is_seen(self, ctx, queue, pause):
        async def fail():
            await anyio.sleep(0.01)
            raise KeyError

        await queue.enqueue_host(fail)
        await queue.enqueue_fill(x := ints(ctx), 1)
        await anyio.sleep(pause)
        assert_failed(await ctx.queue().enqueue_fill(x, 2), -9003)
        with pytest.raises(clq.Error):
            await queue.finish()
        await (await ctx.queue().enqueue_fill(x, 2))

    async def test_a_race_within_a_graph_fails_its_replay(self, ctx):
        queue, x = ctx.queue(order="out_of_order"), ints(ctx)
        graph = queue.record()
        await graph.enqueue_fill(x, 1, label="one")
        await graph.enqueue_fill(x, 2, label="two")
        assert_failed(await queue.enqueue_graph(graph), -9003, "one", "two")


async def refused_replay(ctx, queue, x, source):
    graph = queue.record()
    await graph.enqueue_copy(clq.Param("to"), source)
    await graph.enqueue_fill(source[:0], clq.Param("value"))
    return await queue.enqueue_graph(graph, params={"to": x})


async def refused_by_name(ctx, queue, x, source):
    move = kernel(ctx, "move")
    move.set_arg("of", source)
    move.set_arg("to", x)
    return await queue.enqueue_nd_range(move, -1)


@pytest.mark.parametrize(
    "refused",
    [
        lambda ctx, queue, x, source: queue.enqueue_nd_range(kernel(ctx, "move"), 4, 3, args=(x, source)),
        lambda ctx, queue, x, source: queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x,)),
        lambda ctx, queue, x, source: queue.enqueue_nd_range(kernel(ctx, "unknown"), 4, args=(x,)),
        lambda ctx, queue, x, source: queue.enqueue_write(x, np.ones(5, np.int32)),
        lambda ctx, queue, x, source: queue.enqueue_copy(x, source[1:]),
        refused_by_name,
        refused_replay,
    ],
)
async def test_dataflow_gives_no_stale_values_behind_a_command_with_wrong_arguments(ctx, refused):
    queue, x, source = ctx.queue(order="dataflow"), ints(ctx), ints(ctx)
    event = await refused(ctx, queue, x, source)
    await queue.read(source)
    with fails_with(-14) as caught:
        await queue.read(x)
    assert caught.value.__cause__ is event.exception()
    await queue.read(x)


@pytest.mark.parametrize("ctx", [{"check_races": True}])
async def test_a_queue_that_was_stopped_has_been_waited_for(ctx):
    x = ints(ctx)
    with pytest.raises(KeyError):
        async with ctx.queue() as queue:
            await queue.enqueue_fill(x, 1)
            await anyio.sleep(0.01)
            raise KeyError
    await ctx.queue().read(x)
