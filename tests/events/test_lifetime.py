import gc
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import contextmanager

import anyio
import numpy as np
import pytest

import clq
from clq.events import backpressure
from tests.helpers import KERNELS, assert_failed, fails_with, ints, invalid, kernel, spinning

pytestmark = pytest.mark.every_loop
MANY = backpressure.MAX_PENDING + 100


async def test_leaving_waits_for_every_command_and_then_the_context_is_closed():
    array = np.zeros(4, np.int32)
    async with clq.open_context() as ctx:
        queue, x, add = ctx.queue(), ctx.buffer(array, copy=False), kernel(ctx, "add")
        for _ in range(3):
            last = await queue.enqueue_nd_range(add, 4, args=(x, 1))
    assert array.tolist() == [3] * 4
    await last
    for call in (ctx.queue, ctx.user_event, lambda: ints(ctx), lambda: ctx.program("")):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    for call in (queue.enqueue_marker, queue.finish, lambda: queue.enqueue_nd_range(add, 4, args=(x, 1))):
        with pytest.raises(RuntimeError, match="closed"):
            await call()


async def test_leaving_fails_what_waits_for_an_unset_user_event():
    with fails_with(-9001, "user event", "never set"):
        async with clq.open_context() as ctx:
            stuck = await ctx.queue().enqueue_marker(wait_for=[ctx.user_event()])
            free = await ctx.queue().enqueue_fill(ints(ctx), 1)
    assert (stuck.status, free.status) == (-14, 0)


async def test_leaving_fails_a_host_function_that_waits_for_an_unset_user_event():
    with fails_with(-9002, "never set"):
        async with clq.open_context() as ctx:
            await ctx.queue().enqueue_host(ctx.user_event().wait)


async def test_a_user_event_that_a_command_sets_or_that_nothing_needs_is_no_failure():
    async with clq.open_context() as ctx:
        gate, unused = ctx.user_event(), ctx.user_event()
        held = await ctx.queue().enqueue_fill(ints(ctx), 1, wait_for=[gate])
        queue = ctx.queue()
        await queue.enqueue_fill(ints(ctx), 1)
        await queue.enqueue_host(gate.complete)
    assert held.status == 0
    assert unused.done


async def test_the_bodys_exception_stops_running_kernels_and_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with clq.open_context() as ctx:
            endless, _ = await spinning(ctx, ctx.queue())
            await invalid(ctx.queue())
            raise KeyError
    assert_failed(endless, -9001)


async def test_a_timeout_while_leaving_stops_running_kernels():
    with anyio.CancelScope() as scope:
        async with clq.open_context() as ctx:
            endless, _ = await spinning(ctx, ctx.queue())
            scope.deadline = anyio.current_time() + 0.01
    assert scope.cancelled_caught
    assert_failed(endless, -9001)


async def test_a_queue_scope_finishes_on_leaving(ctx):
    async with ctx.queue() as queue:
        fill = await queue.enqueue_fill(ints(ctx), 1)
    assert fill.done
    with fails_with(-38):
        async with ctx.queue() as queue:
            await invalid(queue)


async def test_a_queue_scope_that_raises_stops_its_own_commands_and_sees_their_failures(ctx):
    gate = ctx.user_event()
    bystander = await ctx.queue().enqueue_marker(wait_for=[gate])
    with pytest.raises(KeyError):
        async with ctx.queue(order="out_of_order") as queue:
            endless, _ = await spinning(ctx, queue)
            waiting = await queue.enqueue_marker(wait_for=[gate])
            await invalid(queue)
            raise KeyError
    assert (endless.status, waiting.status, bystander.status) == (-9001, -9001, 3)
    gate.complete()


async def test_a_timeout_round_a_queue_scope_stops_its_kernel(ctx):
    with anyio.CancelScope() as scope:
        async with ctx.queue() as queue:
            endless, _ = await spinning(ctx, queue)
            scope.deadline = anyio.current_time() + 0.01
    assert endless.status == -9001


