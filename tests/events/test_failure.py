import warnings

import anyio
import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, fails_with, ints, invalid, kernel, spinning
from tests.manual import manual_device

pytestmark = pytest.mark.every_loop


async def in_another_task(function):
    async with anyio.create_task_group() as group:
        group.start_soon(function)


async def test_failure_follows_edges_and_spares_unrelated_commands(ctx):
    queue, x, y, gate = ctx.queue(order="out_of_order"), ints(ctx), ints(ctx), ctx.user_event()
    before = await queue.enqueue_fill(x, 1, wait_for=[gate])
    unrelated = await queue.enqueue_fill(y, 2)
    gate.fail(ValueError())
    after = await queue.enqueue_fill(x, 3, wait_for=[before])
    for event in (before, after):
        assert_failed(event, -14)
        assert event.exception().__cause__ is gate.exception()
        assert event.exception() is event.exception()
    assert (await queue.read(y, wait_for=[unrelated])).tolist() == [2] * 4
    assert not (await queue.read(x)).any()


def test_a_failure_runs_down_a_chain_of_100_000():
    async def main():
        async with clq.open_context() as ctx:
            queue, gate = ctx.queue(), ctx.user_event()
            last = await queue.enqueue_marker(wait_for=[gate])
            for _ in range(100_000):
                last = await queue.enqueue_marker()
            gate.fail(ValueError())
            assert last.exception().__cause__ is gate.exception()

    anyio.run(main)


@pytest.mark.parametrize("order", ["in_order", "dataflow"])
async def test_a_read_behind_a_fault_fails_and_then_the_queue_works_again(ctx, order):
    queue, x = ctx.queue(order=order), ints(ctx)
    with pytest.warns(clq.OutOfBoundsWarning):
        fault = await queue.enqueue_nd_range(kernel(ctx, "add"), 5, args=(x, 1))
        with fails_with(-14, "out of bounds") as caught:
            await queue.read(x)
    assert isinstance(caught.value.__cause__, clq.KernelFault)
    await queue.enqueue_fill(x, 4)
    assert (await queue.read(x)).tolist() == [4] * 4
    assert_failed(await queue.enqueue_marker(wait_for=[fault]), -14)


async def test_an_unseen_failure_passes_through_one_that_was_seen(ctx, queue):
    hidden, handled = await invalid(queue), await invalid(queue)
    handled.exception()
    behind = await queue.enqueue_marker()
    assert behind.exception().__cause__ is hidden.exception()
    await (await queue.enqueue_marker())


async def test_looking_at_a_status_is_not_seeing(queue):
    failed = await invalid(queue)
    assert failed.done and failed.status == -38
    assert_failed(await queue.enqueue_marker(), -14)


async def test_a_command_that_fails_early_still_orders(ctx, queue):
    x, gate = ints(ctx), ctx.user_event()
    await queue.enqueue_fill(x, 1, wait_for=[gate])
    assert_failed(await invalid(queue), -38)
    last = await queue.enqueue_fill(x, 2)
    assert last.status == clq.EventStatus.QUEUED
    gate.complete()
    assert (await queue.read(x)).tolist() == [2] * 4


async def test_a_later_failure_passes_through_a_command_that_failed_early(ctx, queue):
    gate = ctx.user_event()
    await queue.enqueue_marker(wait_for=[gate])
    assert_failed(await invalid(queue), -38)
    last = await queue.enqueue_marker()
    gate.fail(ValueError())
    assert last.exception().__cause__ is gate.exception()


async def test_another_tasks_handling_does_not_count_for_one_that_was_skipped(ctx, queue):
    x, gate = ints(ctx), ctx.user_event()
    await queue.enqueue_fill(x, 1, wait_for=[gate])
    gate.fail(ValueError())

    async def handle_and_go_on():
        gate.exception()
        await queue.read(x)

    await in_another_task(handle_and_go_on)
    with fails_with(-14):
        await queue.read(x)
    await queue.read(x)


async def test_a_task_is_let_off_once_one_of_its_own_commands_was_raised(ctx, queue):
    gate = ctx.user_event()
    own = await queue.enqueue_marker(wait_for=[gate])
    gate.fail(ValueError())

    async def await_it():
        with fails_with(-14):
            await own

    await in_another_task(await_it)
    await queue.read(ints(ctx))


async def test_a_task_whose_commands_another_cancelled_is_told_once(ctx, queue):
    gate = ctx.user_event()
    for _ in range(40):
        await queue.enqueue_marker(wait_for=[gate])

    async def cancel():
        queue.cancel()

    await in_another_task(cancel)
    with fails_with(-14, "cancelled"):
        await queue.read(ints(ctx))
    await queue.read(ints(ctx))
    await queue.finish()


