"""What is particular to clq.blocking. The tests marked `every_loop` cover what it shares."""

import asyncio
import gc
import inspect
import pickle
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import trio

import clq
from clq import blocking
from clq.devices.cpu.backend import CpuBackend
from clq.events.loop import on_threads
from tests.helpers import assert_failed, fails_with, ints, kernel
from tests.scripts import run_script


@pytest.fixture
def context():
    with blocking.open_context() as context:
        yield context


@pytest.mark.parametrize("name", ["Context", "Queue", "Graph", "Event", "UserEvent", "Program", "Kernel"])
def test_it_has_all_of_the_async_api(name):
    theirs, ours = getattr(clq, name), getattr(blocking, name)
    for member in (each for each in dir(theirs) if not each.startswith("_") and each != "aclose"):
        assert getattr(ours, member).__doc__
        if callable(getattr(theirs, member)) and member != "wait":
            assert parameters(getattr(ours, member)) == parameters(getattr(theirs, member))


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def test_many_threads_share_a_context_and_a_queue(context):
    shared, total, add = context.queue(), ints(context), kernel(context, "add")

    def work(number):
        with context.queue() as queue:
            x = ints(context)
            for _ in range(300):
                queue.enqueue_nd_range(add, 4, args=(x, number))
                shared.enqueue_nd_range(add, 4, args=(total, 1))
            return queue.read(x)[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [300 * number for number in range(8)]
    assert shared.read(total)[0] == 2400


def test_commands_go_on_while_the_script_does_something_else(context):
    queue, ran = context.queue(), threading.Event()
    queue.enqueue_nd_range(kernel(context, "add"), 4, args=(ints(context), 1))
    queue.enqueue_host(ran.set)
    assert ran.wait(60)


def test_a_timeout_ends_only_the_wait(context):
    gate = context.user_event()
    with pytest.raises(TimeoutError):
        gate.wait(0.01)
    threading.Timer(0.01, gate.complete, ["late"]).start()
    assert gate.wait(60) == gate.wait(0) == "late"


def test_a_timeout_that_is_not_a_number_lets_the_kernel_end(context):
    queue, state = context.queue(), np.zeros(2, np.int32)
    event = queue.enqueue_nd_range(kernel(context, "spin"), 1, args=[context.buffer(state, copy=False)])
    while not state[0]:
        time.sleep(0.001)
    threading.Timer(0.1, state.fill, [1]).start()
    event.wait(float("nan"))
    assert event.status == 0


@pytest.mark.parametrize("how", ["ends", "is cancelled", "is cancelled before it starts"])
def test_the_device_wakes_a_thread_when_the_command(context, monkeypatch, how):
    monkeypatch.setattr(on_threads, "_MAX_BLOCK_SECONDS", 60)
    queue, state = context.queue(), np.array([0, 1], np.int32)
    launch = partial(
        queue.enqueue_nd_range, kernel(context, "spin"), 1, args=[context.buffer(state, copy=False)]
    )
    launch().wait()
    state[:] = 0
    first, second = launch(), launch()
    while not state[0]:
        time.sleep(0.001)
    event = second if "before" in how else first
    with pytest.raises(TimeoutError):
        event.wait(0.01)
    is_blocked, block = threading.Event(), CpuBackend._block
    monkeypatch.setattr(CpuBackend, "_block", lambda *args: is_blocked.set() or block(*args))
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(event.wait) for _ in range(2)]
        assert is_blocked.wait(30)
        state.fill(1) if how == "ends" else event.cancel()
        assert [each.exception(30) is None for each in waits] == [how == "ends"] * 2
    state.fill(1)
    with suppress(clq.Error):
        second.wait()


def test_an_interrupted_caller_is_freed_without_the_garbage_collector(context):
    def request():
        array = np.zeros(4)
        with suppress(TimeoutError):
            context.user_event().wait(0)
        return weakref.ref(array)

    gc.disable()
    try:
        assert request()() is None
    finally:
        gc.enable()


def test_a_map_that_is_interrupted_or_fails_raises_that(context):
    queue, gate = context.queue(), context.user_event()
    with fails_with(-38), queue.map(None):
        pass
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    try:
        with pytest.raises(KeyboardInterrupt), queue.map(ints(context), wait_for=[gate]):
            pass
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert not queue.read(ints(context)).any()


def test_one_wait_takes_the_events_of_two_contexts(context):
    with blocking.open_context() as other:
        events = [context.user_event(), other.queue().enqueue_host(lambda: 3)]
        assert blocking.wait_any(events) is events[1]


