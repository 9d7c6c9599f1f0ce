"""Validation of a launch: its arguments and its geometry."""

import numpy as np
import pytest

import clq
from tests.helpers import assert_failed, ints, kernel

pytestmark = pytest.mark.every_loop

SOURCE = """
typedef struct { char tag; float mass; } body;
typedef struct { float re, im; } pair;
__kernel void values(__global double *out, uchar u, long l, float f, double d, int3 v, float2 z,
                     pair p, body b) {
    double got[] = {u, l, f, d, v.x, v.z, z.y, p.im, b.tag, b.mass};
    for (int i = 0; i < 10; i++) out[i] = got[i];
}
__kernel void pointers(__global float *f, __global const uint4 *u, __global float3 *p, __global body *b,
                       __global void *any, __constant char *bytes) {}
__kernel void locals(__global int *out, __local int *a, __local int *b) {
    __local int own[1000];
    own[get_local_id(0)] = 1; a[0] = 2; b[0] = 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = own[out[1]] * 100 + a[0] * 10 + b[0];
}
#define SIZES(out) for (int d = 0; d < 3; d++) out[d] = get_local_size(d), out[3 + d] = get_global_offset(d)
__kernel void sizes(__global long *out) { SIZES(out); }
__kernel __attribute__((reqd_work_group_size(2, 3, 1))) void required(__global long *out) { SIZES(out); }
"""
BODY = np.dtype([("tag", "i1"), ("mass", "f4")], align=True)
PACKED = np.dtype([("tag", "i1"), ("mass", "f4")])
SWAPPED = np.dtype([("mass", "f4"), ("tag", "i1")], align=True)
VALUES = [255, -(2**53), 0.5, 0.1, (1, 2, 3), (4, 5), 6 + 7j, np.array((8, 9.5), BODY)[()]]
RECEIVED = [255, -(2**53), 0.5, 0.1, 1, 3, 5, 7, 8, 9.5]


def replaced(values, number, value):
    return [*values[:number], value, *values[number + 1 :]]


async def test_values_are_converted_from_the_signature(ctx, queue):
    values, out = ctx.program(SOURCE).kernel("values"), ctx.zeros(10, np.float64)
    for number, value, changes in [
        (0, 255, {}),
        (0, np.True_, {0: 1}),
        (0, np.array(7, np.int64), {0: 7}),
        (0, b"\x09", {0: 9}),
        (1, True, {1: 1}),
        (2, 3, {2: 3}),
        (2, np.float16(2), {2: 2}),
        (2, 1e300, {2: np.inf}),
        (2, np.void(np.float32(4).tobytes()), {2: 4}),
        (3, -(10**400), {3: -np.inf}),
        (4, np.array([7, 0, 9], np.uint8), {4: 7, 5: 9}),
        (4, np.arange(4, dtype=np.int32).tobytes(), {4: 0, 5: 2}),
        (5, np.complex128(2j), {6: 2}),
        (6, np.array([(0, 3)], "f4,f4"), {7: 3}),
        (
            7,
            np.array((1, 2), {"names": ["x", "y"], "formats": ["u1", "f4"], "offsets": [0, 4]}),
            {8: 1, 9: 2},
        ),
    ]:
        await queue.enqueue_nd_range(values, 1, args=[out, *replaced(VALUES, number, value)])
        assert (await queue.read(out)).tolist() == [changes.get(n, got) for n, got in enumerate(RECEIVED)]
    for number, value, code, words in [
        (0, 256, -50, ("(uchar u)", "0 to 255", "256")),
        (0, -1, -50, ()),
        (0, 1.0, -50, ("float 1.0",)),
        (0, np.float32(1), -50, ()),
        (1, 2**63, -50, ()),
        (1, 10**5000, -50, ("bits",)),
        (1, None, -50, ("None",)),
        (1, out, -50, ("clq.Buffer",)),
        (1, b"1234", -51, ("8 bytes",)),
        (2, "1.0", -50, ("real number",)),
        (2, np.complex64(1), -50, ()),
        (3, np.ones(1), -50, ()),
        (4, (1, 2), -51, ("3 numbers",)),
        (4, (1, 2, 3, 4), -51, ()),
        (4, 1, -51, ()),
        (4, (1, 2, 3.0), -50, ()),
        (4, 1j, -51, ()),
        (7, (8, 9.5), -51, ("program.dtype",)),
        (7, np.zeros((), PACKED), -51, ("8 bytes",)),
        (7, np.zeros((), SWAPPED), -51, ("offset",)),
        (7, np.zeros(2, BODY), -51, ()),
        (7, 1j, -51, ()),
    ]:
        event = await queue.enqueue_nd_range(values, 1, args=[out, *replaced(VALUES, number, value)])
        assert_failed(event, code, f"values: argument {number + 1} ", *words)


