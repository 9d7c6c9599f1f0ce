"""Which bytes of a buffer are unset, across launches and transfers."""

import random
import warnings

import numpy as np
import pytest

import clq

SOURCE = """
kernel void look(global uchar *to, global const uchar *of) { to[get_global_id(0)] = of[get_global_id(0)]; }
kernel void set(global uchar *x, int step) { x[get_global_id(0) * step] = 1; }
"""


class Checker:
    def __init__(self, ctx, queue):
        self.program = ctx.program(SOURCE, options="-clq-sanitize")
        self.look, self.set = self.program.kernel("look"), self.program.kernel("set")
        self._ctx, self._queue = ctx, queue

    async def first_unset(self, buffer):
        """Its index, or None."""
        args = self._ctx.empty(len(buffer), np.uint8), buffer
        with warnings.catch_warnings():
            warnings.simplefilter("error", clq.UninitializedWarning)
            try:
                await (await self._queue.enqueue_nd_range(self.look, len(buffer), args=args))
            except clq.KernelFault as fault:
                return int(str(fault).partition("work-item (")[2].partition(",")[0])
        return None


async def test_writes_count_before_any_program_is_sanitized(ctx, queue):
    x = ctx.empty(100, np.uint8)
    await queue.enqueue_write(x[:30], np.ones(30, np.uint8))
    await (await queue.enqueue_fill(x[31:], 1))
    assert await Checker(ctx, queue).first_unset(x) == 30


@pytest.mark.slow
async def test_what_nothing_follows_counts_as_written(ctx, queue):
    checker, buffers = Checker(ctx, queue), [ctx.empty(8, np.uint8) for _ in range(4)]
    await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("set"), 1, args=(buffers[0], 1))
    await queue.enqueue_host(lambda array: array.fill(1), clq.Writes(buffers[1]))
    async with queue.map(buffers[2]) as array:
        array[:] = 1
    await queue.read(buffers[3])
    assert [await checker.first_unset(each) for each in buffers] == [None, None, None, 0]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
async def test_random_commands_against_a_flag_for_each_byte(ctx, queue, seed):
    rng, checker, size = random.Random(seed), Checker(ctx, queue), 3 * 4096 + 77
    buffers = [ctx.empty(size, np.uint8), ctx.empty(size, np.uint8), ctx.zeros(size, np.uint8)]
    is_set = np.array([[False] * size, [False] * size, [True] * size])

    def part(length):
        start = min(rng.choice([0, 4096, size, rng.randrange(size)]), size - length)
        return slice(start, start + length)

    for _ in range(60):
        length = rng.choice([1, 63, 64, 4096, size, rng.randrange(1, size)])
        (to, of), here, there = rng.sample(range(3), 2), part(length), part(length)
        action, step = rng.choice(["fill", "copy", "copy", "set", "look", "look"]), rng.choice([1, 1, 3])
        if action == "fill":
            await queue.enqueue_fill(buffers[to][here], 1)
            is_set[to, here] = True
        elif action == "copy":
            await queue.enqueue_copy(buffers[to][here], buffers[of][there])
            is_set[to, here] = is_set[of, there]
        elif action == "set":
            await queue.enqueue_nd_range(checker.set, -(-length // step), args=(buffers[to][here], step))
            is_set[to, here][::step] = True
        else:
            first = next(iter(np.flatnonzero(~is_set[of, there])), None)
            assert await checker.first_unset(buffers[of][there]) == first
