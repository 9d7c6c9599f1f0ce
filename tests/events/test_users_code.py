"""clq calls the user's code while it works on the graph, and that code may raise or take long."""

import contextlib
import dataclasses
import signal
import sys

import anyio
import numpy as np
import pytest

import clq
from tests.helpers import ints, invalid, kernel
from tests.scripts import run_script


class Hostile:
    def __repr__(self):
        raise ZeroDivisionError

    __str__ = __index__ = __float__ = __array__ = __repr__


@pytest.mark.every_loop
@pytest.mark.parametrize("role", ["label", "size", "argument", "array"])
async def test_an_operand_that_raises_enqueues_nothing(ctx, queue, role):
    add, x = kernel(ctx, "add"), ints(ctx)
    await queue.enqueue_nd_range(add, 4, args=(x, 1))
    with pytest.raises(ZeroDivisionError):
        if role == "array":
            await queue.enqueue_write(x, Hostile())
        size, by, label = (Hostile() if role == each else 4 for each in ("size", "argument", "label"))
        await queue.enqueue_nd_range(add, size, args=(x, by), label=label)
    assert (await queue.read(x)).tolist() == [1] * 4


async def test_a_large_printf_lets_other_tasks_run(ctx, queue):
    turns_at_writes, turns = [], 0

    class Output:
        def write(self, text):
            turns_at_writes.append(turns)

        def flush(self):
            pass

    say = ctx.program('kernel void k(global float *x) { printf("%f\\n", x[0]); }').kernel("k")
    with contextlib.redirect_stdout(Output()):
        event = await queue.enqueue_nd_range(say, 40_000, args=[ctx.zeros(1, np.float32)])
        while not event.done:
            turns += 1
            await anyio.sleep(0)
    assert event.status == 0 and len(set(turns_at_writes)) > 2


def test_ctrl_c_from_inside_printf_comes_out_as_itself():
    run_script(
        """
    import signal, sys, trio, clq

    class Output:
        def write(self, text):
            signal.raise_signal(signal.SIGINT)

        def flush(self):
            pass

    async def main():
        async with clq.open_context() as ctx:
            await ctx.queue().enqueue_nd_range(ctx.program('kernel void k() { printf("x"); }').kernel("k"), 1)
            await trio.sleep_forever()

    sys.stdout = Output()
    trio.run(main)
    """,
        0xC000013A if sys.platform == "win32" else -signal.SIGINT,  # how Ctrl-C ends a process
    )


@pytest.mark.slow
def test_sys_exit_does_not_wait_for_an_endless_kernel():
    _, errors = run_script(
        """
    import sys, numpy as np, clq

    ctx = clq.blocking.open_context()
    spin = ctx.program(KERNELS).kernel("spin")
    ctx.queue().enqueue_nd_range(spin, 1, args=[ctx.zeros(2, np.int32)])
    sys.exit("why")
    """,
        1,
    )
    assert "why" in errors and "cancelling" in errors


def test_sys_exit_does_not_take_a_function_that_has_just_ended_for_a_stall():
    output, errors = run_script("""
    import sys, trio, clq
    from clq.blocking import exiting
    from clq.queue.commands import host

    async def report_late(*args, capture=host.capture_in_thread):
        result = await capture(*args)
        await trio.sleep(0.2)
        return result

    exiting.STALL_SECONDS, host.capture_in_thread = 0.02, report_late
    queue = clq.blocking.open_context().queue()
    queue.enqueue_host(int)
    queue.enqueue_host(print, "saved")
    sys.exit()
    """)
    assert (output, errors) == ("saved\n", "")


@pytest.mark.parametrize("node", ["enqueue_marker()", "enqueue_host(time.sleep, 0.005)"])
def test_sys_exit_cancels_a_replay_that_repeats_for_ever(node):
    _, errors = run_script(f"""
    import sys, time, clq
    from clq.blocking import exiting

    exiting.STALL_SECONDS = 0.05
    ctx = clq.blocking.open_context()
    queue = ctx.queue()
    graph = queue.record()
    graph.{node}
    queue.enqueue_graph(graph, until=ctx.zeros(1, "u4"))
    sys.exit()
    """)
    assert errors.endswith("cancelling 1\n")


def test_a_script_that_ends_before_its_first_build_ends_quietly():
    output, errors = run_script("""
    import clq

    ctx = clq.blocking.open_context()
    kernel = ctx.program('kernel void k(int n) { printf("%d", n); }').kernel("k")
    ctx.queue().enqueue_nd_range(kernel, 1, args=[7])
    """)
    assert (output, errors) == ("7", "")


def test_host_functions_run_after_the_end_of_a_script_although_no_thread_can_start():
    output, _ = run_script("""
    import _thread, atexit, os, threading, time, clq

    def refuse(*_, **__):  # as Python 3.12.1 does
        raise RuntimeError("can't create new thread at interpreter shutdown")

    def forbid_threads():
        threading.Thread.start = _thread.start_new_thread = refuse
        gate.complete()

    ctx = clq.blocking.open_context()
    queue, gate = ctx.queue(order="out_of_order"), ctx.user_event()
    for _ in range(6):
        queue.enqueue_host(lambda: (time.sleep(0.01), os.write(1, b".")), wait_for=[gate])
    atexit.register(forbid_threads)
    """)
    assert output == "......"


async def test_an_exception_that_takes_no_attributes_still_stops_a_scope(ctx):
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    with pytest.raises(Frozen) as caught:
        async with ctx.queue(order="out_of_order") as queue:
            endless = await queue.enqueue_host(anyio.sleep_forever)
            await invalid(queue)
            raise Frozen(404)
    assert endless.done and "CL_INVALID_MEM_OBJECT" in caught.value.__notes__[0]


async def test_a_host_function_may_raise_generator_exit(queue):
    def leave():
        raise GeneratorExit

    with pytest.raises(clq.HostError, match="GeneratorExit"):
        await (await queue.enqueue_host(leave))


async def test_a_recorded_label_raises_when_it_is_recorded(queue):
    with pytest.raises(ZeroDivisionError):
        await queue.record().enqueue_host(int, label=Hostile())
