"""Every kind of access is checked, however its pointer came about, and the message says what happened."""

import warnings

import numpy as np
import pytest

import clq
from tests.compiler.cpu.paths import PATHS, QUICK, Path

pytestmark = pytest.mark.filterwarnings("error::clq.OutOfBoundsWarning")
HEAD = (
    "typedef struct { int a, b, c; } triple; typedef struct { global int *p; int at[2]; } holder;"
    " constant int table[3] = {1, 2, 3}; global int *moved(global int *p, long by) { return p + by; }"
    " kernel void k(global int *x, global int *y, constant int *c, local int *l, global int *none, long far)"
    " { int i = get_global_id(0), j = i == 5 ? far : 0;\n"
)
X = "of argument 0 (__global int *x), which has 12 elements (48 bytes)"
L = "of argument 3 (__local int *l), which has 12 elements (48 bytes)"

# Work-item 5 alone goes outside, with j = 12.
WRITES = {
    "x[i + j] = 7;": f"index 17 {X}",
    "x[i - j] = 7;": f"index -7 {X}",
    "l[j] = 7; barrier(CLK_LOCAL_MEM_FENCE); y[i] = l[i];": f"index 12 {L}",
    "local int t[4]; t[j] = 7;": "index 12 of the __local variable 't', which has 4 elements (16 bytes)",
    "int t[4]; t[j] = 7;": "index 12 of the private variable 't', which has 4 elements (16 bytes)",
    "int t[4]; if (j) t[4] = 7;": "index 4 of the private variable 't', which has 4 elements (16 bytes)",
    "int t; (&t)[j] = 7; y[i] = t;": "index 12 of the private variable 't', which has 1 element (4 bytes)",
    "if (j) none[2] = 7;": "index 2 of argument 4 (__global int *none), which is null or empty",
    "atomic_add(x + j, 7);": f"index 12 {X}",
    "if (j) atomic_cmpxchg(x + far, 0, 7);": f"index 12 {X}",
    "atomic_inc(l + j);": f"index 12 {L}",
    "vstore4(7, 0, x + j - (j > 0) * 3);": f"index 9 (16 bytes at byte 36) {X}",
    "vstore_half(7.f, 2 * j, (global half *)x);": f"index 12 (2 bytes at byte 48) {X}",
    "triple t = {7, 7, 7}; ((global triple *)x)[j] = t;": f"index 36 (12 bytes at byte 144) {X}",
    "fract(7.5f, (global float *)x + j);": f"index 12 {X}",
    "(i & 1 ? x : y)[j] = 7;": f"index 12 {X}",
    "*moved(x, j) = 7;": f"index 12 {X}",
    "holder h[2] = {{y}, {x}}; h[i & 1].p[j] = 7;": f"index 12 {X}",
    "*(global int *)((size_t)x + 4 * j) = 7;": f"index 12 {X}",
    "global int *p = x; for (int n = 0; n < j; n++) p++; *p = 7;": f"index 12 {X}",
    "x[j * 0x20000000u] = 7;": f"index 2147483648 {X}",
}


async def run(path, body, far=12, options="", items=12):
    """`x` and `y` are slices of one buffer, of which this returns all."""
    memory = np.arange(100, 164, dtype=np.int32)
    async with path.open_context() as ctx:
        kernel = ctx.program(f"{HEAD}{body}}}", options=f"-w {path.options} {options}").kernel("k")
        whole = ctx.buffer(memory, copy=False)
        args = (whole[20:32], whole[32:44], ctx.buffer(np.int32([4, 5])), clq.Local(48), None, far)
        event = await ctx.queue().enqueue_nd_range(kernel, (items,), (items,), args=args)
        await clq.wait_any([event])
        error = event.exception()
    assert memory[:20].tolist() + memory[44:].tolist() == [*range(100, 120), *range(144, 164)]
    return error, memory[32:44].tolist()


def in_turn(cases):
    """Each case on one of the paths, since a build for every pair would take too long."""
    pairs = [(PATHS[number % len(PATHS)], case) for number, case in enumerate(cases)]
    return [pytest.param(path, *case, id=f"{path}-{case[0]}") for path, case in pairs]


