"""Mistakes other than a bad index: none may crash or hang the process."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import trio

import clq
from tests.compiler.cpu.paths import EAGER, ONE_AT_A_TIME, PATHS, QUICK

on_every_path = pytest.mark.parametrize("path", PATHS, ids=str)


def kernel(body):
    return f"kernel void k(global int *x) {{ int i = get_global_id(0);\n{body} }}"


@on_every_path
async def test_division_never_traps(path):
    source = """kernel void k(global int4 *ints, global long4 *longs, int zero, int minus_one) {
        int i = get_global_id(0), a = ints[i].x, b = ints[i].y; long c = longs[i].x, d = longs[i].y;
        ints[i] = (int4)(a / b, a % b, (uint)a / zero, INT_MIN / minus_one + a / 0);
        longs[i] = (long4)(c / d, c % d, (ulong)c % d, LONG_MIN % minus_one); }"""
    ints, longs = (
        np.array([[7, 0, 0, 0], [np.iinfo(type).min, -1, 0, 0], [7, 2, 0, 0]], type)
        for type in (np.int32, np.int64)
    )
    await path.run(source, (3,), ints, longs, 0, -1)
    assert ints[:, :2].tolist() == [[7, 0], [-(2**31), 0], [3, 1]]
    assert longs[:, :2].tolist() == [[7, 0], [-(2**63), 0], [3, 1]]


@on_every_path
async def test_misaligned_accesses_work(path):
    source = """kernel void k(global uchar *to, global uchar *from) {
        int i = get_global_id(0);
        uchar own[40];
        *(uint8 *)(own + i % 7) = ((global uint8 *)(from + 1))[i];
        ((global uint8 *)(to + 3))[i] = *(uint8 *)(own + i % 7);
        atomic_add((global int *)(to + 3 + 32 * i), 1); }"""
    data = np.arange(32 * 20 + 1, dtype=np.uint32).astype(np.uint8) % 200
    copy = np.zeros(data.size + 2, np.uint8)
    await path.run(source, (20,), copy, data)
    data[1::32] += 1
    assert copy[3:].tolist() == data[1:].tolist()


@on_every_path
async def test_what_has_no_value_is_zero(path):
    source = "int nothing(int i) { if (i < 0) return 1; }" + kernel("""
        int plain, array[50]; local int shared[4]; struct { float f; long l; } s;
        if (plain) x[i] = 9;
        x[i] += array[i % 50] + shared[i & 3] + nothing(i) + s.l;
        barrier(CLK_LOCAL_MEM_FENCE);
        array[(i + 4) % 50] = shared[i & 3] = 9;""")
    x = np.ones(64, np.int32)
    await path.run(source, x.shape, x, local_size=(4,))
    assert (x == 1).all()


PARTIAL_BARRIERS = [
    (ONE_AT_A_TIME, "if (i != 3) barrier(CLK_LOCAL_MEM_FENCE);"),
    (QUICK, "if (i < 16) barrier(CLK_LOCAL_MEM_FENCE);"),
    (QUICK, "if (i == 3) return; barrier(CLK_LOCAL_MEM_FENCE);"),
    (QUICK, "if (i < 16) barrier(CLK_LOCAL_MEM_FENCE); else barrier(CLK_GLOBAL_MEM_FENCE);"),
    (EAGER, "for (int n = 0; n <= i / 8; n++) barrier(CLK_LOCAL_MEM_FENCE);"),
]


@pytest.mark.parametrize(("path", "body"), PARTIAL_BARRIERS, ids=str)
async def test_a_barrier_that_part_of_a_group_reaches_is_a_fault(path, body):
    with pytest.raises(
        clq.KernelFault, match=r":2:\d+: only part of the work-group of .* reached this barrier"
    ):
        await path.run(kernel(body), (32,), np.zeros(1, np.int32), local_size=(32,))


@pytest.mark.parametrize("count", ["(4 << 20) + 1", "1L << 33"])
async def test_too_much_private_memory_is_a_fault(count):
    with pytest.raises(clq.KernelFault, match=r":2:\d+: a work-item needs \d+ bytes of private memory"):
        await QUICK.run(kernel(f"int a[{count}]; a[x[0]] = 1; x[0] = a[i];"), (1,), np.zeros(1, np.int32))


ENDLESS = [
    (ONE_AT_A_TIME, "while (1) {}"),
    (QUICK, "for (uint n = i; n >= 0; n--) x[1] += n;"),
    (EAGER, "for (uchar n = 0; n < 300; n++) barrier(CLK_LOCAL_MEM_FENCE);"),
    (QUICK, "if (i & 1) goto b; a: x[1]++; b: x[2]++; goto a;"),
    (QUICK, "while (atomic_cmpxchg(x + 1, 5, 6) != 5) {}"),
    (
        EAGER,
        "for (int n = 0; n < 999; n++) " * 5 + "x[1] ^= n;",
    ),
]


async def start(ctx, queue, body, options="", size=64):
    """Returns once the kernel runs."""
    flags = np.zeros(3, np.int32)
    built = ctx.program(kernel(f"atomic_or(x, 1); {body}"), options=f"-w {options}").kernel("k")
    event = await queue.enqueue_nd_range(built, (size,), (32,), args=(ctx.buffer(flags, copy=False),))
    while not flags[0]:
        await trio.sleep(0.002)
    return event


@pytest.mark.parametrize(("path", "body"), ENDLESS, ids=str)
async def test_cancel_stops_an_endless_kernel(path, body):
    async with path.open_context() as ctx:
        event = await start(ctx, ctx.queue(), body, path.options)
        assert event.cancel()
        with pytest.raises(clq.CommandCancelled):
            await event


@pytest.mark.parametrize(
    ("body", "options", "size"), [("", "", 1 << 50), ("while (1) {}", "-clq-unchecked", 64)]
)
async def test_a_timeout_round_a_queue_stops_its_kernel(ctx, body, options, size):
    with trio.CancelScope() as timeout:
        async with ctx.queue() as queue:
            event = await start(ctx, queue, body, options, size)
            timeout.relative_deadline = 0.01
    assert timeout.cancelled_caught
    assert isinstance(event.exception(), clq.CommandCancelled)
    assert await ctx.queue().read(ctx.zeros(1, np.int32)) == [0]


async def test_a_timeout_round_a_context_stops_its_kernel():
    with trio.CancelScope() as timeout:
        async with clq.open_context(["cpu"]) as ctx:
            event = await start(ctx, ctx.queue(), "while (1) {}")
            timeout.relative_deadline = 0.01
    assert isinstance(event.exception(), clq.CommandCancelled)


async def test_a_fault_stops_the_work_items_that_would_never_end():
    with pytest.raises(clq.KernelFault):
        await QUICK.run(kernel("x[i + 1] = 1; while (1) {}"), (4,), np.zeros(1, np.int32))


STUCK = """
import clq, trio
from tests.compiler.cpu.test_survival import start

async def main():
    async with clq.open_context(["cpu"]) as ctx:
        event = await start(ctx, ctx.queue(), "while (1) {}")
        print("running", flush=True)
        await event

trio.run(main)
"""


def test_ctrl_c_ends_a_program_that_is_stuck_in_a_kernel(pytestconfig):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STUCK], cwd=pytestconfig.rootpath, **pipes) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            _, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert errors.splitlines()[-1] == "KeyboardInterrupt"
    assert "ExceptionGroup" not in errors
