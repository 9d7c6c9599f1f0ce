"""What is particular to asyncio. The tests marked `every_loop` cover what it shares."""

import asyncio
import contextvars
import signal
import sys
import threading
from functools import wraps

import numpy as np
import pytest
import trio

import clq
from clq.events.loop import guest
from tests.helpers import assert_failed, fails_with, ints, invalid, kernel, spinning
from tests.scripts import run_script


def under_asyncio(test):
    async def main():
        async with asyncio.timeout(120), clq.open_context() as ctx:
            await test(ctx, ctx.queue())

    run = wraps(test)(lambda: asyncio.run(main()))
    del run.__wrapped__
    return run


@under_asyncio
async def test_gather_and_task_groups_take_events_and_calls(ctx, queue):
    x = ints(ctx)
    events = [await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x, 1)) for _ in range(3)]
    assert await asyncio.gather(*events) == [None] * 3
    async with asyncio.TaskGroup() as group:
        read = group.create_task(queue.read(x))
    assert list(read.result()) == [3] * 4
    assert asyncio.all_tasks() == {asyncio.current_task()}


@under_asyncio
async def test_wait_for_ends_a_wait_and_a_scope_stops_the_kernel(ctx, queue):
    with pytest.raises(TimeoutError):
        async with queue:
            event, _ = await spinning(ctx, queue)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(event, 0.01)
            assert not event.done
            await asyncio.wait_for(queue.read(ints(ctx)), 0.01)
    assert_failed(event, -9001)


@under_asyncio
async def test_a_call_in_wait_for_acts_for_the_task_that_made_it(ctx, queue):
    x = ints(ctx)
    await invalid(queue)
    with fails_with(-14):
        await asyncio.wait_for(queue.read(x), 60)
    await queue.enqueue_fill(x, 5)
    assert list(await asyncio.wait_for(queue.read(x), 60)) == [5] * 4


@under_asyncio
async def test_repeated_cancellation_still_waits_for_a_host_function(ctx, queue):
    started, release = threading.Event(), threading.Event()

    async def request():
        async with queue:
            await queue.enqueue_host(lambda: (started.set(), release.wait()))

    variables = contextvars.copy_context()  # which tasks may share
    task = asyncio.create_task(request(), context=variables)
    await asyncio.to_thread(started.wait)
    for _ in range(5):
        task.cancel()
        await asyncio.create_task(ctx.queue().read(ints(ctx)), context=variables)
        await asyncio.sleep(0.001)
    was_done = task.done()
    release.set()
    await asyncio.wait([task])
    assert task.cancelled() and not was_done


@under_asyncio
async def test_an_async_host_function_is_an_asyncio_task(ctx, queue):
    started, cleaned = asyncio.Event(), []

    async def host():
        try:
            started.set()
            await asyncio.sleep(120)
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def leave():
        raise SystemExit

    event = await queue.enqueue_host(host)
    await started.wait()
    event.cancel()
    with fails_with(-9001):
        await event
    assert cleaned
    with fails_with(-9002, "SystemExit"):
        await (await queue.enqueue_host(leave))


@under_asyncio
async def test_another_threads_loop_is_refused(ctx, queue):
    with pytest.raises(RuntimeError, match="belongs to another"):
        await asyncio.to_thread(asyncio.run, queue.read(ints(ctx)))


async def use_a_context():
    async with clq.open_context() as ctx:
        assert not (await ctx.queue().read(ints(ctx))).any()


def test_contexts_come_and_go_in_any_order():
    async def repeatedly(pause):
        for _ in range(10):
            await use_a_context()
            for _ in range(pause):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(repeatedly, (0, 7, 40)))

    asyncio.run(main())
    trio.run(use_a_context)


def test_a_context_stays_open_between_runs_of_one_loop():
    loop, handler = asyncio.new_event_loop(), signal.getsignal(signal.SIGINT)
    ctx = loop.run_until_complete(clq.open_context())
    assert signal.getsignal(signal.SIGINT) is handler
    assert loop.run_until_complete(ctx.queue().read(ctx.buffer(np.int32([4])))) == 4
    with pytest.raises(RuntimeError, match="another asyncio loop"):
        asyncio.run(use_a_context())
    with pytest.raises(RuntimeError, match="belongs to another"):
        asyncio.run(ctx.user_event().wait())
    loop.run_until_complete(ctx.aclose())
    loop.close()
    trio.run(use_a_context)


