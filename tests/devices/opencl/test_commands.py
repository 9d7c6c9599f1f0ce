import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import anyio
import attrs
import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, fails_with, invalid
from tests.manual import MIX, mixed
from tests.model.machine import check

# A driver's build is slow, so most tests share two programs, which its cache then has.
SOURCE = """
typedef struct { char tag; double weight; } item;
__kernel void everything(
    __global double *out, __constant int *table, __global int *absent, __local int *shared,
    item one, float3 triple, uchar small
) {
    shared[get_local_id(0)] = table[get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = shared[1 - get_local_id(0)] + one.tag + one.weight + triple.z + small + !absent;
}
__kernel void group(__global int *items) { *items = get_local_size(0) * get_local_size(1); }
__kernel void both(__global int *a, __global int *b) { a[0] = 1; b[0] = 2; }
__kernel void shift(__read_only image2d_t from, __write_only image2d_t to, sampler_t sampler) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(to, at, read_imagef(from, sampler, at + (int2)(1, 0)));
}
__kernel void pick(
    __global float *out, image1d_t a, image1d_array_t b, image2d_array_t c, image3d_t d, image1d_buffer_t e
) {
    out[0] = read_imagef(a, 2).x;
    out[1] = read_imagef(b, (int2)(2, 1)).x;
    out[2] = read_imagef(c, (int4)(3, 2, 1, 0)).x;
    out[3] = read_imagef(d, (int4)(3, 2, 1, 0)).x;
    out[4] = read_imagef(e, 1).x;
}
"""


async def mix(ctx, queue, dst, src, salt, **options):
    kernel = ctx.program(MIX).kernel("mix_in")
    return await queue.enqueue_nd_range(kernel, dst.size, 1, args=(dst, src, salt, 0), **options)


@contextmanager
def held_driver():
    """Stops the device's thread in its next fill, as a driver that blocks would."""
    import pyopencl

    real, entered, release = pyopencl.enqueue_fill_buffer, threading.Event(), threading.Event()

    def fill(*args):
        entered.set()
        release.wait()
        return real(*args)

    with patch.object(pyopencl, "enqueue_fill_buffer", fill):
        try:
            yield entered
        finally:
            release.set()


def test_random_graphs_on_the_cpu_and_a_driver_obey_the_model(driver):
    check(lambda: [driver, "cpu"], 12, faults=False)


@pytest.mark.every_loop
async def test_one_graph_spans_the_cpu_and_a_driver(ctx):
    queues = [ctx.queue(device) for device in ctx.devices]
    want, source = np.zeros(8, np.uint32), np.arange(8, dtype=np.uint32)
    x, y, last = ctx.buffer(want), ctx.buffer(source), []
    for salt in range(4):
        last = [await mix(ctx, queues[salt % 2], x, y, salt, wait_for=last)]
        want = mixed(want, source, salt)
    assert np.array_equal(await queues[0].read(x, wait_for=last), want)


