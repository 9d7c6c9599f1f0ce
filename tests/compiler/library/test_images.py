"""The image functions against a model of the specification's addressing, filtering and formats."""

import math
from itertools import product

import numpy as np
import pytest
import trio

import clq
from tests.compiler.library.support import CL3, assert_same, run

MODES = ["none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"]
# The shape of the pixels, the axes that a sampler applies to, and the coordinates of a float4 or int4.
KINDS = {
    "1d": ((4,), 1, "x"),
    "1d_array": ((3, 4), 1, "xy"),
    "2d": ((8, 4), 2, "xy"),
    "2d_array": ((3, 8, 4), 2, "xyzw"),
    "3d": ((2, 8, 4), 3, "xyzw"),
}


def taps(s, size, normalized, mode, linear):
    """The indices and weights along one axis."""
    if mode == "repeat":
        s -= math.floor(s)
    elif mode == "mirrored_repeat":
        s = abs(s - 2 * round(s / 2))
    u = (s * size if normalized else s) - 0.5 * linear
    first = math.floor(u)
    for index, weight in [(first, 1 - (u - first)), (first + 1, u - first)] if linear else [(first, 1)]:
        if mode == "repeat":
            yield index % size, weight
        else:
            yield index if mode == "clamp" else min(max(index, 0), size - 1), weight


def sample(pixels, axes, at, sampler):
    if pixels.ndim - 1 > axes:
        pixels = pixels[min(max(round(at[axes]), 0), len(pixels) - 1)]
    sizes = pixels.shape[-2::-1]
    colour = np.zeros(4)
    for corner in product(*(taps(at[axis], sizes[axis], *sampler) for axis in range(axes))):
        indices, weights = zip(*corner, strict=True)
        if all(0 <= index < size for index, size in zip(indices, sizes, strict=True)):
            colour += math.prod(weights) * pixels[indices[::-1]]
    return colour


async def launch_each(source, launches):
    """Runs `k` on a new output and each launch's arguments, which may be functions of the context."""
    results = []
    async with clq.open_context(["cpu"]) as ctx:
        queue, kernel = ctx.queue(), ctx.program(source).kernel("k")
        for count, output, *rest in launches:
            args = [argument(ctx) if callable(argument) else argument for argument in (output, *rest)]
            await queue.enqueue_nd_range(kernel, (count,), args=args)
            results.append(await queue.read(args[0]))
    return results


def buffer(array):
    return lambda ctx: ctx.buffer(array)