@pytest.mark.trio_only  # asyncio tells a task of a cancellation only where it sleeps
async def test_a_cancelled_enqueue_enqueues_nothing(ctx, queue):
    x, add = ints(ctx), kernel(ctx, "add")
    for _ in range(2):  # before it is built, and after
        with anyio.CancelScope() as scope:
            scope.cancel()
            await queue.enqueue_nd_range(add, 4, args=(x, 100))
        assert scope.cancelled_caught
        await (await queue.enqueue_nd_range(add, 4, args=(x, 1)))
    assert (await queue.read(x)).tolist() == [2] * 4


@pytest.mark.trio_only  # In threads, the other task could come first.
async def test_an_enqueue_captures_its_arguments_before_it_waits(ctx, queue):
    x, by, size = ints(ctx), np.array(5), [4]
    kept, args = x[:], [x, by]

    async def meddle():
        by[()], size[0], args[1] = 6, 1, 7
        x.release()

    async with anyio.create_task_group() as group:
        group.start_soon(meddle)
        await queue.enqueue_nd_range(kernel(ctx, "add"), size, args=args)
    assert (await queue.read(kept)).tolist() == [5] * 4


async def test_a_loop_of_enqueues_or_of_round_trips_lets_other_tasks_run(ctx, queue):
    x, add, ran = ints(ctx), kernel(ctx, "add"), []

    async def other():
        ran.append(True)

    await (await queue.enqueue_nd_range(add, 4, args=(x, 1)))
    for waits in (False, True):
        ran.clear()
        async with anyio.create_task_group() as group:
            group.start_soon(other)
            while not ran:
                event = await queue.enqueue_nd_range(add, 4, args=(x, 1))
                if waits:
                    await event


async def assert_blocks_after(count, enqueue):
    events = []

    async def produce():
        for _ in range(MANY):
            events.append(await enqueue())

    async with anyio.create_task_group() as group:
        group.start_soon(produce)
        with anyio.fail_after(30):  # An enqueue on another thread looks blocked while it is only slow.
            while len(events) < count:
                await anyio.sleep(0.001)
        await anyio.wait_all_tasks_blocked()
        group.cancel_scope.cancel()
    assert len(events) == count


async def test_a_full_queue_makes_an_enqueue_wait_and_holds_up_no_other(ctx, queue):
    _, state = await spinning(ctx, queue)
    unrelated_gate = ctx.user_event()
    await ctx.queue().enqueue_marker(wait_for=[unrelated_gate])
    await assert_blocks_after(backpressure.MAX_PENDING - 1, queue.enqueue_marker)
    await (await ctx.queue().enqueue_marker())
    unrelated_gate.complete()
    state[1] = 1
    await (await queue.enqueue_marker())


async def test_copies_that_writes_hold_take_room_too(ctx, queue, monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_STAGED_BYTES", 10 * 16)
    x = ints(ctx)
    _, state = await spinning(ctx, queue)
    await assert_blocks_after(10, lambda: queue.enqueue_write(x, [1, 2, 3, 4]))
    state[1] = 1


@pytest.mark.parametrize("through", ["directly", "another queue", "a host function"])
async def test_nothing_waits_for_room_behind_an_unset_user_event(ctx, queue, through):
    edge = gate = ctx.user_event()
    if through == "another queue":
        edge = await ctx.queue().enqueue_marker(wait_for=[gate])
    if through == "a host function":
        edge = await ctx.queue().enqueue_host(gate.wait)
    await queue.enqueue_marker(wait_for=[edge])
    for _ in range(MANY):
        last = await queue.enqueue_marker()
    gate.complete()
    await last


async def test_a_host_function_does_not_wait_for_room(queue):
    async def flood():
        return [await queue.enqueue_marker() for _ in range(MANY)]

    await clq.wait_all(await (await queue.enqueue_host(flood)))


async def test_dropping_everything_loses_no_command(ctx, queue):
    out, gate = np.zeros(1 << 16, np.int32), ctx.user_event()
    x = ctx.zeros(out.shape, np.int32)
    await queue.enqueue_write(x, np.full_like(out, 3), copy=False, wait_for=[gate])
    await queue.enqueue_nd_range(kernel(ctx, "add"), out.shape, args=(x, 1))
    last = await queue.enqueue_read(x, out)
    x.release()
    del x, queue
    gc.collect()
    ctx.buffer(np.full_like(out, -1))  # which would take the place of freed memory
    gate.complete()
    await last
    assert (out == 4).all()


@pytest.mark.parametrize("order", ["in_order", "out_of_order", "dataflow"])
async def test_a_finished_command_lets_go_of_everything(ctx, order):
    queue, array = ctx.queue(order=order), np.zeros(4, np.int32)
    x = ctx.buffer(array, copy=False)
    kept = await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(x, 1))
    references = [weakref.ref(array), weakref.ref(await queue.read(x, wait_for=[kept]))]
    await queue.finish()
    x.release()
    del array
    gc.collect()
    assert [reference() for reference in references] == [None, None]


