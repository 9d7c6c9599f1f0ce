"""Replays that repeat: in the CPU's ring, and round by round where the graph holds a host function."""

import json

import anyio
import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, fails_with, ints, kernel

COUNT = """
kernel void count(global int *x, global int *done, int last) { *done = ++*x == last; }
kernel void stray(global int *x) { int n = *x; x[n / 5] = n + 1; }
"""
both_ways = pytest.mark.parametrize("with_host", [False, True], ids=["batch", "unrolled"])


async def counter(ctx, queue, last, with_host):
    graph, x, done = queue.record(), ints(ctx, 1), ints(ctx, 1)
    await graph.enqueue_nd_range(ctx.program(COUNT).kernel("count"), 1, args=(x, done, last))
    if with_host:
        await graph.enqueue_host(int)
    return graph, x, done, await graph.enqueue_read(x)


@pytest.mark.every_loop
@both_ways
async def test_it_stops_at_the_limit_or_at_the_flag(ctx, queue, with_host):
    graph, _, done, look = await counter(ctx, queue, 12, with_host)
    seen = []
    for options in ({}, {"repeat": 3}, {"repeat": 2, "until": done}, {"repeat": 99, "until": done}, {}):
        results = await (await queue.enqueue_graph(graph, **options))
        seen.append((results.rounds, results[look][0]))
    assert seen == [(1, 1), (3, 4), (2, 6), (6, 12), (1, 13)]


@pytest.mark.parametrize("device", ["cpu", "amdgpu:sim"])
async def test_a_flag_alone_sets_no_limit_and_later_commands_wait_for_all_rounds(device):
    async with clq.open_context([device, "amdgpu:sim"][: 1 + (device == "cpu")]) as ctx:
        queue = ctx.queue(order="dataflow")
        graph, x, done, _ = await counter(ctx, queue, 9, False)
        await queue.enqueue_graph(graph, until=done)
        assert await queue.read(x) == 9


@both_ways
@pytest.mark.parametrize(
    ("flag", "rounds"),
    [
        (np.array([0, 1], np.int8), 3),
        (np.array([1 << 40], np.int64), 1),
        (np.array([True]), 1),
        (np.array([-0.0], np.float32), 3),
        (np.array([-0.0], ">f8"), 3),
        (np.array(np.nan, np.float16), 1),
    ],
)
async def test_the_flag_is_the_first_element_in_its_own_type(ctx, queue, flag, rounds, with_host):
    graph, *_ = await counter(ctx, queue, 0, with_host)
    assert (await (await queue.enqueue_graph(graph, repeat=3, until=ctx.buffer(flag)))).rounds == rounds


async def test_each_round_keeps_the_graphs_edges_and_follows_the_one_before(ctx):
    queue, add, move = ctx.queue(order="dataflow"), kernel(ctx, "add"), kernel(ctx, "move")
    graph, (x, y, z) = queue.record(), (ints(ctx, 1 << 14) for _ in range(3))
    for each in (x, y):
        await graph.enqueue_nd_range(add, x.shape, args=(each, 1))
    await graph.enqueue_nd_range(move, x.shape, args=(z, x))
    await graph.enqueue_nd_range(add, x.shape, args=(z, 1))
    await graph.enqueue_copy(x, z)
    await queue.enqueue_graph(graph, repeat=3000)
    assert (await queue.read(x) == 6000).all() and (await queue.read(y) == 3000).all()


@both_ways
async def test_a_failure_ends_it(ctx, queue, with_host):
    graph, x = queue.record(), ints(ctx, 1)
    await graph.enqueue_nd_range(ctx.program(COUNT).kernel("stray"), 1, args=[x])
    if with_host:
        await graph.enqueue_host(int)
    with fails_with(-5, "stray"):
        await (await queue.enqueue_graph(graph, repeat=100))
    assert await queue.read(x) == 5


async def test_each_round_prints(ctx, queue, capsys):
    graph, say = queue.record(), 'kernel void say(global int *x) { printf("%d ", ++*x); }'
    await graph.enqueue_nd_range(ctx.program(say).kernel("say"), 1, args=[ints(ctx, 1)])
    await (await queue.enqueue_graph(graph, repeat=4))
    assert capsys.readouterr().out == "1 2 3 4 "


@pytest.mark.every_loop
@pytest.mark.parametrize("content", ["nothing", "short", "endless", "host"])
async def test_it_can_be_cancelled_between_and_within_rounds(ctx, queue, content):
    graph, state = queue.record(), np.zeros(2, np.int32)
    x = ctx.buffer(state, copy=False)
    if content == "endless":
        await graph.enqueue_nd_range(kernel(ctx, "spin"), 1, args=[x])
    elif content != "nothing":
        await graph.enqueue_nd_range(kernel(ctx, "add"), 1, args=[x, 1])
    if content == "host":
        await graph.enqueue_host(int)
    event = await queue.enqueue_graph(graph, until=x[1])
    while not (state[0] or (content == "nothing" and event.status == clq.EventStatus.RUNNING)):
        await anyio.sleep(0.001)
    await ctx.queue().read(ints(ctx))
    event.cancel()
    with pytest.raises(clq.CommandCancelled):
        await event


async def test_a_recorded_repeat_takes_params_and_nests(ctx, queue):
    inner, x, *_ = await counter(ctx, queue, 0, False)
    outer = queue.record()
    node = await outer.enqueue_graph(inner, repeat=clq.Param("n"))
    results = await (await queue.enqueue_graph(outer, params={"n": 4}, repeat=3))
    assert (results.rounds, results[node].rounds, await queue.read(x)) == (3, 4, 12)


async def test_mistakes_fail_the_event(ctx, queue):
    graph, x, done, _ = await counter(ctx, queue, 1, False)
    done.release()
    for code, options in [
        (-30, {"repeat": 0}),
        (-30, {"repeat": 2.0}),
        (-30, {"until": x[:0]}),
        (-30, {"until": ctx.zeros(1, np.complex64)}),
        (-38, {"until": done}),
        (-38, {"until": np.zeros(1)}),
    ]:
        assert_failed(await queue.enqueue_graph(graph, **options), code, *options)


@both_ways
async def test_a_trace_shows_the_rounds(tmp_path, with_host):
    async with clq.open_context(trace=tmp_path / "trace.json") as ctx:
        graph, _, done, _ = await counter(ctx, queue := ctx.queue(), 3, with_host)
        await queue.enqueue_graph(graph, repeat=1 << 70, until=done, label="solve")
    trace = json.loads((tmp_path / "trace.json").read_text())
    slices = {each["name"]: each for each in trace["traceEvents"] if each["ph"] == "X"}
    assert [name for name in slices if name.startswith("round")] == ["round 1", "round 2", "round 3"]
    assert slices["round 1"]["ts"] == slices["solve"]["ts"] < slices["round 3"]["ts"]
    assert slices["round 3"]["args"]["of"] == slices["solve"]["args"]["number"]