async def test_plain_numbers_are_checked_alike_once_the_kernel_is_built(ctx, queue):
    add, x = kernel(ctx, "add"), ints(ctx)
    await (await queue.enqueue_nd_range(add, 4, args=(x, 1)))
    released = ints(ctx)
    released.release()
    for args, code in [
        ((x, 2**31), -50),
        ((x, 1.0), -50),
        ((x,), -52),
        ((x, 1, 1), -52),
        ((released, 1), -38),
    ]:
        assert_failed(await queue.enqueue_nd_range(add, 4, args=args), code, "add: ")
    assert_failed(await queue.enqueue_nd_range(add, 4.0, args=(x, 1)), -63)
    async with clq.open_context() as other:
        assert_failed(await queue.enqueue_nd_range(add, 4, args=(ints(other), 1)), -38, "another context")
        assert_failed(await other.queue().enqueue_nd_range(add, 4, args=(ints(other), 1)), -34)
    assert (await queue.read(x)).tolist() == [1] * 4


async def test_a_buffer_must_suit_its_pointer(ctx, queue):
    pointers = ctx.program(SOURCE).kernel("pointers")

    async def launch(number, value):
        return await queue.enqueue_nd_range(pointers, 1, args=replaced([None] * 6, number, value))

    def buffer(dtype, shape=12):
        return ctx.zeros(shape, dtype)

    suitable = [
        [buffer("f4"), buffer("c8"), buffer("u1"), buffer("f4", (4, 3)), buffer("f4,f4")],
        [buffer("i4"), buffer("u4", (3, 4))],
        [buffer("f4", (3, 4)), buffer("f4"), buffer("u1", (4, 3))],
        [buffer(BODY), buffer("f8")],
        [buffer("f8"), buffer(PACKED)],
        [buffer("f2")],
    ]
    for number, buffers in enumerate(suitable):
        for each in buffers:
            await (await launch(number, each))
    unsuitable = [(0, buffer(dtype)) for dtype in ("f8", "i4", "c16", ">f4", BODY)]
    unsuitable += [(1, buffer("i8")), (2, buffer("f4", (4, 3))), (3, buffer(PACKED)), (3, buffer(SWAPPED))]
    for number, each in unsuitable:
        assert_failed(
            await launch(number, each), -50, f"pointers: argument {number} ", "view", str(each.dtype)
        )
    for value, word in [(np.zeros(4, "f4"), "ctx.buffer"), (0, "int 0"), (clq.Local(4), "__local")]:
        assert_failed(await launch(0, value), -38, "(__global float *f)", word)
    read_only = ctx.buffer(np.frombuffer(bytes(16), np.uint8), copy=False)
    await clq.wait_all([await launch(1, read_only), await launch(5, read_only)])
    assert_failed(await launch(0, read_only), -59, "argument 0", "read-only")


