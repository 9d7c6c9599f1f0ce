"""What the warnings say, and how they reach the user."""

import warnings

import numpy as np
import pytest

import clq
from tests.compiler.sanitizer.cases import CASES, T
from tests.compiler.sanitizer.support import PRELUDE, collecting, sanitize
from tests.helpers import fails_with

RACY = PRELUDE + CASES["two groups write"][0]
WARP = (
    "kernel void k(global int *x) { local volatile int t[64]; t[l] = 1; LOCAL;\n"
    "for (int s = 16; s; s /= 2) if (l < s) t[l] += t[l + s]; LOCAL; x[g] = t[0]; }"
)


async def launch(ctx, queue, kernel, size=128, local=64):
    return await queue.enqueue_nd_range(kernel, size, local, args=[ctx.zeros(1024, np.int32)])


async def test_a_race_names_both_sides():
    (found,) = await sanitize(CASES["a shared base"][0])
    assert isinstance(found, clq.RaceWarning) and isinstance(found, clq.KernelWarning)
    assert str(found) == (
        "k: <source>:2:8: data race: work-item (32, 0, 0) read index 0 of the __local variable 'base', and"
        " work-item (0, 0, 0) wrote it at <source>:3:18; no barrier with CLK_LOCAL_MEM_FENCE lies between"
        " the two"
    )


async def test_an_unset_value_names_its_origin():
    (found,) = await sanitize(CASES["a sum in local memory"][0])
    assert str(found).endswith(
        "stored an uninitialized value to global memory, which comes from the __local variable 't', read"
        " before any write at <source>:1:82"
    )


@pytest.mark.slow
async def test_only_code_that_counts_on_a_warp_is_said_to():
    assert ["works only in step" in str(each) for each in await sanitize(WARP)] == [True]
    assert ["in step" in str(each) for each in await sanitize(T + "t[l] = l; x[g] = t[(l + 1) % 64]; }")] == [
        False
    ]


@pytest.mark.slow
async def test_work_items_have_their_ids_in_any_range(ctx, queue):
    source = (
        "kernel void k(global int *x) { int a = get_global_id(0), b = get_global_id(1), c = get_global_id(2);"
        " if ((a == 14 && b == 22 && c == 30) || (a == 10 && b == 20 && c == 31)) x[7] = a; }"
    )
    kernel = ctx.program(source, options="-clq-sanitize -cl-std=CL3.0").kernel("k")
    with pytest.warns(clq.RaceWarning, match=r"\(14, 22, 30\) wrote index 7 .*\(10, 20, 31\)"):
        args = [ctx.zeros(8, np.int32)]
        await (
            await queue.enqueue_nd_range(kernel, (5, 3, 2), (3, 2, 1), args=args, global_offset=(10, 20, 30))
        )


@pytest.mark.slow
async def test_two_arguments_may_be_one_buffer(ctx, queue):
    source = "kernel void k(global int *to, global const int *of) { to[g] = of[g] + 1; }"
    kernel, x = ctx.program(PRELUDE + source, options="-clq-sanitize").kernel("k"), ctx.zeros(200, np.int32)
    with collecting() as found:
        await (await queue.enqueue_nd_range(kernel, 128, args=(x, x)))
        assert not found
        await (await queue.enqueue_nd_range(kernel, 128, args=(x[1:], x)))
    assert ["the same bytes, as index" in str(each) for each in found] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "reports"), [("IMAGE", 0), ("LOCAL", 1)])
async def test_an_image_has_a_fence_of_its_own(flag, reports):
    source = (
        "kernel void k(read_write image2d_t i, global float *x) { write_imagef(i, (int2)(g, 0), 1);"
        f" barrier(CLK_{flag}_MEM_FENCE); x[g] = read_imagef(i, (int2)(g ^ 1, 0)).x; }}"
    )
    found = await sanitize(
        source, arguments=lambda ctx: (ctx.image(np.ones((2, 128), "f4")), ctx.zeros(128, "f4"))
    )
    assert [type(each) for each in found] == [clq.RaceWarning] * reports


@pytest.mark.slow
async def test_a_clean_launch_vouches_only_for_its_own_scalars(ctx, queue):
    source = "kernel void k(global int *x, int by) { local int t[64]; t[l] = l; x[g] = t[l ^ by]; }"
    kernel, x = (
        ctx.program(PRELUDE + source, options="-clq-sanitize -clq-eager").kernel("k"),
        ctx.zeros(256, "i4"),
    )
    with collecting() as found:
        for by in (0, 0, 1):
            assert not found
            await (await queue.enqueue_nd_range(kernel, 256, 64, args=(x, by)))
    assert [type(each) for each in found] == [clq.RaceWarning]


async def test_each_comes_once_and_a_filter_makes_it_a_failure(ctx, queue):
    kernel = ctx.program(RACY, options="-clq-sanitize").kernel("k")
    with warnings.catch_warnings():
        warnings.simplefilter("error", clq.KernelWarning)
        for _ in range(2):
            with fails_with(-5, "data race") as caught:
                await (await launch(ctx, queue, kernel))
            assert isinstance(caught.value.__cause__, clq.RaceWarning)
    with collecting() as found:
        for _ in range(3):
            await (await launch(ctx, queue, kernel))
    assert len(found) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["no barrier", "a counter", "past a row", "a division"])
