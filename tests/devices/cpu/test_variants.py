import errno
import struct
import warnings
from collections import Counter
from itertools import cycle, islice

import attrs
import numpy as np
import pytest
import trio

import clq
from clq.compiler import abi
from clq.compiler.abi import Facts
from clq.compiler.signature import DataType, Kind, Parameter, Signature
from clq.devices.cpu import variants
from clq.devices.cpu.device import CpuDevice
from clq.devices.cpu.history import History
from clq.devices.cpu.variants import Tuner
from clq.system.shortage import Shortage
from tests.helpers import KERNELS, ints

MS = 1_000_000
INT = DataType("int", 4, "i4")
SIGNATURE = Signature("k", (Parameter("x", "", Kind.GLOBAL, INT), Parameter("n", "", Kind.VALUE, INT)))


def shape(size, n=0, group=16, disjoint=True):
    block = abi.HEADER.pack(size, 1, 1, group, 1, 1, 0, 0, 0, 1, 0, 0, 0) + struct.pack(
        "5Q", 0, *[4 * size] * 2, 0, n
    )
    return Tuner(SIGNATURE).facts_of(block, disjoint)


def without(facts, *offsets):
    return Facts(tuple(word for word in facts.words if word[0] not in offsets), facts.disjoint)


SIZES, N = (0, 112, 120), 136


def builds(samples, ns=MS):
    tuner, built = Tuner(SIGNATURE), []
    for sample in samples:
        if facts := tuner.observe(sample, ns):
            tuner.plan(facts, is_built=True)
            built.append(facts)
    return built


def test_addresses_are_never_facts():
    facts = Tuner(SIGNATURE).facts_of(np.arange(18, dtype=np.uint64).tobytes(), True)
    assert [value for _, value in facts.words] == [*range(10), 14, 15, 17]


def test_only_a_hot_kernel_is_built_again():
    assert builds([shape(2)] * 9) == builds([shape(2)], 40 * MS) == []
    assert builds([shape(2)] * 999) == builds([shape(2)], 50 * MS) == [shape(2)]


@pytest.mark.parametrize("ns", [MS, 20 * MS])
def test_alternating_shapes_get_a_general_variant_and_then_one_each(ns):
    shapes = [shape(2), shape(3), shape(4)]
    general, *others = builds(islice(cycle(shapes), 3000), ns)
    assert general == without(shape(2), *SIZES) and Counter(others) == Counter(shapes)


def test_long_code_runs_longer_before_it_is_specialized():
    def launches_until_specialized(code_bytes):
        tuner = Tuner(SIGNATURE)
        tuner.plan(without(shape(2), *SIZES), is_built=True)
        tuner.note_length(code_bytes)
        return next(count for count in range(10_000) if tuner.observe(shape(2), MS))

    assert launches_until_specialized(1000) == launches_until_specialized(30_000) < 200
    assert launches_until_specialized(50_000) > 2000


def test_fifty_sizes_in_turn_share_one_variant():
    assert builds(shape(2 + n % 50, 7) for n in range(3000)) == [without(shape(2, 7), *SIZES)]


def test_a_word_that_keeps_changing_is_dropped():
    assert builds(shape(7, n) for n in range(3000)) == [without(shape(7), N)]


def test_a_new_size_falls_back_on_a_variant_for_any_size_and_then_gets_its_own():
    built = builds(shape(size, n) for size in (2, 3, 4) for n in range(500))
    assert built == [
        without(shape(2), N),
        without(shape(2), N, *SIZES),
        *(without(shape(n), N) for n in (3, 4)),
    ]


def test_a_kernel_leaves_its_quick_build_for_good_after_a_few_changes():
    changes = [(2,), (3,), (3, 1), (3, 1, 8), (3, 1, 8, False), (4, 2, 4, False), (5, 3, 2)]
    built = builds(shape(*each) for each in changes for _ in range(10))
    assert len(built) == 5 and built[-1] == without(shape(2, disjoint=False), *SIZES, N, abi.LOCAL_SIZE)
    offsets = [
        Facts(tuple((at, 5 if at == 48 + 8 * axis else word) for at, word in shape(9).words))
        for axis in range(3)
    ]
    built = builds(each for each in [*(shape(*each) for each in changes), *offsets] for _ in range(10))
    assert len(built) == 6 and built[-1] == Facts()