@pytest.mark.parametrize(("path", "body", "where"), in_turn(WRITES.items()))
async def test_a_write_outside_is_a_fault(path, body, where):
    error, _ = await run(path, body)
    assert isinstance(error, clq.KernelFault)
    assert error.code == -5
    assert ":2:" in str(error)
    assert str(error).endswith(f"work-item (5, 0, 0) wrote out of bounds: {where}")


READS = {
    "y[i] = x[i + j];": f"index 17 {X}",
    "y[i] = c[j];": "index 12 of argument 2 (__constant int *c), which has 2 elements (8 bytes)",
    "y[i] = table[j];": "index 12 of the constant 'table', which has 3 elements (12 bytes)",
    'y[i] = "abc"[j];': "index 12 of a string literal, which has 4 elements (4 bytes)",
    "int t[] = {1, 2}; y[i] = t[j];": "index 12 of the private variable 't', which has 2 elements (8 bytes)",
    "l[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); y[i] = l[j];": f"index 12 {L}",
    "y[i] = vload4(0, x + j - (j > 0) * 2).x;": f"index 10 (16 bytes at byte 40) {X}",
    "triple t = ((global triple *)x)[j]; y[i] = t.b;": f"index 36 (12 bytes at byte 144) {X}",
    "int unused = x[j]; y[i] = !j;": f"index 12 {X}",
}


@pytest.mark.parametrize(("path", "body", "where"), in_turn(READS.items()))
async def test_a_read_outside_gives_zero_and_a_warning(path, body, where):
    with pytest.warns(clq.OutOfBoundsWarning) as caught:
        error, y = await run(path, body)
    (warning,) = caught
    assert error is None
    assert [i for i, value in enumerate(y) if value == 0] == [5]
    assert warning.lineno == 2
    assert str(warning.message).endswith(f"work-item (5, 0, 0) read out of bounds: {where}")


