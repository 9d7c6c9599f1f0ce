"""What other drivers lack or get wrong, with their descriptions and failures faked on this one."""

import attrs
import numpy as np
import pytest

import clq
from clq.devices.specs import from_spec
from tests.helpers import fails_with

REAL = """
#ifdef cl_khr_fp64
#error the front end has doubles
#endif
typedef float real;
"""
READ = """
kernel void given(read_only image2d_t image, sampler_t sampler, global float4 *out) {
    *out = read_imagef(image, sampler, (float2)(0.5f));
}
constant sampler_t REPEAT = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST;
kernel void declared(read_only image2d_t image, global float4 *out) {
    *out = read_imagef(image, REPEAT, (float2)(0.5f));
}
"""


async def parameters_on(device, source, options):
    async with clq.open_context(device) as ctx:
        signature = await ctx.program(source, options=options).kernel("k")._signature(device)
    return [parameter.type.size for parameter in signature.parameters]


@pytest.mark.parametrize("options", ["", "-cl-std=CL3.0"])
async def test_a_driver_without_doubles(driver, options):
    real = from_spec(driver)
    extensions = tuple(name for name in real.extensions if name not in ("cl_khr_fp64", "cl_khr_fp16"))
    features = tuple(name for name in real.features if name != "__opencl_c_fp64")
    device = attrs.evolve(real, extensions=extensions, features=features)
    assert await parameters_on(device, REAL + "kernel void k(real x) {}", options) == [4]


async def test_a_driver_of_version_2_which_lists_no_features(driver):
    device = attrs.evolve(from_spec(driver), features=(), opencl_c_versions=("1.0", "1.1", "1.2", "2.0"))
    source = "typedef double real; global int n; void f(int *p) {} kernel void k(real x) { f(&n); }"
    assert await parameters_on(device, source, "-cl-std=CL2.0") == [8]


async def test_a_sampler_that_repeats_in_pixels_is_refused(ctx, queue):
    program, out = ctx.program(READ), ctx.zeros(4, np.float32)
    image = ctx.image(np.ones((2, 2, 4), np.float32))

    async def launch(name, *args):
        await (await queue.enqueue_nd_range(program.kernel(name), 1, args=(image, *args, out)))

    for addressing in ("repeat", "mirrored_repeat"):
        with fails_with(-41, "needs normalized coordinates"):
            await launch("given", clq.Sampler(addressing=addressing))
    with pytest.raises(clq.Error, match=r"declared: error: .* needs normalized coordinates"):
        await launch("declared")
    await launch("given", clq.Sampler(normalized=True, addressing="repeat"))
    assert (await queue.read(out) == 1).all()


async def test_a_large_fill_goes_in_pieces(ctx, queue, monkeypatch):
    import pyopencl as cl

    sizes, fill = [], cl.enqueue_fill_buffer
    monkeypatch.setattr("clq.devices.opencl.transfers._MAX_FILL_BYTES", 1024)
    x = ctx.buffer(np.zeros(700, np.int32))
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda *args: sizes.append(args[-1]) or fill(*args))
    await queue.enqueue_fill(x[10:690], 0x01020304)
    assert (await queue.read(x)).tolist() == [0] * 10 + [0x01020304] * 680 + [0] * 10
    assert sizes == [1024, 1024, 672]


async def test_only_a_context_that_a_fault_has_killed_is_replaced(driver, monkeypatch):
    import pyopencl as cl

    from clq.devices.opencl import driver as calls

    async def context_of_a_new_user():
        async with clq.open_context(driver) as ctx:
            queue, x = ctx.queue(), ctx.zeros(1, np.int32)
            await queue.enqueue_fill(x, 5)
            assert (await queue.read(x))[0] == 5
            return calls.context_of(queue.device._handle)

    first = await context_of_a_new_user()
    calls.note_failure(first)
    assert await context_of_a_new_user() is first
    calls.note_failure(first)
    monkeypatch.setattr(calls, "_probe", lambda context: cl.Buffer(context, cl.mem_flags.READ_WRITE, 0))
    assert await context_of_a_new_user() is not first


async def test_a_build_that_the_driver_had_no_memory_for_is_tried_again(ctx, monkeypatch):
    def refuse(*_, **__):
        raise clq.Error(clq.ErrorCode.OUT_OF_HOST_MEMORY, "the driver did not build the program")

    from clq.devices.opencl import driver as calls

    kernel = ctx.program("kernel void k() {}").kernel("k")
    with monkeypatch.context() as patch, fails_with(-6):
        patch.setattr(calls, "context_of", refuse)
        await kernel.info()
    assert (await kernel.info()).name == "k"


async def test_amds_driver_runs_a_required_size_above_the_one_that_it_reports(driver):
    real = from_spec(driver)
    extensions = (*real.extensions, "cl_amd_device_attribute_query")
    limits = {"max_work_group_size": 16, "max_work_item_sizes": (64, 64, 64)}
    source = """
    kernel __attribute__((reqd_work_group_size(64, 1, 1))) void required(global int *x) { atomic_inc(x); }
    kernel void plain(global int *x) {}
    """
    async with clq.open_context(attrs.evolve(real, type="gpu", extensions=extensions, **limits)) as ctx:
        program, queue, x = ctx.program(source), ctx.queue(), ctx.zeros(1, np.int32)
        await queue.enqueue_nd_range(program.kernel("required"), 64, 64, args=[x])
        assert (await queue.read(x))[0] == 64
        with fails_with(-54):
            await (await queue.enqueue_nd_range(program.kernel("plain"), 64, 64, args=[x]))
