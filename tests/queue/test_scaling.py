"""Four times the job takes about four times the work, which is counted in calls and not timed."""

import sys

import numpy as np
import pytest
import trio
import trio.testing

import clq
from clq.events import backpressure
from tests.helpers import ints, invalid


async def readers_under_the_race_check(count):
    async with clq.open_context(check_races=True) as ctx:
        queue, x, weights = ctx.queue(), ints(ctx), ints(ctx)
        await queue.enqueue_fill(weights, 1)
        for _ in range(count):
            await queue.enqueue_copy(x, weights)


async def a_crowd_on_one_queue(count):
    async with clq.open_context() as ctx, trio.open_nursery() as tasks:
        queue, x, _shutdown = ctx.queue(order="out_of_order"), ints(ctx), ctx.user_event()

        async def request():
            first = await queue.enqueue_host(trio.lowlevel.checkpoint)
            await queue.read(x, wait_for=[await queue.enqueue_fill(x, 1, wait_for=[first])])

        for _ in range(count):
            tasks.start_soon(request)


async def a_chain_behind_a_user_event(count):
    async with clq.open_context() as ctx:
        queue, event = ctx.queue(order="out_of_order"), (gate := ctx.user_event())
        for _ in range(count):
            event = await queue.enqueue_marker(wait_for=[event])
        gate.complete()


async def host_functions_that_await_a_user_event(count):
    async with clq.open_context() as ctx:
        gate, queues = ctx.user_event(), [ctx.queue() for _ in range(count)]
        for queue in queues:
            await queue.enqueue_host(gate.wait)
        await trio.testing.wait_all_tasks_blocked()
        gate.complete()


async def timeouts_behind_one_failure(count):
    async def request():
        async with ctx.queue() as queue:
            await queue.enqueue_marker(wait_for=[failed])
            await trio.sleep_forever()

    async with clq.open_context() as ctx:
        failed = await invalid(ctx.queue())
        async with trio.open_nursery() as tasks:
            for _ in range(count):
                tasks.start_soon(request)
            await trio.testing.wait_all_tasks_blocked()
            tasks.cancel_scope.cancel()
        failed.exception()


async def two_buffers_under_the_race_check(count):
    async with clq.open_context(check_races=True) as ctx:
        queue, array, z = ctx.queue(), np.zeros(8, np.int32), ints(ctx)
        x, y = ctx.buffer(array, copy=False), ctx.buffer(array[:4], copy=False)
        for _ in range(count):
            await queue.enqueue_fill(x, 1)
            await queue.enqueue_copy(z, y)


JOBS = [
    readers_under_the_race_check,
    a_crowd_on_one_queue,
    a_chain_behind_a_user_event,
    host_functions_that_await_a_user_event,
    timeouts_behind_one_failure,
    two_buffers_under_the_race_check,
]


def calls(job, count):
    made = 0

    def profile(*_):
        nonlocal made
        made += 1

    sys.setprofile(profile)
    try:
        trio.run(job, count)
    finally:
        sys.setprofile(None)
    return made


@pytest.mark.parametrize("job", JOBS)
def test_work_grows_as_the_job_does(job, monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_PENDING", 32)  # so that a small crowd has to wait for room
    trio.run(job, 1)
    assert calls(job, 600) < 6 * calls(job, 150)


async def test_room_goes_to_the_task_that_came_first_however_little_there_is(ctx, monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_PENDING", 4)
    queue, releases, admitted = ctx.queue(order="out_of_order"), [trio.Event() for _ in range(4)], []
    events = [await queue.enqueue_host(release.wait) for release in releases]

    async def enqueue(name):
        await queue.enqueue_marker()
        admitted.append(name)

    async with trio.open_nursery() as tasks:
        tasks.start_soon(enqueue, "first")
        await trio.testing.wait_all_tasks_blocked()
        releases[0].set()
        await events[0]
        tasks.start_soon(enqueue, "second")
        while not admitted:
            await trio.sleep(0.001)
        for release in releases:
            release.set()
    assert admitted == ["first", "second"]