# Each index, times the size of an element, wraps round to a place inside.
OVERFLOWS = [
    ("x[far] = 7;", 1 << 62),
    ("vstore4(7, far, x);", 1 << 62),
    ("vstore3(7, far, x);", (1 << 64) // 3 + 1),
    ("holder h[2] = {{x + far}, {y + far}}; *h[i & 1].p = 7;", 1 << 46),
    ("*(global int *)((size_t)x + far) = 7;", 1 << 48),
    ("*(global int *)((size_t)(i & 1 ? x : y) + far) = 7;", 1 << 48),
    ("*(global int *)far = 7;", 0x7F0000001000),
    ("*(i < 0 ? x : (global int *)0) = 7;", 0),
]


@pytest.mark.parametrize(("path", "body", "far"), in_turn(OVERFLOWS))
async def test_a_wild_address_is_a_fault(path, body, far):
    error, y = await run(path, body, far)
    assert isinstance(error, clq.KernelFault)
    assert y == list(range(132, 144))


async def test_the_whole_message(queue, ctx, tmp_path):
    path = tmp_path / "shift.cl"
    path.write_text("kernel void k(global float *x) {\n  x[get_global_id(1) * 4 + get_global_id(0)] = 1;\n}")
    kernel, x = ctx.program(path).kernel("k"), ctx.zeros(19, np.float32)
    with pytest.raises(clq.KernelFault) as caught:
        await (await queue.enqueue_nd_range(kernel, (3, 3), args=(x,), global_offset=(1, 2)))
    assert str(caught.value) == (
        f"CL_OUT_OF_RESOURCES (-5): k: {path}:2:46: work-item (3, 4, 0) wrote out of bounds:"
        " index 19 of argument 0 (__global float *x), which has 19 elements (76 bytes)"
    )


async def test_async_copies_are_checked_at_both_ends():
    copy = "event_t e = async_work_group_copy({}, 12, 0); wait_group_events(1, &e);"
    error, _ = await run(QUICK, copy.format("x + 1, l"))
    assert str(error).endswith(f"wrote out of bounds: index 12 {X}")
    with pytest.warns(clq.OutOfBoundsWarning, match="index 12 of argument 0"):
        _, y = await run(QUICK, copy.format("l, x + 1") + "y[i] = l[i];")
    assert y == [*range(121, 132), 0]


async def test_a_string_that_printf_reads_ends_with_its_object(capsys):
    with pytest.warns(
        clq.OutOfBoundsWarning, match=r"index 1 \(1 byte at byte 4\) of the private variable 't'"
    ):
        await run(QUICK, r'int t = 0x64636261; printf("%s\n", (char *)&t);', items=1)
    assert capsys.readouterr().out == "abcd\n"


@pytest.mark.parametrize("pointer", ["c", "table"])
async def test_a_write_to_constant_memory_is_a_fault(pointer):
    error, _ = await run(QUICK, f"((global int *)(size_t){pointer})[1] = 7;")
    assert isinstance(error, clq.KernelFault)
    assert str(error).endswith("which is constant (read-only) memory")


async def test_strict_makes_a_read_outside_a_fault():
    error, _ = await run(QUICK, "y[i] = x[i + j];", options="-clq-strict")
    assert isinstance(error, clq.KernelFault)
    assert str(error).endswith(f"read out of bounds: index 17 {X}")


@pytest.mark.parametrize("path", [Path(1), QUICK], ids=str)
async def test_unchecked_code_reaches_the_next_slice(path):
    error, y = await run(path, "if (j) x[j] = x[-1];", options="-clq-unchecked")
    assert (error, y[0]) == (None, 119)


async def test_each_place_warns_once_and_before_its_event_is_done(ctx, queue):
    source = "kernel void k(global int *x) {\n int i = get_global_id(0);\n x[i] = x[i + 999]\n + x[-1 - i]; }"
    kernel, x = ctx.program(source).kernel("k"), ctx.zeros(999, np.int32)
    for lines in [3, 4], []:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            await (await queue.enqueue_nd_range(kernel, x.shape, args=(x,)))
        assert sorted(each.lineno for each in caught) == lines


async def test_a_warning_that_a_filter_raises_fails_the_event():
    error, _ = await run(QUICK, "y[i] = x[i + j];")
    assert isinstance(error.__cause__, clq.OutOfBoundsWarning)


async def test_nothing_behind_a_fault_runs(ctx, queue):
    source = """kernel void k(global int *x, int at, int delay) {
        for (volatile int n = 0; n < delay; n++) {}
        x[at]++; }"""
    kernel, counts = ctx.program(source).kernel("k"), np.zeros(2, np.int32)
    x = ctx.buffer(counts, copy=False)
    await (await queue.enqueue_nd_range(kernel, (1,), args=(x, 0, 0)))
    # The delay lets the later commands reach the device before the fault happens.
    bad = await queue.enqueue_nd_range(kernel, (1,), args=(x, 2, 20_000_000))
    behind = [await queue.enqueue_nd_range(kernel, (1,), args=(x, 1, 0)) for _ in range(50)]
    behind.append(await queue.enqueue_fill(x, 9))
    with pytest.raises(clq.KernelFault):
        await queue.finish()
    assert all(event.status == -14 and event.exception().__cause__ is bad.exception() for event in behind)
    assert counts.tolist() == [1, 0]
    await (await queue.enqueue_nd_range(kernel, (1,), args=(x, 1, 0)))
    assert counts.tolist() == [1, 1]


@pytest.mark.parametrize("missing", [0, 1])
async def test_far_records_of_a_group_that_is_narrower_than_a_vector(missing):
    source = """kernel void k(global int *to, global int *from) {
        int at = get_local_id(0) * 500, a = from[at], b = from[at + 1], c = from[at + 2];
        to[at] = c; to[at + 1] = a; to[at + 2] = b;
    }"""
    memory, given = np.zeros(4000, np.int32), np.arange(1003, dtype=np.int32)
    launch = QUICK.run(source, (3,), memory[: 1003 - missing], given, local_size=(3,))
    if missing:
        with pytest.raises(clq.KernelFault, match="index 1002 of argument 0"):
            await launch
        assert not memory[1002:].any()
    else:
        await launch
        assert memory[memory > 0].tolist() == [2, 1, 502, 500, 501, 1002, 1000, 1001]