def test_the_end_of_the_loop_stops_a_context_that_was_left_open():
    async def main():
        ctx = await clq.open_context()
        return ctx, (await spinning(ctx, ctx.queue()))[0]

    ctx, event = asyncio.run(main())
    assert ctx.closed and event.status == -9001
    trio.run(use_a_context)


def test_ctrl_c_stops_a_kernel_and_comes_out_as_itself():
    output, errors = run_script("""
        import asyncio, signal
        import numpy as np, clq

        async def main():
            async with clq.open_context() as ctx:
                spin = ctx.program(KERNELS).kernel("spin")
                await ctx.queue().enqueue_nd_range(spin, 1, args=[ctx.zeros(2, np.int32)])
                asyncio.get_running_loop().call_later(0.2, signal.raise_signal, signal.SIGINT)

        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert (output, errors) == ("interrupted\n", "")


def test_the_loop_keeps_its_own_hooks_for_async_generators():
    async def main():
        hooks = sys.get_asyncgen_hooks()
        async with clq.open_context():
            assert sys.get_asyncgen_hooks() == hooks

    asyncio.run(main())


def test_it_needs_none_of_trios_private_names_until_a_loop_is_abandoned(monkeypatch):
    monkeypatch.delattr(trio, "_core")
    asyncio.run(use_a_context())
    monkeypatch.setattr(guest._thread, "guest", object())
    guest._abandon()
    assert guest._thread.guest is None


def test_busy_tasks_of_the_context_take_turns_with_the_applications():
    async def main():
        async with clq.open_context() as ctx:
            queue, passes = ctx.queue(), 0
            # A task of the context replays an empty graph, with a checkpoint in each round.
            replay = await queue.enqueue_graph(queue.record(), repeat=200)
            while not replay.done:
                passes += replay.status == clq.EventStatus.RUNNING
                await asyncio.sleep(0)
            return passes

    assert asyncio.run(main()) > 100


def test_an_exception_that_ends_trio_during_a_build_still_closes_the_context():
    script = """
        import asyncio, trio, clq
        from clq.events.loop import guest

        async def main():
            async with clq.open_context() as ctx:
                type(ctx.devices[0])._load = lambda *_: trio.sleep_forever()
                launch = await ctx.queue().enqueue_nd_range(ctx.program("kernel void k() {}").kernel("k"), 1)
                for _ in range(20):
                    await asyncio.sleep(0)
                guest._thread.guest._abandon(KeyError("lost"))
                print(ctx.closed, launch.done)

        try:
            asyncio.run(main())
        except (KeyError, clq.Error):
            pass
    """
    assert run_script(script)[0] == "True True\n"


@pytest.mark.parametrize("function", ["in_a_thread", "as_a_task"])
def test_closing_waits_for_a_host_function_and_not_for_a_task_that_trio_has_lost(function):
    script = f"""
        import asyncio, time, trio, clq
        steps = []

        def in_a_thread():
            steps.append("began")
            time.sleep(1.3)  # longer than closing waits for anything else
            steps.append("ended")

        async def as_a_task():
            steps.append("began")
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(1.3)
                steps.append("ended")

        async def main():
            async with clq.open_context() as ctx:
                await ctx.queue().enqueue_host({function})
                while not steps:
                    await asyncio.sleep(0.01)
                # As when a signal's handler raises inside trio's `reschedule`.
                (ticket,) = ctx._state.hosts._taken
                (lost,) = ticket.scope._cancel_status._tasks
                runner = trio._core._run.Runner
                wake = runner.reschedule
                runner.reschedule = lambda self, task, *rest: task is lost or wake(self, task, *rest)
                raise KeyError

        try:
            asyncio.run(main())
        except KeyError:
            print(*steps)
    """
    assert run_script(script)[0] == "began ended\n"
