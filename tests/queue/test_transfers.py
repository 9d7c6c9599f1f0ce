import numpy as np
import pytest
from numpy import s_

import clq
from tests.helpers import assert_failed, fails_with, ints, kernel
from tests.manual import manual_device

pytestmark = pytest.mark.every_loop
GRID = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
PAIR = np.dtype([("id", "u1"), ("mass", "f4")])


@pytest.fixture(params=["cpu", "separate memory"])
def ctx(request):
    return {"devices": ["cpu" if request.param == "cpu" else manual_device(separate=True, automatic=True)]}


async def test_a_write_copies_at_once_unless_it_borrows(ctx, queue):
    gate, array, x, y = ctx.user_event(), np.ones(4, np.int32), ints(ctx), ints(ctx)
    await queue.enqueue_write(x, array, wait_for=[gate])
    await queue.enqueue_write(y, array, copy=False)
    array[:] = 2
    gate.complete()
    assert [(await queue.read(each))[0] for each in (x, y)] == [1, 2]


async def test_offsets_count_elements_and_copies_convert(ctx, queue):
    x, out = ctx.zeros((2, 3), np.float32), np.empty(2, np.float32)
    await queue.enqueue_write(x, np.arange(6).reshape(3, 2).T)
    await queue.enqueue_write(x, [8, 9], offset=3)
    assert (await queue.read(x)).tolist() == [[0, 2, 4], [8, 9, 5]]
    assert await queue.read(x, out, offset=2) is out
    assert out.tolist() == [4, 8]
    assert (await queue.read(x, offset=4)).tolist() == [9, 5]


@pytest.mark.parametrize(
    ("dtype", "shape", "value"),
    [
        (np.uint64, 3, 2**64 - 1),
        (np.float16, 70_001, 1.5),
        (np.complex64, (), 1j),
        (np.int8, (300_000, 3), (1, -2, 3)),
        (PAIR, 100_000, (7, 2.5)),
        (bool, 5, True),
    ],
)
async def test_fills_and_copies_of_any_size(ctx, queue, dtype, shape, value):
    x, y, expected = ctx.empty(shape, dtype), ctx.empty(shape, dtype), np.empty(shape, dtype)
    expected[...] = value
    await queue.enqueue_fill(x, value)
    await queue.enqueue_copy(y, x)
    assert (await queue.read(y) == expected).all()


async def test_slices_and_views_share_memory(ctx, queue):
    x = ctx.zeros((4, 2), np.int32)
    await queue.enqueue_fill(x[1:][:-2].view(np.uint8), 1)
    await queue.enqueue_copy(x[3:], x[1:2])
    assert (await queue.read(x))[:, 0].tolist() == [0, 0x01010101, 0, 0x01010101]


async def test_empty_buffers_and_commands_are_allowed(ctx, queue):
    x = ctx.zeros((0, 3), np.int32)
    await queue.enqueue_fill(x, 1)
    await queue.enqueue_copy(x, ints(ctx)[2:2])
    await queue.enqueue_write(x, [])
    await queue.enqueue_nd_range(kernel(ctx, "add"), (0,), args=(x, 1))
    assert (await queue.read(x)).shape == (0, 3)


@pytest.mark.parametrize("region", [s_[1:], s_[:, 1:3], s_[1:3, -2:, 1:4], s_[:, :, 4:], s_[:, 2:2]], ids=str)
async def test_rectangles_do_what_numpy_does(ctx, queue, region):
    x, y, expected = ctx.buffer(GRID), ctx.zeros((4, 5, 5), np.int32), GRID.copy()
    assert np.array_equal(await (await queue.enqueue_read_rect(x, region)), GRID[region])
    corner = tuple(slice(size) for size in GRID[region].shape)
    await queue.enqueue_copy_rect(y, corner, x, region)
    await queue.enqueue_write_rect(x, region, -GRID[region])
    expected[region] *= -1
    assert np.array_equal(await queue.read(x), expected)
    copied = await queue.read(y)
    assert np.array_equal(copied[corner], GRID[region])
    assert copied.sum() == GRID[region].sum()


async def test_rectangles_side_by_side_do_not_overlap(ctx, queue):
    x = ctx.buffer(GRID[0])
    await queue.enqueue_copy_rect(x, s_[:, :2], x, s_[:, 3:])
    assert np.array_equal(await queue.read(x), GRID[0][:, [3, 4, 2, 3, 4]])


