"""Features of the language itself."""

import numpy as np
import pytest
import trio

import clq
from tests.compiler.library.support import CL3, assert_same, run


def test_packed_and_aligned_structs_match_their_dtype():
    source = """
    typedef struct __attribute__((packed)) { char tag; int count; } Packed;
    typedef struct {
        char flag; Packed inner[2]; float weight __attribute__((aligned(32))); double2 at;
    } Outer;
    Outer bumped(Outer o, int by) { o.inner[by & 1].count += by; o.at = o.at.yx; return o; }
    __kernel void k(__global Outer *all, Outer extra) {
        int i = get_global_id(0);
        all[i] = bumped(all[i], i);
        all[i].weight += extra.weight + sizeof(Outer);
    }"""

    async def dtype_of_outer():
        async with clq.open_context(["cpu"]) as ctx:
            return await ctx.program(source).dtype("Outer")

    data = np.zeros(20, trio.run(dtype_of_outer))
    data["inner"]["count"], data["at"], data["weight"] = 100, (1, 2), 0.5
    (out,) = run(source, data, data[0], size=(20,))
    assert_same(out["inner"]["count"], [[100, 100 + i] if i & 1 else [100 + i, 100] for i in range(20)])
    assert_same(out["at"], [[2, 1]] * 20)
    assert_same(out["weight"], [1 + 64] * 20)


def test_unions_reinterpret_their_bytes():
    source = """
    __kernel void k(__global uint *out, __global float *in) {
        int i = get_global_id(0);
        union { float real; uint whole; uchar bytes[4]; ushort2 halves; } u = {in[i]};
        u.bytes[i & 3] ^= 0x80;
        u.halves = u.halves.yx;
        out[i] = u.whole;
    }"""
    x = np.linspace(-3, 3, 19, dtype="f4")
    flipped = x.view("u4") ^ (0x80 << 8 * (np.arange(19) & 3)).astype("u4")
    assert_same(run(source, np.zeros(19, "u4"), x, size=(19,))[0], flipped << 16 | flipped >> 16)


def test_constant_tables_of_structs_and_pointers():
    source = """
    __constant int small[] = {1, 2, 3}, large[] = {10, 20, 30};
    __constant struct { __constant int *row; short scale; } tables[] = {{small, 2}, {large + 1, -1}};
    __kernel void k(__global int *out) {
        int i = get_global_id(0);
        out[i] = tables[i / 2].row[i % 2] * tables[i / 2].scale;
    }"""
    assert run(source, np.zeros(4, "i4"), size=(4,))[0].tolist() == [2, 4, -20, -30]


def test_a_kernel_calls_a_kernel():
    source = """
    __kernel void fill(__global int *out, int value) { out[get_global_id(0)] += value; }
    __kernel void k(__global int *out) { fill(out, 1); fill(out, get_global_id(0)); }"""
    assert run(source, np.zeros(3, "i4"), size=(3,))[0].tolist() == [1, 2, 3]


def test_goto_into_a_loop_and_a_switch_that_falls_through():
    source = """
    __kernel void k(__global int *out) {
        int i = get_global_id(0), total = 0, n = i;
        if (i & 1) goto middle;
        while (n > 0) {
            total += 100;
        middle:
            switch (n-- % 4) {
                case 0: total += 1;
                case 1: total += 2; break;
                case 3: continue;
                default: if (total > 700) goto done;
            }
            total += 10;
        }
    done:
        out[i] = total;
    }"""

    def reference(i):
        total = 0
        for n in range(i, 0, -1):
            total += 0 if n == i and i & 1 else 100
            if n % 4 == 2 and total > 700:
                break
            total += [13, 12, 10, 0][n % 4]
        return total

    assert run(source, np.zeros(40, "i4"), size=(40,))[0].tolist() == list(map(reference, range(40)))