def test_a_launch_that_fails_the_precondition_gets_a_variant_without_one():
    samples = [attrs.evolve(shape(2 + n % 50), admitted=n < 100) for n in range(1000)]
    first, plain = builds(samples)
    assert first.admitted and first.example == samples[9].words
    assert plain == without(shape(2), *SIZES) and not plain.example


def test_ever_new_shapes_are_built_ever_more_seldom():
    assert len(builds((shape(2 + n // 20) for n in range(2000)), 10 * MS)) < 15


@pytest.fixture(autouse=True)
def no_history(monkeypatch):
    """Each kernel starts as if it had never run."""
    monkeypatch.setattr(
        CpuDevice, "_history", lambda self, request, target: History("0" * 64, request.signature)
    )


def executable_of(kernel, queue):
    return kernel._executable(queue.device).value


async def test_a_variant_serves_only_launches_for_which_its_facts_hold(ctx, queue):
    source = """__kernel void twice(__global int *to, __global const int *from, int by) {
        to[get_global_id(0)] = from[get_global_id(0)] + by;
        to[get_global_id(0)] += from[get_global_id(0)];
    }"""
    twice = ctx.program(source, options="-clq-eager").kernel("twice")
    x, y = ints(ctx, 64), ctx.buffer(np.ones(64, np.int32))
    await (await queue.enqueue_nd_range(twice, 64, args=(x, y, 1)))
    assert len(executable_of(twice, queue)._variants) == 2
    await queue.enqueue_nd_range(twice, 64, args=(x, y, 2))
    await queue.enqueue_nd_range(twice, 32, args=(x, y, 1))
    assert (await queue.read(x)).tolist() == [3] * 32 + [4] * 32
    await queue.enqueue_nd_range(twice, 64, args=(y, y, 1))
    assert (await queue.read(y)).tolist() == [4] * 64
    with pytest.raises(clq.KernelFault), warnings.catch_warnings(action="ignore"):
        await (await queue.enqueue_nd_range(twice, 64, args=(x[:60], y, 1)))


@pytest.mark.parametrize("recorded", [False, True])
async def test_a_hot_kernel_gets_a_variant_in_the_background(ctx, queue, monkeypatch, recorded):
    monkeypatch.setattr(variants, "HOT_NS", 1)
    add, x, graph, count = ctx.program(KERNELS).kernel("add"), ints(ctx, 1 << 20), queue.record(), 0
    await graph.enqueue_nd_range(add, x.shape, args=(x, 1))
    after = 3
    while after:
        await (queue.enqueue_graph(graph) if recorded else queue.enqueue_nd_range(add, x.shape, args=(x, 1)))
        await queue.finish()
        count += 1
        after -= len(executable_of(add, queue)._variants) > 1
        await trio.sleep(0.02)
    assert (await queue.read(x) == count).all()


def test_a_withdrawn_variant_is_planned_again_after_ever_longer_waits():
    tuner, times = Tuner(SIGNATURE), []
    for time in range(1000):
        if facts := tuner.observe(shape(1), MS):
            times.append(time + 1)
            tuner.withdraw(facts)
    assert times == [10, 60, 230, 880]


@pytest.mark.parametrize("action", ["always", "error"])
async def test_a_specialized_build_that_fails_warns_once_and_a_shortage_passes(
    ctx, queue, monkeypatch, action
):
    monkeypatch.setattr(variants, "HOT_NS", 1)
    add, x, count = ctx.program(KERNELS).kernel("add"), ints(ctx, 1 << 20), 0
    await add.info()
    executable = executable_of(add, queue)
    failures, generate = [Shortage(errno.EMFILE, "testing"), MemoryError()], executable.program.generate

    async def fail_twice(*args):
        if failures:
            raise failures.pop(0)
        return await generate(*args)

    executable.program.generate_later = fail_twice
    with warnings.catch_warnings(record=True, action=action) as caught:
        while len(executable._variants) == 1:
            await (await queue.enqueue_nd_range(add, x.shape, args=(x, 1)))
            count += 1
            await trio.sleep(0.01)
    assert (await queue.read(x) == count).all()
    assert len(caught) == (action == "always")
    assert all("add: the specialized build failed" in str(each.message) for each in caught)
    assert (
        "ran out of file descriptors" in add.program.build_log() and "MemoryError" in add.program.build_log()
    )
    assert add.program.build_status() is clq.BuildStatus.SUCCESS