async def test_mistakes_fail_with_their_code_and_change_no_memory(ctx, queue):
    x, released, frozen = ctx.buffer(GRID[0]), ints(ctx), GRID[0].copy()
    released.release()
    frozen.flags.writeable = False
    read_only = ctx.buffer(frozen, copy=False)
    async with clq.open_context() as other:
        foreign = ints(other)
    for enqueue, code, cause in [
        (queue.enqueue_write(x, [1, 2], offset=19), -30, "out of bounds"),
        (queue.enqueue_write(x, [1], offset=-1), -30, "out of bounds"),
        (queue.enqueue_write(x, [1], offset=1.0), -30, "whole number"),
        (queue.enqueue_write(x, GRID[1].T), -30, "shape (5, 4)"),
        (queue.enqueue_write(x, GRID[1] / 2), -30, "float64"),
        (queue.enqueue_write(x, np.array([2**31])), -30, "do not fit"),
        (queue.enqueue_write(x, [[1], [2, 3]]), -30, "does not fit"),
        (queue.enqueue_write(x, GRID[:, 0], copy=False), -30, "C-contiguous"),
        (queue.enqueue_write(x, np.ones(4), copy=False), -30, "dtype"),
        (queue.enqueue_read(x, np.empty(21, np.int32)), -30, "out of bounds"),
        (queue.enqueue_read(x, np.empty((5, 4), np.int32).T), -30, "C-contiguous"),
        (queue.enqueue_read(x, np.empty((4, 5), np.float32)), -30, "dtype"),
        (queue.enqueue_read(x, frozen), -30, "read-only"),
        (queue.enqueue_read(x, [0] * 20), -30, "list"),
        (queue.enqueue_fill(x, 0.5), -30, "float"),
        (queue.enqueue_fill(x, 2**31), -30, "does not fit"),
        (queue.enqueue_fill(x, (1, 2, 3)), -30, "repeat"),
        (queue.enqueue_fill(x, None), -30, "NoneType"),
        (queue.enqueue_copy(x, x[1:]), -30, "bytes"),
        (queue.enqueue_copy(x[:2], x[1:3]), -8, "overlap"),
        (queue.enqueue_copy_rect(x, s_[:2, :2], x, s_[1:3, 1:3]), -8, "overlap"),
        (queue.enqueue_copy_rect(x, s_[:1, :2], x, s_[2:, :1]), -30, "shape"),
        (queue.enqueue_read_rect(x, s_[:, 2:6]), -30, "out of bounds"),
        (queue.enqueue_read_rect(x, s_[::2]), -30, "step"),
        (queue.enqueue_read_rect(x, s_[1]), -30, "slice"),
        (queue.enqueue_fill(released, 1), -38, "released"),
        (queue.enqueue_read(released[1:]), -38, "released"),
        (queue.enqueue_fill(foreign, 1), -38, "another context"),
        (queue.enqueue_copy(x, GRID[1]), -38, "NumPy array"),
        (queue.enqueue_fill(read_only, 1), -59, "read-only"),
        (queue.enqueue_copy(read_only.view(np.uint8), x), -59, "read-only"),
    ]:
        assert_failed(await enqueue, code, cause)
    for buffer in (x, read_only):
        assert np.array_equal(await queue.read(buffer), GRID[0])


async def test_a_mapping_lends_the_memory_and_holds_later_commands(ctx, queue):
    x = ints(ctx)
    await queue.enqueue_fill(x, 1)
    async with queue.map(x[1:]) as array:
        later = await queue.enqueue_read(x)
        with pytest.raises(RuntimeError, match="ordered after"):
            await later
        array += [1, 2, 3]
    assert (await later).tolist() == [1, 2, 3, 4]
    async with queue.map(x, write=False) as array:
        assert not array.flags.writeable


async def test_a_mapping_behind_a_failure_raises(ctx, queue):
    await queue.enqueue_host(int, "x")
    with fails_with(-14):
        async with queue.map(ints(ctx)):
            pytest.fail("the block ran")


async def test_a_structs_fields_are_converted_only_if_they_fit(ctx, queue):
    x, wide = ctx.zeros(1, [("id", "i4"), ("mass", "f4")]), [("id", "i8"), ("mass", "f8")]
    await queue.enqueue_write(x, np.array([(7, 0.5)], wide))
    assert_failed(await queue.enqueue_write(x, np.array([(2**40, 1.5)], wide)), -30, str(2**40), "int32")
    assert (await queue.read(x)).tolist() == [(7, 0.5)]