async def test_local_arguments(ctx, queue):
    local, out, size = ctx.program(SOURCE).kernel("locals"), ints(ctx), queue.device.local_mem_size

    async def launch(a, b):
        event = await queue.enqueue_nd_range(local, 1, args=(out, a, b))
        return await clq.wait_any([event])

    for _ in range(2):  # The kernel's own variables are known only once it is built.
        assert_failed(await launch(clq.Local(size - 4000), clq.Local(4)), -5, "4000 for its own", str(size))
    await launch(clq.Local(4), clq.Local(size - 4004))
    assert (await queue.read(out))[0] == 123
    for value, code in [(4, -50), (None, -50), (out, -50), (clq.Local(0), -51), (clq.Local(2**70), -5)]:
        assert_failed(await launch(clq.Local(4), value), code, "argument 2 (__local int *b)")


async def test_set_arg_gives_what_a_launch_without_args_captures(ctx, queue):
    add, x = kernel(ctx, "add"), ints(ctx)
    add.set_arg("by", 2)
    assert_failed(await queue.enqueue_nd_range(add, 4), -52, "argument 0 (__global int *x) is not set")
    add.set_arg(0, x)
    await queue.enqueue_nd_range(add, 4)
    add.set_arg(1, 10)
    await queue.enqueue_nd_range(add, 4)
    assert (await queue.read(x))[0] == 12
    add.set_arg("typo", 1)
    assert_failed(await queue.enqueue_nd_range(add, 4), -49, "'typo'", "x, by")
    add.set_args(x, 1, 2)
    assert_failed(await queue.enqueue_nd_range(add, 4), -52, "got 3")
    with pytest.raises(TypeError, match="args"):
        await queue.enqueue_nd_range(add, 4, args=x)


async def test_geometry(ctx, queue):
    program, out = ctx.program(SOURCE), ctx.zeros(6, np.int64)

    async def launch(name, size, local, offset):
        return await queue.enqueue_nd_range(
            program.kernel(name), size, local, args=[out], global_offset=offset
        )

    for given, expected in [
        (("sizes", 1024, None, None), [256, 1, 1, 0, 0, 0]),
        (("sizes", (1009,), None, (2**40,)), [1, 1, 1, 2**40, 0, 0]),
        (("sizes", (32, 24), None, None), [32, 8, 1, 0, 0, 0]),
        (("sizes", np.array([4, 6, 2]), [2, 3, 1], (1, 2, 3)), [2, 3, 1, 1, 2, 3]),
        (("required", (4, 6), None, None), [2, 3, 1, 0, 0, 0]),
    ]:
        await launch(*given)
        assert (await queue.read(out)).tolist() == expected
    for given, code, word in [
        (("sizes", (), None, None), -53, "1 to 3"),
        (("sizes", (1, 1, 1, 1), None, None), -53, "1 to 3"),
        (("sizes", (4, 4), (2,), None), -53, "local_size"),
        (("sizes", 4, None, (0, 0)), -53, "global_offset"),
        (("sizes", -1, None, None), -63, "-1"),
        (("sizes", (4.0,), None, None), -63, "4.0"),
        (("sizes", None, None, None), -63, "None"),
        (("sizes", (2**32, 2**32), None, None), -63, "2**63"),
        (("sizes", 10, 4, None), -54, "(12,)"),
        (("sizes", 4, 0, None), -54, "positive"),
        (("sizes", (128, 128), (128, 128), None), -54, "4096"),
        (("sizes", 4, None, -1), -56, "negative"),
        (("sizes", 4, None, 2**64 - 2), -56, "size_t"),
        (("required", (4, 6), (4, 3), None), -54, "reqd_work_group_size"),
        (("required", (4, 4), None, None), -54, "reqd_work_group_size"),
        (("required", 4, None, None), -54, "reqd_work_group_size"),
    ]:
        assert_failed(await launch(*given), code, f"{given[0]}: ", word)
    assert_failed(await launch("size", 1, None, None), -46, "sizes")


async def test_a_duration_is_not_a_number(ctx, queue):
    args = (ints(ctx), np.timedelta64(1, "s"))
    assert_failed(await queue.enqueue_nd_range(kernel(ctx, "add"), 4, args=args), -50, "no unit")
