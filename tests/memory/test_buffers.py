import array
import pickle

import numpy as np
import pytest

import clq
from clq.devices.host import MAX_SPARE_BYTES, Heap
from tests.helpers import fails_with, kernel

pytestmark = pytest.mark.every_loop


async def test_a_buffer_keeps_shape_and_dtype_in_c_order(ctx, queue):
    source = np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3))
    x = ctx.buffer(source)
    source[:] = 0
    assert (x.shape, x.dtype, x.nbytes, x.size, len(x)) == ((2, 3), np.int16, 12, 6, 2)
    assert (await queue.read(x.view(np.uint16))).ravel().tolist() == list(range(6))
    assert (x[-1:].shape, x[5:].shape, x.view(np.uint8).shape) == ((1, 3), (0, 3), (2, 6))


async def test_a_buffer_can_use_an_arrays_memory_however_aligned(ctx, queue):
    odd = np.zeros(4 * 100 + 1, np.uint8)[1:].view(np.int32)
    own = array.array("i", [0] * 100)
    for source in (odd, own):
        await (
            await queue.enqueue_nd_range(kernel(ctx, "add"), 100, args=(ctx.buffer(source, copy=False), 3))
        )
        assert list(source) == [3] * 100


async def test_a_memory_map_makes_a_read_only_buffer(ctx, queue, tmp_path):
    np.arange(4, dtype=np.int32).tofile(tmp_path / "data")
    x, y = ctx.buffer(np.memmap(tmp_path / "data", np.int32, "r"), copy=False), ctx.empty(4, np.int32)
    await queue.enqueue_nd_range(kernel(ctx, "move"), 4, args=(y, x))
    assert (await queue.read(y)).tolist() == [0, 1, 2, 3]
    with fails_with(-59):
        await (await queue.enqueue_nd_range(kernel(ctx, "move"), 4, args=(x, y)))


async def test_what_cannot_be_a_buffer_is_refused(ctx):
    x = ctx.zeros((2, 3), np.int16)
    for make, code, word in [
        (lambda: ctx.buffer(np.ones((2, 2)).T[:, :1].T[:, ::-1], copy=False), -30, "C-contiguous"),
        (lambda: ctx.buffer([1, 2], copy=False), -30, "list"),
        (lambda: ctx.buffer([[1], [1, 2]]), -30, "not an array"),
        (lambda: ctx.buffer(None), -30, "NoneType"),
        (lambda: ctx.zeros(1, object), -30, "object"),
        (lambda: ctx.zeros((2, -1), np.int8), -61, "shape"),
        (lambda: ctx.zeros(1 << 50, np.int8), -4, "no memory"),
        (lambda: ctx.empty((1 << 62, 1 << 62), np.int8), -4, "no memory"),
        (lambda: x[::2], -30, "step"),
        (lambda: x.view(np.int32), -30, "6 bytes"),
    ]:
        with fails_with(code, word):
            make()
    for misuse in (lambda: x[0.5], lambda: pickle.dumps(x), lambda: clq.Local(1.5)):
        with pytest.raises(TypeError):
            misuse()


def test_memory_is_aligned_and_large_blocks_do_not_alias_in_caches():
    heap = Heap()
    assert all(heap.allocate(size).address % 128 == 0 for size in (1, 1000, 1 << 17, 3 << 20))
    blocks = [heap.allocate(4 << 20) for _ in range(8)]
    assert len({block.address % 4096 for block in blocks}) == 8


def test_freed_memory_is_reused_but_not_while_an_array_has_it_nor_for_zeros():
    heap, size = Heap(), 1 << 20
    lent = heap.allocate(size).data[10:]
    lent[:] = 1
    heap.allocate(size).data[:] = 2
    assert (lent == 1).all()
    assert not heap.allocate(size + 1, zeroed=True).data.any()
    assert 2 in [block.data[size // 2] for block in [heap.allocate(size), heap.allocate(size)]]


def test_little_freed_memory_is_kept():
    heap = Heap()
    [heap.allocate(10 << 20) for _ in range(20)]
    assert 0 < sum(map(len, heap._spare)) <= MAX_SPARE_BYTES


async def test_rows_elements_and_reshapes_share_memory(ctx, queue):
    x = ctx.zeros(12, np.int32)
    grid = x.reshape(3, -1)
    views = grid[1], grid[-1, 1:3], grid[0][3], x.reshape((2, 6))[0, :1]
    for value, view in enumerate(views, 1):
        await queue.enqueue_fill(view, value)
    assert [(view.shape, view.ndim) for view in views] == [((4,), 1), ((2,), 1), ((), 0), ((1,), 1)]
    assert (await queue.read(grid)).tolist() == [[4, 0, 0, 3], [1, 1, 1, 1], [0, 2, 2, 0]]
    assert len(list(grid)) == 3 and await queue.read(grid[0, 3]) == 3
    assert (await queue.read(grid[2:, :])).tolist() == [[0, 2, 2, 0]]
    assert x.reshape(2, 3, 2)[1, :, :].shape == (3, 2)
    for mistake in (lambda: x.reshape(5), lambda: grid[:, 1], lambda: grid[:, :, :]):
        with pytest.raises(clq.Error, match="CL_INVALID_VALUE"):
            mistake()
    with pytest.raises(IndexError):
        grid[3]


async def test_an_element_is_a_buffer_to_a_launch_and_to_a_set(ctx, queue):
    x = ctx.zeros(3, np.int32)
    element, add = x[1], kernel(ctx, "add")
    for _ in range(2):
        await queue.enqueue_nd_range(add, 1, args=(element, 2))
    assert (await queue.read(x)).tolist() == [0, 4, 0]
    assert element in {element} and element != x and element != x[1]


@pytest.mark.parametrize(
    "attempt",
    [
        "np.asarray(x)",
        "np.sum(x)",
        "x + x",
        "2 * x",
        "np.float32(2) * x",
        "x > 0",
        "float(x[0])",
        "x[[0]]",
        "x & 1",
        "~x",
        "not x[0]",
        "x[0] == 0",
        "0.0 != x.reshape(2, 2)[1, 1]",
        "any(x)",
        "sum(x[0])",
    ],
)
async def test_what_a_numpy_user_tries_first_says_what_to_write(ctx, attempt):
    with pytest.raises(TypeError, match=r"queue\.read"):
        eval(attempt, {"np": np, "x": ctx.zeros(4, np.float32)})