def image(array, **options):
    return lambda ctx: ctx.image(array, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_every_addressing_and_filter_mode(kind):
    shape, axes, lanes = KINDS[kind]
    source = f"""
    __kernel void k(__global float4 *at, read_only image{kind}_t picture, sampler_t sampler) {{
        at[get_global_id(0)] = read_imagef(picture, sampler, at[get_global_id(0)].{lanes});
    }}"""
    numbers = np.random.default_rng(3)
    pixels = numbers.random((*shape, 4), np.float32)
    samplers = [s for s in product([True, False], MODES, [False, True]) if s[0] or "repeat" not in s[1]]
    points, launches = [], []
    for normalized, mode, linear in samplers:
        at = numbers.integers(*((0, 32) if mode == "none" else (-40, 72)), (60, 4)) / 32
        at[:, :axes] *= 1 if normalized else shape[::-1][:axes]
        at[:, axes:] *= 2
        sampler = clq.Sampler(normalized, mode, "linear" if linear else "nearest")
        points.append(at)
        launches.append((len(at), buffer(at.astype("f4")), image(pixels, kind=kind), sampler))
    for sampler, at, got in zip(samplers, points, trio.run(launch_each, source, launches), strict=True):
        expected = [sample(pixels, axes, point, sampler) for point in at.tolist()]
        np.testing.assert_allclose(got, expected, atol=1e-6, err_msg=str(sampler))


def as_colours(pixels):
    colours = np.zeros((len(pixels), 4), pixels.dtype)
    colours[:, 3] = 1
    colours[:, : pixels.shape[1]] = pixels
    return colours


def formats(suffix):
    dtypes = {"f": ["u1", "i1", "u2", "i2", "f2", "f4"], "i": ["i1", "i2", "i4"], "ui": ["u1", "u2", "u4"]}
    for dtype, channels in product(map(np.dtype, dtypes[suffix]), (1, 2, 4)):
        yield dtype, channels, suffix == "f" and dtype.kind != "f"


COLOURS = [("f", "float4", "f4"), ("i", "int4", "i4"), ("ui", "uint4", "u4")]


@pytest.mark.parametrize(("suffix", "colour", "code"), COLOURS)
def test_reading_every_format(suffix, colour, code):
    source = f"""
    __kernel void k(__global {colour} *out, image1d_t picture) {{
        out[get_global_id(0)] = read_image{suffix}(picture, (int)get_global_id(0));
    }}"""
    launches, expected = [], []
    for dtype, channels, normalized in formats(suffix):
        patterns = np.arange(1 << 16) * (0x7FFF if dtype.kind == "f" else 0x10001)
        pixels = patterns.astype(f"u{dtype.itemsize}").view(dtype).reshape(-1, channels)
        out = np.zeros((len(pixels), 4), code)
        launches.append((len(pixels), buffer(out), image(pixels, kind="1d", normalized=normalized)))
        values = np.maximum(pixels / np.iinfo(dtype).max, -1) if normalized else pixels
        expected.append(as_colours(values.astype(code)))
    for got, colours in zip(trio.run(launch_each, source, launches), expected, strict=True):
        assert_same(got, colours)


@pytest.mark.parametrize(("suffix", "colour", "code"), COLOURS)
def test_writing_every_format_rounds_and_saturates(suffix, colour, code):
    source = f"""
    __kernel void k(write_only image1d_t picture, __global {colour} *in) {{
        write_image{suffix}(picture, get_global_id(0), in[get_global_id(0)]);
    }}"""
    reals = [-np.inf, -1.5, -1, -0.3, 0, 0.002, 0.5, 0.7, 1, 2, 7e4, np.nan]
    wholes = [-(1 << 31), -32769, -129, -128, -1, 0, 127, 128, 255, 256, 32768, 65536]
    column = np.array(reals if suffix == "f" else wholes).astype(code)
    colours = np.stack([np.roll(column, shift) for shift in range(4)], axis=1)
    launches, expected = [], []
    for dtype, channels, normalized in formats(suffix):
        pixels = np.zeros((len(colours), channels), dtype)
        launches.append((len(pixels), image(pixels, kind="1d", normalized=normalized), buffer(colours)))
        values = colours[:, :channels]
        if normalized:
            values = np.nan_to_num(np.rint(values * np.iinfo(dtype).max))
        with np.errstate(over="ignore"):
            in_range = values if dtype.kind == "f" else values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            expected.append(in_range.astype(dtype))
    for got, pixels in zip(trio.run(launch_each, source, launches), expected, strict=True):
        assert_same(got, pixels)


def test_a_bgra_image_that_is_read_and_written_in_one_kernel():
    source = """
    __kernel void k(read_write image3d_t picture) {
        int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
        write_imageh(picture, at, read_imageh(picture, at) * (half4)(0, 1, 1, 1));
    }"""
    pixels = np.arange(96, dtype="u1").reshape(2, 3, 4, 4)
    picture = image(pixels, kind="3d", normalized=True, order="bgra")
    assert_same(run(source, picture, size=(4, 3, 2), options=CL3)[0], pixels * [1, 1, 0, 1])


def test_queries_and_a_sampler_declared_in_the_source():
    source = """
    __constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    int4 fetch(image2d_array_t picture, sampler_t sampler, int x) {
        return read_imagei(picture, sampler, (int4)(x, 0, 9, 0));
    }
    __kernel void k(__global int4 *out, image2d_array_t stack, image3d_t volume) {
        out[0] = (int4)(get_image_dim(stack), get_image_array_size(stack), get_image_depth(volume));
        out[1] = get_image_dim(volume);
        out[2].x = get_image_channel_order(stack) == CLK_R
            && get_image_channel_data_type(stack) == CLK_SIGNED_INT16;
        out[3] = fetch(stack, border, 1);
        out[4] = fetch(stack, border, 4);
    }"""
    pixels = np.arange(24, dtype="i2").reshape(2, 3, 4)
    out, *_ = run(source, np.zeros((5, 4), "i4"), image(pixels, kind="2d_array"), image(pixels, kind="3d"))
    assert out.tolist() == [[4, 3, 2, 2], [4, 3, 2, 0], [1, 0, 0, 0], [13, 0, 0, 1], [0, 0, 0, 1]]


def test_a_write_past_the_end_of_a_row_is_a_fault():
    source = "__kernel void k(write_only image2d_t picture) {\n write_imagef(picture, (int2)(4, 0), 1); }"
    with pytest.raises(clq.KernelFault, match=r":2:\d+: .*x = 4 .*picture.*width is 4"):
        run(source, image(np.zeros((3, 4), "f4")))


def test_a_read_outside_without_addressing_gives_zero_and_a_warning():
    source = """
    __kernel void k(__global float4 *out, image2d_t picture) {
        *out = read_imagef(picture, (int2)(-1, 1));
    }"""
    with pytest.warns(clq.OutOfBoundsWarning, match=r"x = -1 .*picture"):
        out, _ = run(source, np.ones(4, "f4"), image(np.ones((3, 4, 4), "f4")), allow_warnings=True)
    assert not out.any()


@pytest.mark.filterwarnings("error")
def test_wild_coordinates_stay_inside_the_image():
    source = """
    __kernel void k(__global float2 *at, image2d_t picture, sampler_t sampler) {
        at[get_global_id(0)] = read_imagef(picture, sampler, at[get_global_id(0)]).w;
    }"""
    at = np.array(list(product([np.nan, np.inf, -np.inf, 3e38, -1e10, -1e-30], repeat=2)), "f4")
    samplers = [clq.Sampler(*s) for s in product([False, True], MODES[1:], ["nearest", "linear"])]
    launches = [(len(at), buffer(at), image(np.ones((3, 5), "f4")), sampler) for sampler in samplers]
    assert np.all(np.array(trio.run(launch_each, source, launches)) == 1)


async def test_a_released_image_is_named_as_an_image(ctx, queue):
    released = ctx.image(np.zeros((2, 2), "f4"))
    released.release()
    with pytest.raises(clq.Error, match=r"<clq\.Image 2d: .* has been released"):
        await queue.read(released)


async def test_the_widest_image_is_what_the_device_says(ctx):
    width = ctx.devices[0].image2d_max_width
    with pytest.raises(clq.Error, match=f"1 to {width} pixels"):
        ctx.image(np.broadcast_to(np.uint8(0), (1, width + 1)))