async def test_a_long_chain_runs_in_order_and_has_profiles(ctx, queue):
    want, source = np.zeros(8, np.uint32), np.arange(8, dtype=np.uint32)
    x, y, kernel = ctx.buffer(want), ctx.buffer(source), ctx.program(MIX).kernel("mix_in")
    events = []
    for number in range(1500):
        events.append(await queue.enqueue_nd_range(kernel, 8, 1, args=(x, y, number // 3, 0)))
        want = mixed(want, source, number // 3)
    assert np.array_equal(await queue.read(x), want)
    for event in events:
        assert list(event.profile) == sorted(event.profile) and event.profile.ended <= time.monotonic_ns()


async def test_the_first_command_runs_before_the_loop_has_had_a_turn(ctx, queue):
    event, deadline = await queue.enqueue_fill(ctx.empty(1, np.int32), 1), time.monotonic() + 60
    while not event.done and time.monotonic() < deadline:
        time.sleep(0.001)
    assert event.status == 0


async def test_every_kind_of_argument_arrives(ctx, queue):
    program = ctx.program(SOURCE)
    one = np.array((3, 0.5), await program.dtype("item"))[()]
    out, table = ctx.zeros(6, np.float64), ctx.buffer(np.int32([100, 200]))
    args = (out, table, None, clq.Local(8), one, (0, 0, 0.25), 7)
    await queue.enqueue_nd_range(program.kernel("everything"), 4, 2, args=args, global_offset=2)
    assert list(await queue.read(out)) == [0, 0, 211.75, 111.75, 211.75, 111.75]
    wrong = await queue.enqueue_nd_range(program.kernel("everything"), 4, args=(table, *args[1:]))
    assert_failed(wrong, -50, "double *out")


@pytest.mark.parametrize("start", [1, 32])
async def test_slices_need_no_alignment(ctx, queue, start):
    want = np.arange(80, dtype=np.uint32)
    x = ctx.buffer(want)
    await mix(ctx, queue, x[start : start + 8], x[71:79], 5)
    want[start : start + 8] = mixed(want[start : start + 8], want[71:79], 5)
    assert np.array_equal(await queue.read(x), want)


async def test_unaligned_slices_that_could_undo_each_other_are_refused(ctx, queue):
    x, both = ctx.zeros(8, np.int32), ctx.program(SOURCE).kernel("both")
    refused = await queue.enqueue_nd_range(both, 1, args=(x[1:], x[2:]))
    behind = await queue.enqueue_fill(x, 9)
    with fails_with(-13, "*a", "*b", "const"):
        await refused
    with fails_with(-14):
        await behind
    await queue.enqueue_nd_range(both, 1, args=(x[1:2], x[2:]))
    assert list(await queue.read(x[:4])) == [0, 1, 2, 0]


async def test_a_freed_buffer_is_not_mistaken_for_the_next(ctx, queue):
    kernel, source = ctx.program(MIX).kernel("mix_in"), ctx.buffer(np.ones(8, np.uint32))
    for _ in range(20):
        x = ctx.zeros(8, np.uint32)
        await queue.enqueue_nd_range(kernel, 8, 1, args=(x, source, 0, 0))
        assert (await queue.read(x) == 1).all()
        del x


async def test_a_borrowed_array_gets_what_the_device_wrote(ctx, queue):
    array, kernel = np.zeros(8, np.uint32), ctx.program(MIX).kernel("mix_in")
    args = (ctx.buffer(array, copy=False), ctx.zeros(8, np.uint32), 1, 0)
    for want in (1, 32):
        await queue.enqueue_nd_range(kernel, 8, 1, args=args)
        await queue.finish()
        assert (array == want).all()


async def test_fills_take_any_pattern_at_any_offset(ctx, queue):
    x = ctx.zeros(23, np.uint8)
    await queue.enqueue_fill(x[1:22], [1, 2, 3])
    await queue.enqueue_fill(x[1:5], [8, 9])
    assert list(await queue.read(x)) == [0, 8, 9, 8, 9, *([1, 2, 3] * 7)[4:], 0]


async def test_rectangles(ctx, queue):
    want = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
    x, y, box = ctx.buffer(want), ctx.zeros((3, 4, 5), np.int16), np.s_[1:3, 2:5, 1:4]
    await queue.enqueue_write_rect(x, box, -want[box])
    await queue.enqueue_copy_rect(x, np.s_[0:1, 0:2, 0:2], x, np.s_[2:3, 3:5, 2:4])
    await queue.enqueue_copy_rect(y, np.s_[1:, 1:, 2:], x, box)
    want[box] *= -1
    want[0:1, 0:2, 0:2] = want[2:3, 3:5, 2:4]
    assert np.array_equal(await queue.read(x), want)
    assert np.array_equal(await (await queue.enqueue_read_rect(y, np.s_[1:, 1:, 2:])), want[box])
    assert np.array_equal(await (await queue.enqueue_read_rect(x, np.s_[1:3, 2:4])), want[1:3, 2:4])


async def test_images_and_samplers(ctx, queue):
    pixels = np.arange(48, dtype=np.uint8).reshape(3, 4, 4)
    a, b = ctx.image(pixels, normalized=True), ctx.image(0 * pixels, normalized=True)
    shift = ctx.program(SOURCE).kernel("shift")
    await queue.enqueue_nd_range(shift, (4, 3), args=(a, b, clq.Sampler()))
    assert np.array_equal(await queue.read(b), pixels[:, [1, 2, 3, 3]])
    await queue.enqueue_write(a, pixels + 1)
    await queue.enqueue_nd_range(shift, (4, 3), args=(a, b, clq.Sampler(addressing="clamp")))
    await queue.enqueue_nd_range(shift, (4, 3), args=(b, a, clq.Sampler()))
    assert np.array_equal(await queue.read(a), np.pad(pixels[:, 2:] + 1, [(0, 0), (0, 2), (0, 0)]))


async def test_every_kind_of_image(ctx, queue):
    cube, out = np.arange(24, dtype=np.float32).reshape(2, 3, 4), ctx.zeros(5, np.float32)
    kinds = [("1d", cube[0, 0]), ("1d_array", cube[0]), ("2d_array", cube), ("3d", -cube), ("1d", cube[1, 0])]
    images = [ctx.image(array, kind=kind) for kind, array in kinds]
    await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("pick"), 1, args=(out, *images))
    assert list(await queue.read(out)) == [2, 6, 23, -23, 13]


async def test_a_driver_that_blocks_holds_up_neither_the_loop_nor_a_cancellation(ctx, queue):
    x = ctx.zeros(4, np.int32)
    with held_driver() as entered:
        first = await queue.enqueue_fill(x, 1)
        await anyio.to_thread.run_sync(entered.wait)
        second, third = await queue.enqueue_fill(x, 2), await queue.enqueue_fill(x, 3)
        assert (first.status, third.status) == (clq.EventStatus.RUNNING, clq.EventStatus.SUBMITTED)
        second.cancel()
        assert_failed(second, -9001)
    with fails_with(-14):
        await third
    assert list(await queue.read(x)) == [1] * 4


async def test_a_command_that_fails_in_the_driver_fails_only_what_depends_on_it(ctx):
    import pyopencl

    real, queue = pyopencl.enqueue_fill_buffer, ctx.queue(order="out_of_order")
    x, y = ctx.empty(4, np.int32), ctx.empty(4, np.int32)

    def fill(driver_queue, buffer, pattern, *rest):
        if pattern[0] != 13:
            return real(driver_queue, buffer, pattern, *rest)
        failed = pyopencl.UserEvent(driver_queue.context)
        failed.set_status(-9999)
        return failed

    with patch.object(pyopencl, "enqueue_fill_buffer", fill):
        bad = await queue.enqueue_fill(x, 13)
        behind, beside = await queue.enqueue_fill(x, 1, wait_for=[bad]), await queue.enqueue_fill(y, 2)
        with fails_with(-14):
            await behind
        assert_failed(bad, -5, "-9999")
    assert list(await queue.read(y, wait_for=[beside])) == [2] * 4


async def test_a_launch_that_the_driver_refuses_stops_only_what_depends_on_it(ctx):
    # A device that claims too much lets the mistake get as far as the driver.
    boastful = attrs.evolve(ctx.devices[0], max_work_group_size=1 << 20, max_work_item_sizes=(1 << 20,) * 3)
    async with clq.open_context(boastful) as own:
        queue, kernel = own.queue(order="out_of_order"), own.program(MIX).kernel("mix_in")
        ones, xs = own.buffer(np.ones(8, np.uint32)), [own.zeros(8, np.uint32) for _ in range(4)]

        async def launch(x, size=8, **options):
            return await queue.enqueue_nd_range(kernel, size, size, args=(x, ones, 0, 0), **options)

        await clq.wait_all([await launch(x) for x in xs])
        with held_driver() as entered:  # so that they reach it together
            await queue.enqueue_fill(own.empty(1, np.int32), 0)
            await anyio.to_thread.run_sync(entered.wait)
            before, bad = await launch(xs[0]), await launch(xs[1], 1 << 20)
            behind, beside = await launch(xs[2], wait_for=[bad]), await launch(xs[3])
        with fails_with(-14):
            await behind
        assert "mix_in: the driver refused" in str(bad.exception())
        assert [(await queue.read(x, wait_for=[before, beside]))[0] for x in xs] == [32, 1, 1, 32]


async def test_the_driver_chooses_the_local_size(ctx, queue):
    x, kernel = ctx.zeros(1, np.int32), ctx.program(SOURCE).kernel("group")
    await queue.enqueue_nd_range(kernel, (6, 10), args=[x])
    assert 60 % (await queue.read(x))[0] == 0


async def test_nothing_behind_a_failure_reaches_the_driver(ctx, queue):
    x = ctx.zeros(4, np.int32)
    await invalid(queue)
    assert_failed(await queue.enqueue_fill(x, 1), -14)
    assert not (await queue.read(x)).any()


async def test_more_than_the_device_allocates_is_refused(ctx, queue):
    huge = ctx.empty(queue.device.max_mem_alloc_size + 1, np.uint8)
    assert_failed(await queue.enqueue_fill(huge, 0), -4, "at most")
