import array
import ctypes
import mmap

import numpy as np
import pytest

from tests.helpers import assert_failed, fails_with, kernel

pytestmark = pytest.mark.every_loop


class Modern:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype, copy=copy)


class WithoutCopyKeyword(Modern):
    def __array__(self, dtype=None):
        return self.values


class Copying(Modern):
    def __array__(self, dtype=None):
        return self.values.copy()


class DLPack:
    def __init__(self, values, device=1):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, lambda: (device, 0)


class DLPackAndCopies(DLPack):
    def __init__(self, values):
        self.__dlpack__, self.__array__ = values.__dlpack__, values.copy


class Interface:
    def __init__(self, values):
        self.values, self.__array_interface__ = values, values.__array_interface__


SHARING = {
    "memoryview": memoryview,
    "ctypes": lambda values: (ctypes.c_int32 * 4).from_buffer(values),
    "__array__": Modern,
    "old __array__": WithoutCopyKeyword,
    "__array_interface__": Interface,
    "DLPack": DLPack,
    "DLPack and a copying __array__": DLPackAndCopies,
}


@pytest.mark.parametrize("wrap", SHARING.values(), ids=SHARING)
async def test_each_protocol_is_copied_or_shared_as_asked(ctx, queue, wrap):
    values, out = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    copied, shared = ctx.buffer(wrap(values)), ctx.buffer(wrap(values), copy=False)
    await (await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=(shared, 10)))
    assert list(values) == [10, 11, 12, 13] and list(await queue.read(copied)) == [0, 1, 2, 3]
    await queue.enqueue_write(copied, wrap(values))
    await queue.read(copied, wrap(out))
    assert list(out) == [10, 11, 12, 13]
    async with queue.map(shared) as mapped:
        assert np.shares_memory(mapped, values)


async def test_the_standard_librarys_buffers_keep_their_types(ctx, queue):
    sources = {"f8": array.array("d", [1, 2]), "u1": bytearray(b"\1\2")}
    for code, source in sources.items():
        buffer = ctx.buffer(source, copy=False)
        await (await queue.enqueue_fill(buffer, 7))
        assert buffer.dtype == code and list(source) == [7, 7]
    assert ctx.buffer(mmap.mmap(-1, 16), copy=False).shape == (16,)
    assert_failed(await queue.enqueue_fill(ctx.buffer(b"\1\2", copy=False), 7), -59)


async def test_plain_bytes_are_written_as_they_are_whatever_holds_them(ctx, queue):
    raw, pages = np.int32([1, -2]).tobytes(), mmap.mmap(-1, 8)
    pages[:] = raw
    for source in (raw, bytearray(raw), memoryview(b"head" + raw)[4:], pages):
        x = ctx.zeros(8, np.int32)
        await queue.enqueue_write(x, source)
        assert list(await queue.read(x[:3])) == [1, -2, 0]


async def test_what_cannot_be_shared_is_refused_with_the_reason(ctx, queue):
    values = np.arange(4, dtype=np.int32)
    assert list(await queue.read(ctx.buffer(Copying(values)))) == [0, 1, 2, 3]
    for source, words in [
        (Copying(values), "only copies"),
        ([1, 2], "list"),
        (DLPack(values[::2]), "strides"),
    ]:
        with fails_with(-30, words):
            ctx.buffer(source, copy=False)
    with fails_with(-30, "not the CPU's"):
        ctx.buffer(DLPack(values, device=2))
    with pytest.raises(TypeError, match=r"queue\.read or queue\.map"):
        np.asarray(ctx.buffer(values))