async def test_cancel_fails_what_was_behind_and_counts_as_seeing(ctx, queue):
    x, gate = ints(ctx), ctx.user_event()
    first = await queue.enqueue_fill(x, 1, wait_for=[gate])
    behind = await queue.enqueue_fill(x, 2)
    assert first.cancel() is True
    assert (first.status, behind.status) == (-9001, -14)
    assert not (await queue.read(x)).any()
    await queue.finish()
    assert isinstance(first.exception(), clq.CommandCancelled)
    (await invalid(queue)).cancel()
    await queue.finish()


@pytest.mark.trio_only
async def test_what_is_enqueued_after_a_cancel_runs_though_the_device_skipped_it():
    device = manual_device()
    async with clq.open_context([device]) as ctx:
        queue, x = ctx.queue(), ints(ctx)
        running, behind = await queue.enqueue_fill(x, 1), await queue.enqueue_fill(x, 2)
        device.start(running)
        running.cancel()
        assert not running.done, "it may still be writing"
        later = await queue.enqueue_fill(x, 3)
        device.backend.run_by_itself()
        await later
        assert (running.status, behind.status) == (-9001, -14)
        assert (await queue.read(x)).tolist() == [3] * 4


@pytest.mark.trio_only
async def test_completion_may_win_over_a_cancel():
    device = manual_device(skips=False)
    async with clq.open_context([device]) as ctx:
        queue, x = ctx.queue(), ints(ctx)
        first, behind = await queue.enqueue_fill(x, 1), await queue.enqueue_fill(x, 2)
        assert first.cancel()
        device.backend.run_by_itself()
        assert await clq.wait_all([first, behind]) == [None, None]


async def test_a_cancelled_read_stops_and_passes_nothing_on(ctx, queue):
    x, out = ints(ctx), np.full(4, 9, np.int32)
    _, state = await spinning(ctx, queue)
    behind = []

    async def enqueue_behind_and_cancel():
        await anyio.wait_all_tasks_blocked()
        behind.append(await queue.enqueue_fill(x, 5))
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(queue.read, x, out)
        group.start_soon(enqueue_behind_and_cancel)
    state[1] = 1
    await behind[0]
    assert out.tolist() == [9] * 4


async def test_a_read_that_timed_out_at_a_gate_does_not_block_the_queue(ctx, queue):
    with anyio.move_on_after(0.001):
        await queue.read(ints(ctx), wait_for=[ctx.user_event()])
    await queue.read(ints(ctx))


async def test_finish_raises_each_unseen_failure_of_its_own_queue_once(ctx, queue):
    other = ctx.queue()
    first, second, elsewhere = await invalid(queue), await invalid(queue), await invalid(other)
    for event in (first, second):
        with fails_with(-38) as caught:
            await queue.finish()
        assert caught.value is event.exception()
    await queue.finish()
    elsewhere.exception()


async def test_finish_waits_only_for_earlier_commands(ctx, queue):
    gate, never = ctx.user_event(), ctx.user_event()
    await queue.enqueue_marker(wait_for=[gate])

    async def add_more():
        await anyio.wait_all_tasks_blocked()
        await queue.enqueue_marker(wait_for=[never])
        gate.complete()

    async with anyio.create_task_group() as group:
        group.start_soon(add_more)
        await queue.finish()
    never.complete()


async def test_a_marker_passes_on_the_failures_of_an_out_of_order_queue(ctx):
    queue = ctx.queue(order="out_of_order")
    failed = await invalid(queue)
    for _ in range(50):
        await (await queue.enqueue_fill(ints(ctx), 1))
    assert (await queue.enqueue_marker()).exception().__cause__ is failed.exception()


async def test_leaving_a_context_raises_the_first_unseen_failure_with_the_others_as_notes():
    with fails_with(-38) as caught:
        async with clq.open_context() as ctx:
            events = [await invalid(ctx.queue()) for _ in range(130)]
            events[0].exception()
    assert caught.value is events[1].exception()
    assert len(caught.value.__notes__) == 101
    assert "28 more" in caught.value.__notes__[-1]


async def test_a_warning_that_cannot_be_shown_fails_only_its_launch(ctx, queue):
    def show(*_):
        raise ValueError("I/O operation on closed file")

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = show
        event = await queue.enqueue_nd_range(kernel(ctx, "move"), 4, args=(ints(ctx), ints(ctx, 3)))
        with fails_with(-5, "index 3") as caught:
            await event
    assert isinstance(caught.value.__cause__, ValueError)
    await queue.read(ints(ctx))
