import os
import time
import warnings

import numpy as np
import pytest
import trio

import clq
from tests.helpers import assert_failed, fails_with, ints, kernel, spinning
from tests.scripts import run_script


@pytest.fixture
def ctx():
    return {"devices": ["cpu:threads=3"]}


async def test_each_spec_makes_a_device_of_its_own(monkeypatch):
    monkeypatch.setenv("CLQ_DEVICE", "cpu:threads=5")
    async with clq.open_context() as ctx:
        assert [device.compute_units for device in ctx.devices] == [5]
    async with clq.open_context(["cpu", "cpu"]) as ctx:
        (one, two), x, add = map(ctx.queue, ctx.devices), ints(ctx), kernel(ctx, "add")
        first = await one.enqueue_nd_range(add, 4, args=(x, 1))
        await two.enqueue_nd_range(add, 4, args=(x, 2), wait_for=[first])
        assert (await two.read(x))[0] == 3
    assert "cl_khr_fp64" in clq.get_devices()[0].extensions


@pytest.mark.parametrize("spec", ["gpu", "cpu:threads=0", "cpu:threads=x", "cpu:fast", "cpu:threads=99999"])
def test_an_unknown_spec_says_what_there_is(spec):
    with fails_with(-1, repr(spec), "cpu"):
        clq.open_context([spec])


async def test_every_work_item_runs_once_whatever_the_size(ctx, queue):
    add, x, expected = kernel(ctx, "add"), ints(ctx, 1_000_003), np.zeros(1_000_003, np.int32)
    for size in (1, 2, 17, 4099, 1_000_003, 64, 65_536, 3, 1_000_003) * 3:
        await queue.enqueue_nd_range(add, size, args=(x, 1))
        expected[:size] += 1
    assert np.array_equal(await queue.read(x), expected)


async def test_groups_run_on_several_threads_at_once(ctx, queue):
    source = """__kernel void meet(volatile __global int *arrived) {
        barrier(CLK_GLOBAL_MEM_FENCE);
        atomic_inc(arrived);
        while (*arrived < 3) {}
    }"""
    x = ints(ctx)
    await queue.enqueue_nd_range(ctx.program(source).kernel("meet"), 3, 1, args=[x])
    assert (await queue.read(x))[0] == 3


async def test_an_endless_kernel_holds_up_only_what_is_behind_it_and_stops_on_cancel(ctx, queue):
    x = ints(ctx)
    endless, _ = await spinning(ctx, queue)
    behind = await queue.enqueue_fill(x, 1)
    await ctx.queue().read(x)
    assert endless.cancel()
    with fails_with(-14):
        await behind
    assert_failed(endless, -9001)
    assert not (await queue.read(x)).any()


async def test_a_long_launch_lets_a_short_one_in(ctx, queue):
    idle = ctx.program("__kernel void touch(volatile __global int *x) { x[0] = 1; }").kernel("touch")
    flag = np.zeros(1, np.int32)
    long = await queue.enqueue_nd_range(idle, 2**50, args=[ctx.buffer(flag, copy=False)])
    while not flag[0]:
        await trio.sleep(0.001)
    await ctx.queue().read(ints(ctx))
    long.cancel()
    await clq.wait_any([long])


async def test_nothing_behind_a_fault_runs_though_it_is_in_the_ring(ctx, queue):
    x, y, move = ints(ctx), ints(ctx), kernel(ctx, "move")
    await queue.enqueue_nd_range(move, 4, args=(x, y))
    _, state = await spinning(ctx, queue)
    fault = await queue.enqueue_nd_range(move, 4, args=(x[:2], y))
    behind = [await queue.enqueue_fill(y, 1) for _ in range(300)]
    assert behind[-1].status == clq.EventStatus.SUBMITTED
    state[1] = 1
    with fails_with(-14):
        await behind[-1]
    assert_failed(fault, -5, "<source>:3", "wrote out of bounds", "(__global int *to)")
    assert not (await queue.read(y)).any()


async def test_a_stray_read_warns_once_per_place_before_the_event_is_done(ctx, queue):
    x, short, move = ints(ctx), ints(ctx, 3), kernel(ctx, "move")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            await (await queue.enqueue_nd_range(move, 4, args=(x, short)))
            assert [(each.category, each.lineno) for each in caught] == [(clq.OutOfBoundsWarning, 3)]


async def test_a_warning_that_is_an_error_fails_every_such_launch_and_what_is_behind(ctx, queue):
    x, short, move = ints(ctx), ints(ctx, 3), kernel(ctx, "move")
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            launch = await queue.enqueue_nd_range(move, 4, args=(x, short))
            await queue.enqueue_fill(x, 1)
            with fails_with(-5, "read out of bounds"):
                await queue.finish()
            assert isinstance(launch.exception().__cause__, clq.OutOfBoundsWarning)
    assert not (await queue.read(x)).any()


async def test_kernels_of_one_program_share_its_variables(ctx, queue):
    source = """__global int total = 5;
        __kernel void bump() { total++; }
        __kernel void get(__global int *out) { *out = total; }"""
    x = ints(ctx)
    for _ in range(2):
        program = ctx.program(source, options="-cl-std=CL3.0")
        await queue.enqueue_nd_range(program.kernel("bump"), 1)
        await queue.enqueue_nd_range(program.kernel("get"), 1, args=[x])
        assert (await queue.read(x))[0] == 6


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc")
async def test_an_idle_context_sleeps_and_a_closed_one_leaves_nothing():
    def states():
        return {
            name: open(f"/proc/self/task/{name}/stat").read().split()[2]
            for name in set(os.listdir("/proc/self/task")) - before
        }

    async with clq.open_context():
        pass
    before, files = set(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
    async with clq.open_context(["cpu:threads=3"]) as ctx:
        await ctx.queue().read(ints(ctx, 1 << 20))
        while set(states().values()) != {"S"}:
            time.sleep(0.001)
        workers = len(states())
    while len(states()) > workers - 3:
        time.sleep(0.001)
    assert len(os.listdir("/proc/self/fd")) == files


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc")
def test_threads_that_find_no_other_cpu_join_a_launch_all_the_same():
    run_script("""
        import os, pathlib, threading, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import clq

        def busy_workers():
            pythons = {str(thread.native_id) for thread in threading.enumerate()}
            tasks = [task for task in pathlib.Path("/proc/self/task").iterdir() if task.name not in pythons]
            return sum(int((task / "stat").read_text().split()[13]) >= 5 for task in tasks)  # in ticks

        source = 'kernel void k(global uint *x, uint h) { while (h) h = h * 3 | get_global_id(0); *x = h; }'
        with clq.blocking.open_context("cpu:threads=3") as ctx:
            kernel, x = ctx.program(source).kernel("k"), ctx.zeros(1, "u4")
            endless = ctx.queue().enqueue_nd_range(kernel, 4096, 64, args=[x, 1])
            while busy_workers() < 3:
                time.sleep(0.01)
            endless.cancel()
    """)


def test_a_python_without_memfd_create_opens_the_device():
    run_script("""
        import os
        vars(os).pop("memfd_create", None)
        import clq
        with clq.blocking.open_context("cpu") as ctx:
            assert not ctx.queue().read(ctx.zeros(1, "i4")).any()
    """)
