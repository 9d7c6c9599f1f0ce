"""What is learnt of a kernel outlives its program and process, and reaches launches that are under way."""

import pickle
import uuid
import warnings

import attrs
import numpy as np
import pytest
import trio

import clq
from clq.compiler import service
from clq.compiler.service import tasks
from clq.devices.cpu import encoding, history, variants
from clq.program.executor import BuildExecutor
from clq.system import cache

ITEMS = 1 << 18


@pytest.fixture
def source():
    """No history has it."""
    return f"kernel void k{uuid.uuid4().hex}(global int *x, int by) {{ x[get_global_id(0)] += by; }}"


@pytest.fixture(autouse=True)
def soon_hot(monkeypatch):
    for name in ("HOT_NS", "VERY_HOT_NS", "STEADY_NS"):
        monkeypatch.setattr(variants, name, 1)


def kernel_of(ctx, source):
    return ctx.program(source).kernel(source.split()[2].partition("(")[0])


async def executable_of(kernel):
    await kernel.info()
    return kernel._executable(kernel.program.devices[0]).value


def is_optimized(executable):
    return len(executable._installed()) > 1


async def add_one(queue, kernel, x, times=8):
    for _ in range(times):
        await queue.enqueue_nd_range(kernel, x.shape, args=(x, 1))
    await queue.finish()
    return times


async def test_programs_made_anew_get_hot_together_and_a_new_process_starts_hot(ctx, queue, source):
    x, total = ctx.zeros(ITEMS, np.int32), 0
    while not is_optimized(await executable_of(kernel := kernel_of(ctx, source))):
        total += await add_one(queue, kernel, x)
        del kernel
        await trio.sleep(0.05)
    while not pickle.loads(cache.load((await executable_of(kernel))._history._key))[0]:
        await trio.sleep(0.01)
    history._shared.cache_clear()  # Only the disk is left.
    async with clq.open_context() as other:
        kernel, y = kernel_of(other, source), other.zeros(ITEMS, np.int32)
        executable = await executable_of(kernel)
        (build,) = executable._history.builds
        loaded = build.last_used[0]
        await add_one(other.queue(), kernel, y, 1)
        assert build.last_used[0] > loaded and (await other.queue().read(y) == 1).all()
        assert not is_optimized(
            await executable_of(ctx.program(source, options="-clq-strict").kernel(kernel.name))
        )
    assert (await queue.read(x) == total).all()


async def test_a_build_that_two_contexts_did_not_live_to_see_is_awaited_by_the_third(source, monkeypatch):
    async def never(*_):
        begun.set()
        await trio.sleep_forever()

    monkeypatch.setattr(BuildExecutor, "generate_later", never)
    for _ in range(2):
        begun = trio.Event()
        async with clq.open_context() as ctx:
            kernel, x, queue = kernel_of(ctx, source), ctx.zeros(ITEMS, np.int32), ctx.queue()
            while not begun.is_set():
                await add_one(queue, kernel, x)
            assert not is_optimized(await executable_of(kernel))
        history._shared.cache_clear()
    monkeypatch.setattr("clq.devices.cpu.executable._CATCH_UP_SECONDS", 100)
    async with clq.open_context() as ctx:
        assert is_optimized(await executable_of(kernel_of(ctx, source)))


async def test_old_variants_make_way_for_new_ones_but_the_general_one_stays(ctx, queue, source, monkeypatch):
    monkeypatch.setattr(history, "MAX_BUILDS", 3)
    monkeypatch.setattr(variants, "_MAX_DOUBLINGS", 0)
    monkeypatch.setattr("clq.devices.cpu.executable._SAMPLE_NS", 1)
    # The code that knows least stands in for each variant, so only one is compiled.
    call = service.call
    monkeypatch.setattr(
        service,
        "call",
        lambda function, args, *rest, **more: call(
            function, (*args[:2], None) if function is tasks.cpu_code else args, *rest, **more
        ),
    )
    kernel = kernel_of(ctx, source)
    executable = await executable_of(kernel)

    def sizes():
        return [dict(build.facts.words).get(0) for build in executable._history.builds]

    for size in range(ITEMS, ITEMS + 14):
        x, total = ctx.zeros(size, np.int32), 0
        while size not in sizes():
            total += await add_one(queue, kernel, x)
        assert (await queue.read(x) == total).all()
    assert sizes() == [None, size - 1, size]
    assert len(executable._installed()) == 4 and len(executable._variants) <= 6


LONG = """kernel void k{}(global uint *x, volatile global int *turns) {{
    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    uint sum = 0;
    for (int turn = 0; turn < *turns; turn++) sum = sum * 3 + turn;
    x[i] += 1 + (sum == 7 && i == -1);
}}"""


async def test_a_long_launch_moves_to_the_code_that_is_built_for_it(ctx, queue):
    kernel, turns = kernel_of(ctx, LONG.format(uuid.uuid4().hex)), np.array([200_000], np.int32)
    executable, x = await executable_of(kernel), ctx.zeros((4001, 1003), np.uint32)
    launch = await queue.enqueue_nd_range(kernel, x.shape[::-1], args=(x, ctx.buffer(turns, copy=False)))
    while not (is_optimized(executable) and executable._variants[executable._installed()[1]].is_running):
        assert not launch.done
        await trio.sleep(0.01)
    turns[0] = 0
    assert (await queue.read(x) == 1).all()


@pytest.mark.parametrize("fault", [None, 0, 4095])
async def test_both_builds_of_a_launch_name_their_own_faults(fault):
    source = """kernel void k(global int *x, global const int *y, int flag, int fault) {
        int i = get_global_id(0);
        if (flag) x[i] = y[i + 3] + y[i + 5];
        if (i == 0) x[i] = y[-1];
        if (i == 4095) x[i] = y[1 << 20];
        if (i == fault) x[-7] = 1;
    }"""
    async with clq.open_context([attrs.evolve(clq.get_devices()[0], compute_units=1)]) as ctx:
        kernel, x = ctx.program(source, options="-clq-eager").kernel("k"), ctx.zeros(4096, np.int32)
        record = (await executable_of(kernel))._record
        encoding.KernelHead.from_buffer(record).starts_quick = True
        args = x, ctx.zeros(8, np.int32), 0, -1 if fault is None else fault
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                await (await ctx.queue().enqueue_nd_range(kernel, x.shape, args=args))
                error = None
            except clq.KernelFault as failure:
                error = str(failure)
    reads = {each.lineno: str(each.message) for each in caught}
    assert list(reads) == ([4] if fault == 0 else [4, 5])
    assert "index -1 of argument 1" in reads[4] and (
        fault == 0 or f"index {1 << 20} of argument 1" in reads[5]
    )
    assert (
        error is None
        if fault is None
        else f"work-item ({fault}, 0, 0) wrote out of bounds: index -7" in error
    )
