import threading

import anyio
import pytest

import clq
from tests.helpers import assert_failed, fails_with, ints, invalid, kernel, spinning

pytestmark = pytest.mark.every_loop


async def test_a_user_event_holds_commands_until_it_is_set_once(ctx, queue):
    gate, x = ctx.user_event(), ints(ctx)
    fill = await queue.enqueue_fill(x, 7, wait_for=[gate])
    assert (gate.status, fill.status, fill.done, fill.exception()) == (2, 3, False, None)
    gate.complete("go")
    assert await gate == "go"
    assert await fill is None
    with fails_with(-59):
        gate.complete()
    with fails_with(-59):
        gate.fail(ValueError())
    assert (await queue.read(x)).tolist() == [7] * 4


async def test_a_failed_user_event_is_a_host_error_with_its_cause(ctx, queue):
    gate, cause = ctx.user_event(), ValueError("no")
    marker = await queue.enqueue_marker(wait_for=[gate])
    gate.fail(cause)
    assert_failed(marker, -14)
    assert isinstance(gate.exception(), clq.HostError)
    assert marker.exception().__cause__ is gate.exception()
    assert gate.exception().__cause__ is cause


async def test_complete_fail_and_cancel_work_from_another_thread(ctx, queue):
    good, bad, never = (ctx.user_event() for _ in range(3))
    marker = await queue.enqueue_marker(wait_for=[never])
    for call in (lambda: good.complete(5), lambda: bad.fail(ValueError()), marker.cancel):
        threading.Thread(target=call).start()
    assert await good == 5
    with fails_with(-9002):
        await bad
    with fails_with(-9001):
        await marker


async def test_the_status_moves_on_though_nothing_waits(ctx, queue):
    event, state = await spinning(ctx, queue)
    assert event.status == clq.EventStatus.RUNNING
    state[1] = 1
    while event.status:
        pass
    assert event.done


async def test_commands_release_others_though_nothing_waits(ctx, queue):
    ran = threading.Event()
    await queue.enqueue_fill(ints(ctx), 1)
    await queue.enqueue_host(ran.set)
    assert await anyio.to_thread.run_sync(ran.wait, 60)


async def test_the_profile_is_on_one_clock(ctx, queue):
    x, gate = ints(ctx), ctx.user_event()
    first = await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x, 1), wait_for=[gate], label="one")
    events = [first, await queue.enqueue_host(int), await queue.enqueue_marker(), await queue.enqueue_read(x)]
    assert first.profile[1:] == (None, None, None)
    gate.complete()
    await queue.finish()
    times = [time for event in (gate, *events) for time in event.profile[2:]]
    assert times == sorted(times)
    assert all(list(event.profile) == sorted(event.profile) for event in events)
    assert first.label == "one"
    assert "'one'" in repr(first)


async def test_cancelling_a_wait_ends_only_the_wait(ctx, queue):
    gate = ctx.user_event()
    marker = await queue.enqueue_marker(wait_for=[gate])
    with anyio.move_on_after(0.001):
        await marker
    assert not marker.done
    gate.complete()
    await marker
    assert marker.cancel() is False
    assert marker.exception() is None


async def test_wait_all_waits_for_all_before_it_raises_the_first(ctx):
    queue, gate = ctx.queue(order="out_of_order"), ctx.user_event()
    first, second = await invalid(queue), await invalid(queue)
    await queue.enqueue_host(gate.complete, 3)
    with fails_with(-38) as caught:
        await clq.wait_all(iter([first, gate, second]))
    assert caught.value is first.exception()
    assert await clq.wait_all([gate, gate]) == [3, 3]
    assert await clq.wait_all([]) == []
    await queue.finish()
    assert caught.value.__notes__ == [f"Also: {second.exception()}"]


async def test_wait_any_neither_raises_nor_sees(ctx, queue):
    gate = ctx.user_event()
    failing = await queue.enqueue_host(int, "x")
    assert await clq.wait_any([gate, failing]) is failing
    with fails_with(-9002):
        await queue.finish()
    with pytest.raises(ValueError, match="at least one"):
        await clq.wait_any([])


async def test_contexts_share_no_events_or_failures(ctx, queue):
    async with clq.open_context() as other:
        theirs = other.user_event()
        assert_failed(await queue.enqueue_marker(wait_for=[theirs]), -34, "another context")
        ours = await queue.enqueue_fill(ints(ctx), 1)
        assert await clq.wait_any([theirs, ours]) is ours


@pytest.mark.parametrize("wrong", [[None], [1], "event", 5])
async def test_a_wait_for_that_holds_no_events_raises(queue, wrong):
    with pytest.raises(TypeError, match="wait_for"):
        await queue.enqueue_marker(wait_for=wrong)
