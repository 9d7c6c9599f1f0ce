"""Images and samplers on the host: what they accept, and how commands take them."""

import numpy as np
import pytest

import clq

pytestmark = pytest.mark.every_loop

SOURCE = """
__kernel void k(__global float *out, read_only image2d_t picture, sampler_t sampler) {
    *out = read_imagef(picture, sampler, (float2)(1, 0)).x;
}"""


@pytest.mark.parametrize(
    ("array", "options", "code", "words"),
    [
        (np.zeros((2, 2)), {}, -10, "not float64; convert it"),
        (np.zeros((2, 2), "f4"), {"normalized": True}, -10, "leave out `normalized`"),
        (np.zeros((2, 2, 3), "u1"), {}, -10, "add an alpha channel"),
        (np.zeros((2, 2, 9), "u1"), {}, -10, "is `kind` right"),
        (np.zeros(4, "f4"), {}, -40, "height, width"),
        (np.zeros((0, 4), "f4"), {}, -40, "along each axis"),
        (np.broadcast_to(np.uint8(0), (1 << 16, 1 << 16)), {}, -40, "in all"),
        (np.zeros((2, 2), "f4"), {"kind": "cube"}, -30, "'2d_array'"),
        (np.zeros((2, 2, 4), "f4"), {"order": "bgra"}, -39, "of one byte"),
    ],
)
async def test_an_unfit_array_is_refused_with_the_cause(ctx, array, options, code, words):
    with pytest.raises(clq.Error, match=words) as caught:
        ctx.image(array, **options)
    assert caught.value.code == code


def test_a_sampler_lists_its_choices():
    with pytest.raises(clq.Error, match="'mirrored_repeat', not 'wrap'"):
        clq.Sampler(addressing="wrap")


async def test_the_array_is_copied_whatever_its_strides_and_byte_order(ctx, queue):
    array = np.arange(6, dtype=">f4").reshape(2, 3).T
    picture, out = ctx.image(array), ctx.zeros(1, np.float32)
    array[...] = 0
    await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("k"), 1, args=(out, picture, clq.Sampler()))
    picture.release()
    assert await queue.read(out) == 3


async def test_transfers_take_images(ctx, queue):
    picture, flat = ctx.image(np.zeros((2, 3, 2), "i2")), ctx.zeros(12, "i2")
    await queue.enqueue_fill(picture, (1, 2))
    await queue.enqueue_write_rect(picture, np.s_[1:, 1:], np.full((1, 2, 2), 7))
    await queue.enqueue_copy(flat, picture)
    assert (await queue.read(flat)).tolist() == [1, 2] * 4 + [7] * 4
    await queue.enqueue_write(picture, np.arange(12).reshape(2, 3, 2))
    assert (await queue.read(picture))[1, 2].tolist() == [10, 11]


async def test_wrong_arguments_fail_the_event(ctx, queue):
    kernel, out, sampler = ctx.program(SOURCE).kernel("k"), ctx.zeros(1, np.float32), clq.Sampler()
    picture, line, released = (ctx.image(np.zeros((2, 2), "f4"), kind=kind) for kind in ("2d", "1d", "2d"))
    released.release()
    for args, code, words in [
        ((out, line, sampler), -38, "a 2d image"),
        ((out, out, sampler), -38, "ctx.image"),
        ((out, None, sampler), -38, "picture"),
        ((out, released, sampler), -38, "released"),
        ((picture, picture, sampler), -38, "clq.Buffer"),
        ((out, picture, 0), -41, "clq.Sampler"),
    ]:
        error = (await queue.enqueue_nd_range(kernel, 1, args=args)).exception()
        assert error.code == code and words in str(error)