async def test_each_is_a_fault_if_strict(name):
    with pytest.raises(clq.KernelFault, match="<source>"):
        await sanitize(CASES[name][0], options="-clq-strict")


@pytest.mark.slow
async def test_binaries_links_and_graphs_keep_it(ctx, queue):
    program = ctx.program(RACY, options="-clq-sanitize")
    await (compiled := ctx.program(RACY, options="-clq-sanitize")).compile()
    for each in ctx.program_from_binary({ctx.devices[0]: await program.binary()}), await ctx.link([compiled]):
        with pytest.warns(clq.RaceWarning):
            await (await launch(ctx, queue, each.kernel("k")))
    graph = queue.record()
    await graph.enqueue_nd_range(program.kernel("k"), 128, 64, args=[ctx.zeros(8, np.int32)])
    with pytest.warns(clq.RaceWarning):
        await (await queue.enqueue_graph(graph, repeat=3))


async def test_what_cannot_sanitize_says_so():
    async with clq.open_context(["amdgpu:sim"]) as ctx:
        with fails_with(-43, "-clq-sanitize works on the 'cpu' device only", "amdgpu:sim"):
            await ctx.program(RACY, options="-clq-sanitize").build()
        with fails_with(-43, "-clq-sanitize needs the checks"):
            await ctx.program(RACY, options="-clq-sanitize -clq-unchecked").build()


@pytest.mark.parametrize(
    ("body", "size", "words"),
    [
        ("x[0] += x[g + 1];", 8, "all update the same element of argument 0"),
        ("x[g] = 1;", (3, 4), "the range is (3, 4), but the kernel asks for no id in dimension 1"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("if (g < get_global_size(0) - 1) x[0] += g;", 8, "all update the same element"),
                ("x[0] += 1;", 1, None),
                ("if (g == 0) x[0] += 1;", 8, None),
                ("if (g < 1) x[0] += 1;", 8, None),
                ("x[0] |= 1;", 8, None),
                ("x[g] += 1;", (8, 1), None),
                ("x[g] = get_global_size(1);", (3, 4), None),
                ("atomic_inc(x + g);", (3, 4), None),
            ]
        ),
    ],
)
async def test_some_mistakes_need_no_option(ctx, queue, body, size, words):
    kernel = ctx.program(f"{PRELUDE}kernel void k(global int *x) {{ {body} }}").kernel("k")
    with collecting() as found:
        for _ in range(2):
            await (await launch(ctx, queue, kernel, size, None))
    assert [(type(each), words in str(each)) for each in found] == [(clq.KernelWarning, True)] * bool(words)


@pytest.mark.parametrize(
    ("guard", "one", "two"),
    [
        ("if (g < n)", 1, 2),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("if (g >= n) return;", 1, 2),
                ("if (g * 256 < n)", 256, 257),
                ("if (g + n < 8)", 7, 6),
                ("if (g < 5) if (g * n < 4)", 4, 3),
                ("for (int i = g; i < n; i += 64)", 1, 200),
            ]
        ),
    ],
)
async def test_an_update_is_no_mistake_while_one_work_item_gets_to_it(ctx, queue, guard, one, two):
    source = f"{PRELUDE}kernel void k(global int *x, int n) {{ {guard} x[0] += g + 1; }}"
    kernel, x = ctx.program(source).kernel("k"), ctx.zeros(1, np.int32)
    with collecting() as found:
        await (await queue.enqueue_nd_range(kernel, 64, args=(x, one)))
        await (await queue.enqueue_nd_range(kernel, 64, args=(x, one + 5 * (one == 1)), global_offset=5))
        assert not found
        await (await queue.enqueue_nd_range(kernel, 64, args=(x, two)))
    assert ["all update the same element" in str(each) for each in found] == [True]


async def test_a_kernel_that_keeps_clear_of_a_mistake_is_not_watched_for_ever(ctx, queue):
    source = PRELUDE + "kernel void k(global int *x, int n) { if (g < n) x[0] += 1; }"
    kernel, x = ctx.program(source).kernel("k"), ctx.zeros(1, np.int32)
    with collecting() as found:
        for n in [1] * 32 + [2]:
            await (await queue.enqueue_nd_range(kernel, 64, args=(x, n)))
    assert not found


async def test_strict_makes_a_likely_mistake_a_fault_only_with_the_sanitizer(ctx, queue):
    source = PRELUDE + "kernel void k(global int *x) { x[g] = 1; }"
    with pytest.warns(clq.KernelWarning, match="asks for no id"):
        await (await launch(ctx, queue, ctx.program(source, options="-clq-strict").kernel("k"), (3, 4), None))
    kernel = ctx.program(source, options="-clq-strict -clq-sanitize").kernel("k")
    with pytest.raises(clq.KernelFault, match="asks for no id"):
        await (await launch(ctx, queue, kernel, (3, 4), None))


async def test_the_log_has_what_clang_sees_and_it_is_no_error(ctx):
    program = ctx.program(
        "kernel void k(global int *x) { for (int j; j < 4; j++) x[j] = 1; }", options="-Werror"
    )
    await program.build()
    assert "variable 'j' is uninitialized" in program.build_log()
