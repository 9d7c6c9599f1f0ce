"""What each pending event waits for, and DOT as Graphviz itself reads it."""

import os
import shutil
import subprocess
from xml.etree import ElementTree

import anyio
import pytest

import clq
from clq import blocking
from clq.events.dot import MAX_LINE
from tests.helpers import fails_with, ints, invalid, kernel


def render(dot):
    """The lines of text in each box, by the first of them, and the arrows between those."""
    if not shutil.which("dot") and not os.environ.get("CI"):
        pytest.skip("Graphviz is not installed")
    done = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    assert not done.stderr
    groups = ElementTree.fromstring(done.stdout).findall(".//{*}g[@class]")
    parts = [(g.get("class"), g.findtext("{*}title"), [t.text for t in g.findall("{*}text")]) for g in groups]
    boxes = {title: lines for kind, title, lines in parts if kind == "node"}
    arrows = {tuple(boxes[end][0] for end in title.split("->")) for kind, title, _ in parts if kind == "edge"}
    return {lines[0]: lines[1:] for lines in boxes.values()}, arrows


async def test_each_pending_event_tells_what_it_waits_for(ctx, queue):
    gate, other = ctx.user_event(), ctx.user_event()

    async def wait():
        await other

    first = await queue.enqueue_fill(ints(ctx), 1, wait_for=[gate])
    second = await queue.enqueue_marker()
    host = await ctx.queue().enqueue_host(wait)
    await anyio.wait_all_tasks_blocked()
    expected = [(gate, ()), (other, ()), (first, (gate,)), (second, (first,)), (host, (other,))]
    assert list(ctx.pending().items()) == expected
    gate.complete()
    other.complete()
    await clq.wait_all([second, host])
    assert ctx.pending() == {}


def test_the_blocking_api_hands_back_the_same_events():
    with blocking.open_context() as ctx:
        gate = ctx.user_event(label="gate")
        marker = ctx.queue().enqueue_marker(wait_for=[gate], label="marker")
        assert ctx.pending() == {gate: (), marker: (gate,)}
        ctx.pending()[marker][0].complete()
        marker.wait()
        assert render(ctx.to_dot([marker]))[0] == {"marker": ["marker #2", "on cpu", "COMPLETE"]}


@pytest.mark.every_loop
async def test_a_live_graph_shows_statuses_and_what_a_failure_stopped(ctx, queue):
    gate = ctx.user_event(label="gate")
    await queue.enqueue_fill(ints(ctx), 1, wait_for=[gate], label="held")
    other = ctx.queue()
    failed = await invalid(other, label="failed")
    skipped = await other.enqueue_marker(label="skipped")
    boxes, arrows = render(ctx.to_dot([failed, skipped]))
    assert {label: lines[-1] for label, lines in boxes.items()} == {
        "gate": "SUBMITTED",
        "held": "QUEUED",
        "failed": "INVALID_MEM_OBJECT",
        "skipped": "SKIPPED (-14)",
    }
    assert arrows == {("gate", "held"), ("failed", "skipped")}
    gate.complete()
    with fails_with(-38):
        await other.finish()  # Drawing a failure does not count as seeing it.


async def test_another_contexts_event_is_refused(ctx):
    async with clq.open_context() as other:
        with fails_with(-34):
            ctx.to_dot([other.user_event()])


@pytest.mark.every_loop
async def test_a_recorded_graph_shows_the_edges_of_its_order(ctx):
    graph, x, y = ctx.queue(order="dataflow").record(), ints(ctx), ints(ctx)
    await graph.enqueue_fill(x, 1, label="x")
    await graph.enqueue_fill(y, 2, label="y")
    await graph.enqueue_nd_range(kernel(ctx, "add"), 4, args=(clq.Param("which"), 1), label="add")
    read = await graph.enqueue_read(x, label="read")
    await graph.enqueue_fill(None, 0, wait_for=[read], label="wrong")
    boxes, arrows = render(graph.to_dot())
    assert boxes["add"] == ["kernel add (node 2)", "Param which", "RECORDED"]
    assert boxes["wrong"][-1] == "INVALID_MEM_OBJECT"
    assert arrows == {("x", "read"), ("read", "wrong")}
    assert render(graph.to_dot({"which": y}))[1] == arrows | {("y", "add")}


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        *(
            (text, [text])
            for text in ['say "hi"', "C:\\new\\N\\", "<b>&amp;&lt;</b>", '"]; x [a="', "é{a|b}"]
        ),
        ("two\nlines", ["two", "lines"]),
        ("nul\0\x1b\udc80", ["nul\\x00\\x1b\\udc80"]),
        pytest.param("\0" * 20_000, ["\\x00" * MAX_LINE + "..."], id="long"),
    ],
)
async def test_labels_stay_text(ctx, queue, label, shown):
    gate, graph = ctx.user_event(label=label), queue.record()
    await graph.enqueue_marker(label=label)
    for dot in (ctx.to_dot([gate]), graph.to_dot()):
        ((first, rest),) = render(dot)[0].items()
        assert [first, *rest[:-2]] == shown
