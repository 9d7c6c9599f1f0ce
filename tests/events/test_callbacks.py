import anyio
import pytest

import clq
from tests.helpers import invalid


@pytest.mark.every_loop
async def test_a_callback_comes_once_on_success_and_on_failure_and_does_not_see_it(ctx, queue):
    gates, statuses = [ctx.user_event(), ctx.user_event()], []
    events = [await ctx.queue().enqueue_marker(wait_for=[gate]) for gate in gates]
    for event in events:
        event.add_done_callback(lambda done: statuses.append(done.status))
    assert not statuses
    gates[0].complete()
    await events[0]
    gates[1].fail(KeyError())
    await clq.wait_any(events[1:])
    (await invalid(queue)).add_done_callback(lambda done: statuses.append(done.status))
    assert statuses == [0, -14, -38] and events[1].exception()
    with pytest.raises(clq.Error):
        await queue.finish()


async def test_one_that_raises_is_logged_and_the_others_still_come(ctx, caplog):
    gate, calls = ctx.user_event(), []
    gate.add_done_callback(lambda _: 1 / 0)
    await anyio.to_thread.run_sync(gate.add_done_callback, calls.append)
    await anyio.wait_all_tasks_blocked()
    gate.complete()
    assert calls == [gate] and "ZeroDivisionError" in caplog.text
    with pytest.raises(TypeError, match="not async"):
        gate.add_done_callback(anyio.sleep)


def test_without_await_it_gets_the_blocking_event_and_its_result():
    results = []
    with clq.blocking.open_context() as ctx:
        gate = ctx.user_event()
        event = ctx.queue().enqueue_host(int, "7", wait_for=[gate])
        event.add_done_callback(lambda done: results.append((done, done.wait())))
        gate.complete()
        event.wait()
        assert results == [(event, 7)]


async def test_closing_calls_back_for_what_it_cancels():
    statuses = []
    with pytest.raises(KeyError):
        async with clq.open_context() as ctx:
            event = await ctx.queue().enqueue_host(anyio.sleep_forever)
            event.add_done_callback(lambda done: statuses.append(done.status))
            raise KeyError
    assert statuses == [clq.ErrorCode.CANCELLED]
