"""Building, binaries and validation on AMD devices."""

import numpy as np
import pytest

import clq
from clq.compiler import abi

PI = "__kernel void pi(__global float *out, __local float *spare) { out[0] = M_PI_F; }"


async def binary_of(spec):
    async with clq.open_context([spec]) as ctx:
        return await ctx.program(PI).binary(ctx.devices[0])


async def test_a_binary_built_without_a_gpu_runs_on_the_same_chip():
    binary = await binary_of("amdgpu:gfx1100")
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        pi, out = ctx.program_from_binary({ctx.devices[0]: binary}).kernel("pi"), ctx.zeros(1, np.float32)
        queue = ctx.queue()
        await queue.enqueue_nd_range(pi, (1,), args=(out, clq.Local(4)))
        assert await queue.read(out) == np.float32(np.pi)


@pytest.mark.parametrize(("made_for", "named"), [("cpu", "cpu"), ("amdgpu:gfx942", "gfx942")])
async def test_a_binary_for_another_device_is_refused(made_for, named):
    binary = await binary_of(made_for)
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        with pytest.raises(clq.Error, match=rf"CL_INVALID_BINARY.*{named}.*gfx1100"):
            await ctx.program_from_binary({ctx.devices[0]: binary}).build()


async def test_too_much_local_memory_is_refused():
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        pi, out, queue = ctx.program(PI).kernel("pi"), ctx.zeros(1, np.float32), ctx.queue()
        await (await queue.enqueue_nd_range(pi, (1,), args=(out, clq.Local(65536))))
        with pytest.raises(clq.Error, match=r"CL_OUT_OF_RESOURCES.*65536"):
            await (await queue.enqueue_nd_range(pi, (1,), args=(out, clq.Local(65537))))


async def test_the_gaps_between_local_arguments_count():
    source = "__kernel void k(__local int *a, __local int *b) { a[0] = b[0]; }"
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        kernel, queue = ctx.program(source).kernel("k"), ctx.queue()
        await (await queue.enqueue_nd_range(kernel, (1,), args=(clq.Local(4), clq.Local(65408))))
        with pytest.raises(clq.Error, match=r"k: the device has 65536 .* needs 65660, .* multiples of 128"):
            await (await queue.enqueue_nd_range(kernel, (1,), args=(clq.Local(4), clq.Local(65532))))


async def test_a_range_that_no_packet_holds_is_refused():
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        pi, args = ctx.program(PI).kernel("pi"), (ctx.zeros(1, np.float32), clq.Local(4))
        with pytest.raises(clq.Error, match=r"CL_INVALID_GLOBAL_WORK_SIZE.* pi: .*4294967295"):
            await (await ctx.queue().enqueue_nd_range(pi, (1 << 32,), args=args))


async def test_a_chip_builds_and_tells_its_registers_but_runs_nothing():
    async with clq.open_context(["amdgpu:gfx942"]) as ctx:
        pi = ctx.program(PI).kernel("pi")
        resources = (await pi.info()).resources
        assert resources["wave_size"] == 64 and resources["vgprs"] > 0 and resources["scratch_bytes"] == 0
        assert "global_store_dword" in await pi.assembly()
        assert b"amdgcn-amd-amdhsa--gfx942" in await pi.object_file()
        with pytest.raises(clq.Error, match="CL_DEVICE_NOT_AVAILABLE"):
            await (
                await ctx.queue().enqueue_nd_range(pi, (1,), args=(ctx.zeros(1, np.float32), clq.Local(4)))
            )


async def test_an_unknown_chip_is_answered_with_the_known_ones():
    with pytest.raises(clq.Error, match=r"CL_DEVICE_NOT_FOUND.*'amdgpu:gfx999'.*'sim'.*gfx90a"):
        async with clq.open_context(["amdgpu:gfx999"]):
            pass


async def test_an_unmapped_address_fails_the_event_and_the_device_goes_on():
    source = "__kernel void k(__global int *x, int at) { x[at] = 1; }"
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        kernel = ctx.program(source, options="-clq-unchecked").kernel("k")
        queue, x = ctx.queue(), ctx.zeros(2, np.int32)
        with pytest.raises(clq.KernelFault, match=r"unmapped address 0x\w+ \(4 bytes\) in global_store_b32"):
            await (await queue.enqueue_nd_range(kernel, (1,), args=(x, 1 << 20)))
        await queue.enqueue_nd_range(kernel, (1,), args=(x, 1))
        assert (await queue.read(x)).tolist() == [0, 1]


async def test_a_struct_may_hold_local_pointers_which_are_narrow_here():
    source = """
        typedef struct { __local int *near; __global int *far; int step; } Pointers;
        __kernel void k(__global int *x) {
            __local int a[4], b[4];
            Pointers all[2] = {{a, x, 1}, {b + 1, x + 1, 2}};
            Pointers *p = &all[x[2]];
            p->near[1] = sizeof(p->near); *p->far = b[2] * 10 + p->step;
        }"""
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        queue, x = ctx.queue(), ctx.buffer(np.array([0, 0, 1], np.int32))
        await queue.enqueue_nd_range(ctx.program(source).kernel("k"), (1,), args=(x,))
        assert (await queue.read(x)).tolist() == [0, 42, 1]


async def test_amds_own_intrinsics_are_neither_invited_nor_ignored():
    source = "__kernel void k(void) {\n#if defined __AMDGCN__ || defined INSIST\n"
    source += "__builtin_amdgcn_s_barrier();\n#endif\n}"
    async with clq.open_context(["amdgpu:gfx1100"]) as ctx:
        await ctx.program(source).build()
        with pytest.raises(
            clq.BuildError, match=r":3:1: error: undefined function 'llvm\.amdgcn\.s\.barrier'"
        ):
            await ctx.program(source, options="-DINSIST").build()


async def test_gfx12_refuses_more_groups_in_y_or_z_than_their_ids_can_count():
    def block(y, z):
        return abi.HEADER.pack(32, y, z, 32, 1, 1, 0, 0, 0, 3, 0, 0, 0)

    async with clq.open_context(["amdgpu:gfx1100", "amdgpu:gfx1200"]) as ctx:
        kernel = ctx.program("kernel void k(global int *x) { *x = get_group_id(1); }").kernel("k")
        await kernel.program.build()
        older, newer = (kernel._executable(device).value for device in ctx.devices)
    assert older.geometry(block(70_000, 1)) == ((32, 70_000, 1), (32, 1, 1))
    assert newer.geometry(block(65_535, 65_535))[0] == (32, 65_535, 65_535)
    for sizes in ((70_000, 1), (1, 70_000)):
        with pytest.raises(clq.Error, match=r"\(-63\).*at most 65535 work-groups"):
            newer.geometry(block(*sizes))
