import contextvars
import threading

import anyio
import numpy as np
import pytest
import trio

import clq
from tests.helpers import assert_failed, fails_with, ints
from tests.manual import manual_device

pytestmark = pytest.mark.every_loop


async def test_sync_functions_run_in_a_thread_and_async_ones_as_tasks(queue):
    async def double(number):
        return 2 * number

    class Callable:
        async def __call__(self):
            return 5

    assert await (await queue.enqueue_host(threading.get_ident)) != threading.get_ident()
    events = [await queue.enqueue_host(*call) for call in ((double, 2), (lambda: double(3),), (Callable(),))]
    assert await clq.wait_all(events) == [4, 6, 5]


@pytest.mark.parametrize("cause", [ValueError("no"), SystemExit(1), clq.KernelFault("theirs")])
async def test_what_a_host_function_raises_is_the_cause_of_a_host_error(queue, cause):
    def fail():
        raise cause

    failing, behind = await queue.enqueue_host(fail), await queue.enqueue_marker()
    with fails_with(-14):
        await behind
    assert_failed(failing, -9002, "fail")
    assert failing.exception().__cause__ is cause


async def test_a_host_function_has_the_context_variables_of_its_enqueuer(ctx, queue):
    request, gate = contextvars.ContextVar("request"), ctx.user_event()
    request.set("mine")
    event = await queue.enqueue_host(request.get, wait_for=[gate])
    request.set("another")
    gate.complete()
    assert await event == "mine"


async def test_more_sync_functions_than_usual_threads_can_wait_for_each_other(ctx):
    queue, meeting = ctx.queue(order="out_of_order"), threading.Barrier(50, timeout=60)
    events = [await queue.enqueue_host(meeting.wait) for _ in range(50)]
    assert sorted(await clq.wait_all(events)) == list(range(50))


@pytest.mark.trio_only
async def test_sync_functions_run_while_the_application_has_all_of_trios_threads(queue):
    trio.to_thread.current_default_thread_limiter().total_tokens = 1
    async with trio.to_thread.current_default_thread_limiter():
        assert await (await queue.enqueue_host(int, "3")) == 3


async def test_an_async_function_can_be_cancelled(ctx, queue):
    started = ctx.user_event()

    async def forever():
        started.complete()
        await anyio.sleep_forever()

    event = await queue.enqueue_host(forever)
    await started
    assert event.status == clq.EventStatus.RUNNING
    event.cancel()
    with fails_with(-9001):
        await event


async def test_a_sync_function_is_waited_for_when_the_context_is_aborted():
    release, over = threading.Event(), []
    with pytest.raises(KeyError):
        async with clq.open_context() as ctx:
            started = ctx.user_event()
            await ctx.queue().enqueue_host(lambda: over.append((started.complete(), release.wait(60))))
            await started
            threading.Timer(0.02, release.set).start()
            raise KeyError
    assert over == [(None, True)]


async def test_a_host_function_may_enqueue_while_the_context_closes():
    async with clq.open_context() as ctx:
        queue = ctx.queue()
        host = await queue.enqueue_host(queue.enqueue_read, ints(ctx))
    assert (await (await host)).tolist() == [0] * 4


@pytest.mark.parametrize("wait", ["read", "finish", "through another queue"])
async def test_waiting_for_what_is_ordered_after_oneself_is_a_runtime_error(ctx, queue, wait):
    async def host():
        if wait == "through another queue":
            await ctx.queue().read(ints(ctx), wait_for=[await queue.enqueue_marker()])
        await (queue.finish() if wait == "finish" else queue.read(ints(ctx)))

    with fails_with(-9002) as caught:
        await (await queue.enqueue_host(host))
    assert isinstance(caught.value.__cause__, RuntimeError)


async def test_two_host_functions_cannot_deadlock_each_other(ctx):
    one, two, gate = ctx.queue(), ctx.queue(), ctx.user_event()
    hosts = [await a.enqueue_host(b.finish, wait_for=[gate]) for a, b in ((one, two), (two, one))]
    gate.complete()
    with fails_with(-9002):
        await clq.wait_all(hosts)
    assert any(isinstance(error.__cause__, RuntimeError) for error in [h.exception() for h in hosts] if error)


async def test_an_exception_that_cannot_describe_itself_is_still_the_cause(queue):
    class UnspeakableError(Exception):
        __repr__ = __str__ = None

    def fail():
        raise UnspeakableError

    with fails_with(-9002, "UnspeakableError") as caught:
        await (await queue.enqueue_host(fail))
    assert type(caught.value.__cause__) is UnspeakableError


async def test_a_host_function_takes_buffers_as_arrays_and_is_ordered_by_them(ctx):
    queue, gate, x, y = ctx.queue(order="dataflow"), ctx.user_event(), ints(ctx), ctx.zeros((2, 2), np.int32)
    await queue.enqueue_fill(x, 3, wait_for=[gate])
    await queue.enqueue_host(np.add, clq.Reads(x.reshape(2, 2)), 1, clq.Writes(y))
    total = await queue.enqueue_host(np.sum, clq.Reads(y))
    await queue.enqueue_fill(x, 0)
    await queue.read(ints(ctx))
    assert not total.done
    gate.complete()
    assert await total == 16


async def test_what_it_only_reads_it_cannot_change(ctx, queue):
    with fails_with(-9002, "read-only"):
        await (await queue.enqueue_host(np.copyto, clq.Reads(ints(ctx)), 1))


async def test_a_wrong_buffer_fails_it_and_what_reads_its_output(ctx):
    queue, x = ctx.queue(order="dataflow"), ints(ctx)
    event = await queue.enqueue_host(np.copyto, clq.Writes(x), clq.Reads(np.zeros(4)))
    with fails_with(-14, "argument 1 of the host function"):
        await queue.read(x)
    assert event.status == -38


@pytest.mark.parametrize("is_recorded", [False, True])
async def test_its_buffers_move_from_a_device_and_back(is_recorded):
    async with clq.open_context(manual_device(separate=True, automatic=True)) as ctx:
        queue, x, y = ctx.queue(), ints(ctx), ints(ctx)
        target = queue.record() if is_recorded else queue
        await target.enqueue_fill(x, 2)
        await target.enqueue_host(np.negative, clq.Reads(x), clq.Writes(clq.Param("y") if is_recorded else y))
        await target.enqueue_copy(x, y)
        if is_recorded:
            await queue.enqueue_graph(target, params={"y": y})
        assert (await queue.read(x)).tolist() == [-2] * 4


async def test_the_race_check_counts_its_buffers():
    async with clq.open_context(check_races=True) as ctx:
        await ctx.queue().enqueue_fill(x := ints(ctx), 1)
        assert_failed(await ctx.queue().enqueue_host(np.sum, clq.Reads(x)), -9003)
