"""Four times the job takes about four times the work, which is counted in calls and not timed."""

import sys

import pytest
import trio

import clq
from clq.events import backpressure
from tests.helpers import ints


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


@pytest.mark.parametrize("job", [readers_under_the_race_check, a_crowd_on_one_queue])
def test_work_grows_as_the_job_does(job, monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_PENDING", 32)  # so that a small crowd has to wait for room
    trio.run(job, 1)
    assert calls(job, 600) < 6 * calls(job, 150)