SCRIPT = f"""
import numpy as np, trio, clq
async def main():
    lifetime = clq.open_context()
    ctx = await lifetime.__aenter__()
    state = np.zeros(2, np.int32)
    spin = ctx.program({KERNELS!r}).kernel("spin")
    await ctx.queue().enqueue_nd_range(spin, 1, args=[ctx.buffer(state, copy=False)])
    while not state[0]:
        await trio.sleep(0.001)
    print("running", flush=True)
    if input() == "wait":
        await lifetime.__aexit__(None, None, None)
trio.run(main)
"""


@contextmanager
def run_script(answer):
    pipe = subprocess.PIPE
    child = subprocess.Popen([sys.executable, "-c", SCRIPT], stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    with child:
        try:
            print(answer, file=child.stdin, flush=True)
            assert child.stdout.readline() == "running\n", child.stderr.read()
            yield child
        finally:
            child.kill()


def test_ctrl_c_ends_a_program_that_is_stuck_in_a_kernel():
    with run_script("wait") as child:
        child.send_signal(signal.SIGINT)
        _, errors = child.communicate(timeout=60)
    assert errors.endswith("\nKeyboardInterrupt\n")
    assert "Group" not in errors


def test_a_program_can_end_with_its_context_open():
    with run_script("leave") as child:
        assert child.communicate(timeout=60) == ("", "")
    assert child.returncode == 0


def in_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


async def test_what_a_thread_has_set_counts_although_the_loop_has_not_run_since():
    for _ in range(8):  # The order of the loop's tasks is random.
        with fails_with(-9002):
            async with clq.open_context() as ctx:
                gate, failed, looked_at = ctx.user_event(), ctx.user_event(), ctx.user_event()
                marker = await ctx.queue().enqueue_marker(wait_for=[gate])
                in_a_thread(looked_at.complete)
                assert looked_at.done
                in_a_thread(gate.complete)
                in_a_thread(failed.fail, ValueError())
        assert marker.status == 0


async def test_a_refused_command_lets_go_of_its_buffers(ctx, queue):
    array = np.zeros(4, np.int32)
    args, alive = [ctx.buffer(array, copy=False), "text"], weakref.ref(array)
    event = await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=args)
    del array, args
    gc.collect()
    assert alive() is None
    assert_failed(event, -50)


def test_several_tasks_may_close_a_context_at_once():
    async def main():
        ctx = await clq.open_context()
        nap = await ctx.queue().enqueue_host(anyio.sleep, 0.01)
        async with anyio.create_task_group() as group:
            for _ in range(5):
                group.start_soon(ctx.aclose)
        assert ctx.closed and nap.status == 0

    for backend in ("trio", "asyncio"):
        anyio.run(main, backend=backend)


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_a_loop_that_ends_with_a_context_open_logs_its_unseen_failure(backend, caplog):
    async def main():
        ctx = await clq.open_context()
        await ctx.queue().enqueue_fill(None, 0)

    anyio.run(main, backend=backend)
    assert "CL_INVALID_MEM_OBJECT" in caplog.text
