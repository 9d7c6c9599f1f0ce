import warnings

import anyio
import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, fails_with, ints, kernel

pytestmark = pytest.mark.every_loop


@pytest.fixture(params=["in one batch", "node by node"])
def record(request):
    """A host function in a graph makes the host run it."""

    async def record(queue):
        graph = queue.record()
        if request.param == "node by node":
            await graph.enqueue_host(int)
        return graph

    return record


async def test_a_replay_is_one_event_whose_result_maps_each_node_to_its_own(ctx, queue, record):
    x, array, graph = ints(ctx), np.ones(2, np.int32), await record(queue)
    write = await graph.enqueue_write(x, array)
    await graph.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x, 1))
    await graph.enqueue_marker()
    read = await graph.enqueue_read(x)
    array[:] = 9
    assert not (await queue.read(x)).any()
    results = await clq.wait_all([await queue.enqueue_graph(graph) for _ in range(3)])
    assert [each[read].tolist() for each in results] == [[2, 2, n, n] for n in (1, 2, 3)]
    assert list(results[0]) == list(graph.nodes)
    assert results[0][write] is None


async def test_each_replay_gives_and_validates_the_params(ctx, queue, record):
    graph, x, y, add = await record(queue), ints(ctx), ints(ctx), kernel(ctx, "add")
    await graph.enqueue_fill(clq.Param("x"), clq.Param("by"))
    for by in (clq.Param("by"), clq.Param("by"), 100, 1000):
        await graph.enqueue_nd_range(add, 4, args=(clq.Param("x"), by))
    for params, code, word in [
        ({"x": x}, -52, "'by'"),
        ({"x": x, "by": 1, "typo": 1}, -52, "'typo'"),
        ({"x": ctx.zeros(4, np.float32), "by": 1}, -50, "argument 0"),
        ({"x": 1, "by": 1}, -38, "clq.Buffer"),
    ]:
        assert_failed(await queue.enqueue_graph(graph, params=params), code, word)
    await queue.enqueue_graph(graph, params={"x": x, "by": 1})
    await queue.enqueue_graph(graph, params={"x": y, "by": 2})
    assert [(await queue.read(each))[0] for each in (x, y)] == [1103, 1106]


async def test_dataflow_edges_follow_the_buffers_that_a_replay_gives(record):
    for schedule in range(1, 5):
        async with clq.open_context(schedule=schedule) as ctx:
            queue, x, y = ctx.queue(order="dataflow"), ints(ctx), ints(ctx)
            graph = await record(queue)
            await graph.enqueue_fill(clq.Param("target"), 7)
            read = await graph.enqueue_read(x)
            for target, expected in ((y, 0), (x, 7)):
                assert (await (await queue.enqueue_graph(graph, params={"target": target})))[read][
                    0
                ] == expected


async def test_an_error_in_what_was_recorded_fails_every_replay(ctx, queue, record):
    x, graph = ints(ctx), await record(queue)
    await graph.enqueue_fill(x, 1)
    await graph.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x,))
    replays = [await queue.enqueue_graph(graph) for _ in range(2)]
    for replay in replays:
        assert_failed(replay, -52, "argument 1")
    assert replays[0].exception() is not replays[1].exception()
    assert not (await queue.read(x)).any()


async def test_a_fault_stops_what_depends_on_it_and_does_not_carry_over(ctx, record):
    queue, behind, beside = ctx.queue(order="out_of_order"), ints(ctx), ints(ctx)
    graph = await record(queue)
    launch = await graph.enqueue_nd_range(kernel(ctx, "move"), 4, args=(clq.Param("to"), ints(ctx)))
    await graph.enqueue_fill(behind, 1, wait_for=[launch])
    await graph.enqueue_fill(beside, 1)
    with fails_with(-5, "out of bounds"):
        await (await queue.enqueue_graph(graph, params={"to": ints(ctx, 3)}))
    assert [(await queue.read(each))[0] for each in (behind, beside)] == [0, 1]
    await (await queue.enqueue_graph(graph, params={"to": ints(ctx)}))
    assert (await queue.read(behind))[0] == 1


async def test_a_warning_in_the_middle_of_a_replay_does_not_stop_it(ctx, queue, record):
    x, graph = ints(ctx), await record(queue)
    await graph.enqueue_nd_range(kernel(ctx, "move"), 4, args=(x, ints(ctx, 3)))
    await graph.enqueue_fill(x, 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        await (await queue.enqueue_graph(graph))
    assert [each.category for each in caught] == [clq.OutOfBoundsWarning]
    assert (await queue.read(x))[0] == 1


async def test_cancelling_a_replay_stops_its_nodes(ctx, queue, record):
    state, x, graph = np.zeros(2, np.int32), ints(ctx), await record(queue)
    await graph.enqueue_nd_range(kernel(ctx, "spin"), 1, args=[ctx.buffer(state, copy=False)])
    await graph.enqueue_fill(x, 1)
    replay = await queue.enqueue_graph(graph)
    while not state[0]:
        await anyio.sleep(0.001)
    replay.cancel()
    with fails_with(-9001):
        await replay
    assert not (await queue.read(x)).any()


async def test_graphs_nest_grow_and_outlive_a_release(ctx, queue, record):
    x, inner, outer = ints(ctx), await record(queue), queue.record()
    assert await (await queue.enqueue_graph(outer)) == {}
    handle = x[:]
    await inner.enqueue_nd_range(kernel(ctx, "add"), 4, args=(handle, clq.Param("by")))
    handle.release()
    await outer.enqueue_graph(inner, params={"by": 1})
    await outer.enqueue_graph(inner, params={"by": clq.Param("more")})
    await queue.enqueue_graph(outer, params={"more": 10})
    assert (await queue.read(x))[0] == 11


async def test_graphs_and_nodes_stay_where_they_belong(ctx, queue):
    graph, other = queue.record(), queue.record()
    node = await other.enqueue_marker()
    await graph.enqueue_marker(wait_for=[node])
    assert_failed(await queue.enqueue_graph(graph), -57, "another graph")
    assert_failed(await queue.enqueue_fill(clq.Param("x"), 1), -38)
    with pytest.raises(TypeError):
        await queue.enqueue_marker(wait_for=[node])
    with pytest.raises(TypeError):
        await graph.enqueue_marker(wait_for=[await queue.enqueue_marker()])
    async with clq.open_context() as elsewhere:
        assert_failed(await elsewhere.queue().enqueue_graph(other), -34)


async def test_a_replay_names_what_was_wrong_with_a_node_that_had_a_param(ctx, queue):
    graph = queue.record()
    await graph.enqueue_nd_range(kernel(ctx, "unknown"), 4, args=(ints(ctx), clq.Param("by")))
    assert_failed(await queue.enqueue_graph(graph, params={"by": 1}), -46)
