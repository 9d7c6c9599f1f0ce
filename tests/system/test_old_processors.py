"""Kernels for a processor with nothing but SSE2, which call functions where others have instructions."""

import ctypes
import platform

import numpy as np
import pytest
from attrs import evolve

from clq.compiler.cpu.target import host_target
from clq.devices.cpu import device, loader
from clq.system import memory
from clq.system.windows.elf import ObjectFile

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86-64")

SOURCE = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define I get_global_id(0)
kernel void widen(global const half *x, global float *f, global double *d) { f[I] = x[I]; d[I] = x[I]; }
kernel void narrow(global const double *x, global half *of_d, global half *of_f) {
    of_d[I] = x[I];
    of_f[I] = (float)x[I];
}
kernel void whole(global const float *x, global float4 *y) {
    y[I] = (float4)(floor(x[I]), rint(x[I]), fma(x[I], 2, 1), trunc((double)x[I]) + ceil(x[I]));
}
kernel void pixel(read_only image2d_t image, global float4 *y) { *y = read_imagef(image, (int2)(1, 0)); }
"""
HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.fixture(autouse=True)
def sse2(monkeypatch):
    monkeypatch.setitem(device._targets, None, evolve(host_target(4), cpu="x86-64", features="+sse2"))


async def run(ctx, queue, name, given, *likes):
    outputs = [ctx.buffer(like) for like in likes]
    kernel = ctx.program(SOURCE).kernel(name)
    await queue.enqueue_nd_range(kernel, len(given), args=[ctx.buffer(given), *outputs])
    return [await queue.read(each) for each in outputs]


def assert_same(found, wanted):
    np.testing.assert_array_equal(found, wanted)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
async def test_every_half_and_every_tie_between_two_converts_exactly(ctx, queue):
    singles, doubles = HALVES.astype(np.float32), HALVES.astype(np.float64)
    for found in await run(ctx, queue, "widen", HALVES, np.zeros_like(singles), np.zeros_like(doubles)):
        assert_same(found, singles)
    ties = np.append((doubles[:-1] + doubles[1:]) / 2, [65520, -65520, 1e-300, 1e300, 5e-324])
    given = np.concatenate([doubles, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    of_double, of_float = await run(ctx, queue, "narrow", given, *[np.zeros(len(given), np.float16)] * 2)
    assert_same(of_double, given.astype(np.float16))
    assert_same(of_float, given.astype(np.float32).astype(np.float16))


async def check_rounding(ctx, queue):
    x = np.arange(-8, 8, 0.25, dtype=np.float32)
    (found,) = await run(ctx, queue, "whole", x, np.zeros((len(x), 4), np.float32))
    assert_same(found, np.stack([np.floor(x), np.rint(x), 2 * x + 1, np.trunc(x) + np.ceil(x)], axis=1))


async def test_rounding(ctx, queue):
    await check_rounding(ctx, queue)


async def test_an_image_of_halves(ctx, queue):
    image, out = ctx.image(np.arange(8, dtype=np.float16).reshape(1, 2, 4)), ctx.zeros(4, np.float32)
    await queue.enqueue_nd_range(ctx.program(SOURCE).kernel("pixel"), 1, args=[image, out])
    assert (await queue.read(out)).tolist() == [4, 5, 6, 7]


class LinkedAsOnWindows:
    def __init__(self, object_file, imports, exports):
        parsed, c_library = ObjectFile(object_file), ctypes.CDLL(None)
        self.pages = memory.map_pages(parsed.size)
        base = ctypes.c_void_p(np.frombuffer(self.pages, np.uint8).ctypes.data)
        names = ("floorf", "ceilf", "trunc", "truncf", "roundevenf", "fmaf", "memcpy", "memset")
        others = {name: ctypes.cast(c_library[name], ctypes.c_void_p).value for name in names}
        with pytest.raises(ValueError, match="it needs"):
            parsed.link(base.value, {})
        self.pages[:], self.addresses = parsed.link(base.value, imports | others)
        assert not c_library.mprotect(base, ctypes.c_size_t(parsed.size), 5)


@pytest.mark.skipif(platform.system() != "Linux", reason="on Windows, every test does this")
async def test_windows_linker(ctx, queue, monkeypatch):
    linked = []
    monkeypatch.setattr(loader, "Code", lambda *given: linked.append(LinkedAsOnWindows(*given)) or linked[-1])
    monkeypatch.setitem(
        globals(), "SOURCE", f"{SOURCE}\nconstant int unlike_the_others = 1; kernel void k() {{}}"
    )
    await check_rounding(ctx, queue)
    assert linked