@pytest.mark.parametrize("version", ["CL2.0", "CL3.0"])
def test_generic_pointers_remember_their_address_space(version):
    source = """
    int describe(int *p) {
        int fence = get_fence(p) == CLK_LOCAL_MEM_FENCE;
        return *p + 10 * !!to_global(p) + 20 * !!to_local(p) + 30 * !!to_private(p) + 100 * fence;
    }
    __kernel void k(__global int *out) {
        __local int shared[3];
        int i = get_global_id(0), own = 3, *choices[] = {out + i, shared + i, &own};
        out[i] = 1;
        shared[i] = 2;
        out[i] = describe(choices[i]);
    }"""
    (out,) = run(source, np.zeros(3, "i4"), size=(3,), local=(3,), options=f"-cl-std={version}")
    assert out.tolist() == [11, 122, 33]


def test_program_scope_variables_last_from_launch_to_launch_and_belong_to_one_program():
    source = """
    int counter = 5, *alias = &counter;
    __kernel void add(int n) { static int calls; *alias += n * ++calls; }
    __kernel void get(__global int *out) { *out = counter; }"""

    async def main():
        async with clq.open_context(["cpu"]) as ctx:
            queue, out = ctx.queue(), ctx.zeros(2, np.int32)
            used, fresh = (ctx.program(source, options=CL3) for _ in range(2))
            for n in (10, 100):
                await queue.enqueue_nd_range(used.kernel("add"), (1,), args=(n,))
            await queue.enqueue_nd_range(used.kernel("get"), (1,), args=(out[:1],))
            await queue.enqueue_nd_range(fresh.kernel("get"), (1,), args=(out[1:],))
            return await queue.read(out)

    assert trio.run(main).tolist() == [215, 5]


def test_feature_macros_agree_with_the_device():
    device = clq.get_devices()[0]
    absent = ["__opencl_c_pipes", "__opencl_c_device_enqueue", "cl_khr_depth_images", "cl_khr_kernel_clock"]
    names = [*device.extensions, *device.features, *absent]
    lines = "".join(f"\n#ifdef {name}\nout[{index}] = 1;\n#endif\n" for index, name in enumerate(names))
    (out,) = run(f"__kernel void k(__global int *out) {{ {lines} }}", np.zeros(len(names), "i4"), options=CL3)
    assert [name for name, defined in zip(names, out, strict=True) if not defined] == absent


@pytest.mark.parametrize("options", ["", CL3])
def test_functions_and_kernels_that_share_a_name_with_a_builtin_can_call_it(options):
    source = """
    typedef struct { float x, y; } Point;
    float __attribute__((overloadable)) length(Point p) { return length((float2)(p.x, p.y)); }
    __attribute__((overloadable)) int sqrt(int n) { return sqrt((float)n); }
    __kernel void fract(__global float *x) { x[0] = fract(2.25f, x + 1); }
    __kernel void k(__global float *x) { fract(x); x[2] = length((Point){3, 4}); x[3] = sqrt(50); }"""
    assert_same(run(source, np.zeros(4, "f4"), options=options)[0], [0.25, 2, 5, 7])


def test_a_long_switch_with_gaps_negative_cases_and_fall_through():
    cases = range(-60, 60, 3)
    lines = "".join(f"case {n}: sum += {n * n + 1}; {'break;' * (n % 2)}" for n in cases)
    source = f"""
    __kernel void k(__global int *x) {{
        int i = get_global_id(0), sum = 0;
        switch (x[i]) {{ {lines} default: sum = -1; }}
        x[i] = sum;
    }}"""
    x = np.arange(-64, 64, dtype="i4")
    expected = [n * n + 1 + (n % 2 == 0) * ((n + 3) ** 2 + 1) if n in cases else -1 for n in x]
    assert_same(run(source, x, size=x.shape)[0], expected)


def test_aliases_of_functions_and_constants():
    source = """
    __constant char name[] = "@double_it";
    extern __constant char title[11] __attribute__((alias("name")));
    int twice(int x) { return 2 * x; }
    int double_it(int x) __attribute__((alias("twice")));
    int again(int x) __attribute__((alias("double_it")));
    __kernel void k(__global int *x) { x[0] = double_it(3) + again(10); x[1] = title[1]; }"""
    assert_same(run(source, np.zeros(2, "i4"))[0], [26, ord("d")])