def test_a_host_function_may_use_it_unless_it_is_async(context):
    queue, x = context.queue(), ints(context)
    assert queue.enqueue_host(lambda: context.queue().read(x)).wait().shape == (4,)

    async def host():
        queue.finish()

    with fails_with(-9002, "async host function"):
        queue.enqueue_host(host).wait()
    with fails_with(-9002, "its own commands"):
        queue.enqueue_host(context.close).wait()


@pytest.mark.parametrize("run", [trio.run, lambda main: asyncio.run(main())])
def test_it_works_inside_a_loop_that_has_a_context_of_its_own(run):
    async def main():
        async with clq.open_context() as ctx:
            with blocking.open_context() as other:
                assert other.queue().enqueue_host(lambda: 1).wait() == 1
            await ctx.queue().read(ints(ctx))
            with pytest.raises(TypeError, match="its own events"):
                blocking.wait_all([ctx.user_event()])

    run(main)


def test_closing_raises_what_is_unseen_once_and_leaves_nothing_behind():
    handler, context = signal.getsignal(signal.SIGINT), blocking.open_context()
    queue = context.queue()
    event = queue.enqueue_fill(None, 0)
    with fails_with(-38):
        context.close()
    context.close()
    assert_failed(event, -38)
    with pytest.raises(RuntimeError, match="closed"):
        queue.enqueue_marker()
    assert signal.getsignal(signal.SIGINT) is handler


def test_objects_stay_in_their_process_and_their_attributes_are_read_only(context):
    with pytest.raises(TypeError, match="opens a context of its own"):
        pickle.dumps(context)
    with pytest.raises(AttributeError, match="read-only"):
        context.queue().order = "dataflow"


def test_a_signal_handler_may_make_calls_while_another_waits(context):
    gate = context.user_event()

    def handler(*_):
        gate.complete("set")
        context.close()

    previous = signal.signal(signal.SIGUSR1, handler)
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    try:
        assert gate.wait() == "set"
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_reprs_say_what_things_are(context):
    x, add = context.zeros((2, 3), np.float32), kernel(context, "add")
    assert "float32 (2, 3)" in repr(x) and "'add'" in repr(add) and "cpu: NONE" in repr(add.program)
    assert repr(context.user_event(label="go")) == "<clq.blocking.UserEvent 'go' (user event): SUBMITTED>"


def test_ctrl_c_stops_a_kernel_and_never_breaks_the_graph():
    run_script("""
        import os, signal, threading
        import numpy as np, clq

        def interrupt(seconds):
            threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT]).start()

        with clq.blocking.open_context() as ctx:
            program, queue, x = ctx.program(KERNELS), ctx.queue(), ctx.zeros(1, np.int32)
            program.build()
            add, returned = program.kernel("add"), 0
            for trial in range(1, 41):
                try:
                    interrupt(0.002)
                    while True:
                        queue.enqueue_nd_range(add, 1, args=(x, 1))
                        returned += 1
                except KeyboardInterrupt:
                    assert returned <= queue.read(x)[0] <= returned + trial
            try:
                with ctx.queue() as scope:
                    event = scope.enqueue_nd_range(program.kernel("spin"), 1, args=[ctx.zeros(2, np.int32)])
                    interrupt(0.05)
                    event.wait()
            except KeyboardInterrupt:
                assert event.status == clq.ErrorCode.CANCELLED
    """)


def test_trio_still_handles_ctrl_c_while_a_context_is_open():
    async def main():
        try:
            trio.lowlevel.current_trio_token().run_sync_soon(signal.raise_signal, signal.SIGINT)
            await trio.sleep_forever()
        except KeyboardInterrupt:
            return "in the main task"

    with blocking.open_context():
        assert trio.run(main) == "in the main task"


def test_the_end_of_a_script_closes_what_is_open():
    start = "import numpy as np, clq; ctx = clq.blocking.open_context(); queue = ctx.queue()\n"
    output, errors = run_script(start + "queue.enqueue_host(print, 'ran'); queue.enqueue_fill(None, 0)")
    assert output == "ran\n" and "CL_INVALID_MEM_OBJECT" in errors
    spin = "queue.enqueue_nd_range(ctx.program(KERNELS).kernel('spin'), 1, args=[ctx.zeros(2, np.int32)])"
    assert run_script(f"{start}{spin}; 1 / 0", status=1)[1].endswith("division by zero\n")
