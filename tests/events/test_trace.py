import json
import os
import re
from collections import defaultdict
from decimal import Decimal
from itertools import pairwise

import anyio
import numpy as np
import pytest

import clq
from tests.helpers import fails_with, ints, invalid, kernel
from tests.manual import manual_device

pytestmark = pytest.mark.every_loop

AWKWARD = ['say "hi"', "C:\\new\\", "two\nlines", "<b>&amp;</b>", "nul\0 é 😀", '"},{"ph":"X', "5%d", '\\"']


class Recorded:
    """A trace file, held to the rules of the format."""

    def __init__(self, path):
        text = path.read_text(encoding="utf-8")
        # Perfetto's parser refuses a string that ends in an escaped backslash, and escaped surrogates.
        assert not re.search(r'\\\\"[,}]|\\ud[89a-f]', text)
        self.records = json.loads(text, parse_float=Decimal)["traceEvents"]
        self.slices = self.of("X")
        self.tracks = {r["pid"]: r["args"]["name"] for r in self.of("M") if r["name"] == "process_name"}
        rows = defaultdict(list)
        for each in self.slices:
            assert each["ts"] >= 0 and each["dur"] > 0 and each["pid"] in self.tracks
            rows[each["tid"]].append(each)
        for row in rows.values():
            assert all(a["pid"] == b["pid"] and a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(row))
        at = {(each["tid"], each["ts"]): each for each in self.slices}
        tails, heads = ({r["id"]: at[r["tid"], r["ts"]] for r in self.of(phase)} for phase in "sf")
        assert tails.keys() == heads.keys() and len(tails) == len(self.of("s"))
        assert all(tails[arrow]["ts"] <= heads[arrow]["ts"] for arrow in tails)
        self.arrows = {(tails[arrow]["name"], heads[arrow]["name"]) for arrow in tails}

    def of(self, phase):
        return [record for record in self.records if record["ph"] == phase]

    def __getitem__(self, name):
        (found,) = (each for each in self.slices if each["name"] == name)
        return found

    def track(self, name):
        return self.tracks[self[name]["pid"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


@pytest.mark.filterwarnings("ignore::clq.OutOfBoundsWarning")
async def test_two_devices_a_transfer_and_a_failure(path):
    async with clq.open_context(["cpu", manual_device(separate=True, automatic=True)], trace=path) as ctx:
        first, second = (ctx.queue(device) for device in ctx.devices)
        x, gate, add = ints(ctx), ctx.user_event(label="gate"), kernel(ctx, "add")
        added = await first.enqueue_nd_range(add, 4, args=(x, 1), wait_for=[gate], label="add")
        filled = await second.enqueue_fill(x[:2], 7, wait_for=[added], label="fill")
        await first.enqueue_nd_range(add, 5, args=(x, 1), wait_for=[filled], label="astray")
        skipped = await first.enqueue_host(print, label="skipped")
        gate.complete()
        with fails_with(-14):
            await skipped
    trace = Recorded(path)
    assert trace.track("add") == trace.track("astray") == f"device 0, cpu: {ctx.devices[0].name}"
    assert trace.track("fill").startswith("device 1, manual")
    assert (trace.track("skipped"), trace.track("gate")) == ("host", "user events")
    assert trace.track("build a program for cpu") == trace.track("generate add for cpu") == "builds"
    assert {("gate", "add"), ("add", "fill"), ("fill", "astray"), ("astray", "skipped")} <= trace.arrows
    assert any(tail.startswith("transfer of buffer") and head == "fill" for tail, head in trace.arrows)
    assert trace["add"]["args"]["command"] == "kernel add"
    assert trace["add"]["dur"] * 1000 == added.profile.ended - added.profile.started
    assert trace["skipped"]["args"]["cause"] == trace["astray"]["args"]["number"]
    (flag,) = trace.of("i")
    assert flag["name"] == "CL_OUT_OF_RESOURCES"
    assert flag["args"]["error"] == trace["astray"]["args"]["error"] == str(skipped.exception().__cause__)


async def test_an_edge_from_a_finished_command_has_its_arrow(path):
    async with clq.open_context(trace=str(path)) as ctx:
        early = await ctx.queue().enqueue_fill(ints(ctx), 1, label="early")
        await early
        await ctx.queue().enqueue_marker(wait_for=[early], label="late")
    trace = Recorded(path)
    assert trace.arrows == {("early", "late")}
    assert trace.track("late") == trace.track("early")


@pytest.mark.parametrize(("order", "arrows"), [("in_order", set()), ("dataflow", {("fill", "read")})])
async def test_only_the_plain_order_of_a_queue_goes_without_arrows(path, order, arrows):
    async with clq.open_context(trace=path, schedule=0) as ctx:
        queue, x = ctx.queue(order=order), ints(ctx)
        await queue.enqueue_fill(x, 1)
        await queue.read(x)
    assert Recorded(path).arrows == arrows


async def test_commands_that_overlap_get_rows_of_their_own(path):
    async with clq.open_context(trace=path) as ctx:
        queue, gate = ctx.queue(order="out_of_order"), ctx.user_event()

        async def wait():
            await gate

        events = [await queue.enqueue_host(wait, label="host") for _ in range(5)]
        while any(event.status != clq.EventStatus.RUNNING for event in events):
            await anyio.sleep(0.001)
        gate.complete()
    assert len({each["tid"] for each in Recorded(path).slices if each["name"] == "host"}) == 5


async def test_labels_stay_text(path):
    async with clq.open_context(trace=path) as ctx:
        for label in [*AWKWARD, "lone \udc80", 7]:
            (await invalid(ctx.queue(), label=label)).exception()
            await (await ctx.queue().enqueue_fill(ints(ctx), 1, label=label))
    names = [each["name"] for each in Recorded(path).slices]
    assert names[::2] == names[1::2] == [*AWKWARD, "lone ?", "7"]


async def test_names_and_messages_stay_text(path):
    def half():
        raise ValueError("50%d")

    half.__name__ = half.__qualname__ = "50%s"
    async with clq.open_context(trace=path) as ctx:
        with pytest.raises(clq.HostError):
            await (await ctx.queue().enqueue_host(half))
    assert "50%d" in Recorded(path)["host function 50%s"]["args"]["error"]


async def test_a_command_behind_an_old_failure_has_its_arrow(path):
    async with clq.open_context(trace=path) as ctx:
        queue = ctx.queue()
        await invalid(queue, label="wrong")
        with fails_with(-14):
            await queue.read(ints(ctx))
    assert Recorded(path).arrows == {("wrong", "read")}


async def test_a_failed_build_is_shown(path):
    async with clq.open_context(trace=path) as ctx:
        with pytest.raises(clq.BuildError):
            await ctx.program("__kernel void k() { nonsense; }").build()
    assert "nonsense" in Recorded(path)["build a program for cpu"]["args"]["error"]


async def test_it_is_written_as_it_goes_and_holds_every_command(path):
    async with clq.open_context(trace=path) as ctx:
        queue, x = ctx.queue(), ints(ctx)
        for _ in range(600):
            await queue.enqueue_fill(x, 1)
        await queue.finish()
        assert path.stat().st_size > 10_000
    assert [each["args"]["number"] for each in Recorded(path).slices] == list(range(1, 601))


async def test_it_is_complete_after_a_block_that_raised(path):
    with pytest.raises(ZeroDivisionError):
        async with clq.open_context(trace=path) as ctx:
            await ctx.queue().enqueue_marker(wait_for=[ctx.user_event()], label="stuck")
            raise ZeroDivisionError
    assert Recorded(path)["stuck"]["args"]["status"] in ("CANCELLED", clq.ErrorCode(-14).name)


@pytest.mark.parametrize("name", ["missing/trace.json", "."])
async def test_an_unwritable_path_is_refused_at_once(tmp_path, name):
    with pytest.raises(OSError, match="the trace cannot be written") as caught:
        async with clq.open_context(trace=tmp_path / name):
            pytest.fail("the context opened")
    assert caught.value.filename == str(tmp_path / name)


async def test_a_context_that_does_not_open_leaves_the_old_trace(path):
    path.write_text("old")
    with fails_with(-1):
        async with clq.open_context("abacus", trace=path):
            pass
    assert path.read_text() == "old"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
async def test_a_full_disk_stops_no_command_and_is_raised_at_the_end():
    results = []
    with pytest.raises(OSError, match="the trace cannot be written: No space"):
        async with clq.open_context(trace="/dev/full") as ctx:
            queue, x = ctx.queue(), ints(ctx)
            await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x, 3))
            results.append(await queue.read(x))
    np.testing.assert_array_equal(results, [[3] * 4])


async def test_a_handlers_timeout_is_not_taken_for_the_files_error(tmp_path, monkeypatch):
    def interrupted(*_):
        raise TimeoutError("alarm")

    monkeypatch.setattr("clq.events.trace_file.open", interrupted, raising=False)
    with pytest.raises(TimeoutError, match="alarm"):
        async with clq.open_context(trace=tmp_path / "trace.json"):
            pass
