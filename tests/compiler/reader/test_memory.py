"""Variables, constants and their layouts."""

import numpy as np
import pytest

import clq
from clq.compiler.frontend import compile_source
from clq.compiler.variables import initial_variables
from tests.compiler.everywhere import everywhere, ints, run

CL3 = "-cl-std=CL3.0"


@everywhere
def test_a_variable_whose_declaration_is_jumped_over_is_zero(build):
    source = """
    int dirty(int i) { int a[64]; for (int j = 0; j < 64; j++) a[j ^ i] = j + 1; return a[i + 1] > 0; }
    int by_goto(int i) { if (i >= 0) goto after; int a[64] = {9}; after: a[i + 1] += 2;
        return a[i] + a[i + 1]; }
    int by_switch(int i) { switch (i & 1) { int a[64]; default: a[i + 1] += 3; return a[i] + a[i + 1]; } }
    kernel void k(global int *o) {
        int i = get_global_id(0);
        for (int n = 0; n < 3; n++) o[i] += dirty(i) + by_goto(i) + by_switch(i);
    }"""
    assert run(build, source, ints(40), size=40) == [18] * 40


@everywhere
def test_a_choice_between_addresses_in_arrays_of_structs(build):
    source = """
    typedef struct { int a, b; } S;
    constant S table[3] = {{1, 2}, {3, 4}, {5, 6}};
    int touch(global int *o) { return o[0]; }
    kernel void k(global int *o) {
        int i = get_global_id(0);
        o[i] = (i ? (touch(o + i), &table[2]) : &table[1])->b;
    }"""
    assert run(build, source, ints(2), size=2, options="-w") == [4, 6]


@everywhere
def test_constant_expressions_in_initializers(build):
    source = """
    typedef struct __attribute__((packed)) { char tag; global int *to; short3 v; } Packed;
    global int cells[4] = {10, 20, 30, 40};
    global ulong address = (ulong)&cells[1] + 4;
    global int *global odd = (global int *)16 + 1;
    global Packed packed[2] = {[1] = {7, cells + 3, (short3)(1, 2, 3)}};
    constant union { char c; int i[2]; } small = {5};
    constant struct {} empty[2] = {};
    constant float4 splat = 0.5f;
    kernel void k(global int *o) {
        *o++ = *(global int *)address; *o++ = (long)odd; *o++ = *packed[1].to + packed[1].v.z + packed[1].tag;
        *o++ = packed[0].to == 0; *o++ = small.i[get_global_id(0)] + sizeof empty;
        *o++ = 8 * splat[get_global_id(0)];
    }"""
    assert run(build, source, ints(6), options=CL3) == [30, 20, 50, 1, 5, 4]


@pytest.mark.slow
def test_initial_values_take_time_by_their_text():
    chain = "".join(f"global Node n{i + 1} = {{&n{i}}};" for i in range(2000))
    source = f"""typedef struct Node {{ global struct Node *next; }} Node;
        extern global Node n2000; global Node *global head = &n2000; global Node n0; {chain}
        global int sparse[1 << 23] = {{3}};"""
    assert initial_variables(compile_source(source, CL3).ir)[-(1 << 25) :][:8] == bytes(
        [3, 0, 0, 0, 0, 0, 0, 0]
    )


@everywhere
def test_structs_and_unions_through_calls_and_copies(build):
    source = """
    typedef struct __attribute__((packed)) { char c; long l; short s; } Packed;
    typedef struct { char c; Packed p; int3 v; bool b; } Outer;
    typedef union { struct { char c; long l; } s; uchar bytes[16]; } Padded;
    Packed next(Packed p) { p.l += p.c; return p; }
    Outer swap(Outer o) { o.p = next(o.p); o.v = o.v.zxy; o.b = !o.b; return o; }
    kernel void k(global long *o, global Packed *spare) {
        int i = get_global_id(0);
        volatile Outer a = {1, {2, 1L << 40, 4}, (int3)(5, 6, 7), false};
        Outer b = swap(swap(a));
        spare[i + 1] = b.p;
        Padded u = {.bytes = {1, 2, 3, 4}}, w = u;
        o[i] = next(spare[i + 1]).l + b.v[i] * 100 + b.b + w.bytes[i] * 1000;
    }"""
    wanted = [2**40 + 6 + v * 100 + (i + 1) * 1000 for i, v in enumerate((6, 7, 5))]
    assert run(build, source, np.zeros(3, np.int64), np.zeros(44, np.uint8), size=3, options="-w") == wanted


@everywhere
def test_a_union_keeps_what_lies_in_the_padding_of_its_largest_member(build):
    source = """
    typedef union { float3 v; int words[4]; } Three;
    typedef union { struct { char c; long l; } s; int words[4]; } Gap;
    typedef struct { short tag; Gap gap; Three three; } Both;
    Three three(Three u) { if (u.words[0]) return u; u.words[3]++; return u; }
    Gap gap(Gap u) { u.words[1] += 10; return u; }
    Both both(Both b) { b.gap = gap(b.gap); b.three = three(b.three); return b; }
    kernel void k(global int *o, global Gap *given) {
        int i = get_global_id(0);
        Both b = both((Both){1, gap(*given), {.words = {0, 100, 200, 300}}});
        o[i] = b.gap.words[i] + b.three.words[i];
    }"""
    assert run(build, source, ints(4), np.array([1000, 2000, 3, 4], np.int32), size=4) == [
        1000,
        2120,
        203,
        305,
    ]


@everywhere
def test_memmove_in_both_directions(build):
    source = """kernel void k(global int *o, int n) {
        __builtin_memmove(o + 1, o, 4 * n); __builtin_memmove(o + 4, o + 5, 4 * n);
    }"""
    assert run(build, source, np.arange(8, dtype=np.int32), 3) == [0, 0, 1, 2, 5, 6, 7, 7]


ALIASES = """
constant int table[2] = {1, 2};
extern constant int other[2] __attribute__((alias("table")));
static int twice(int x) { return 2 * x; }
int doubled(int x) __attribute__((alias("twice")));
kernel void add(global int *o) { *o += doubled(other[1]) + (&other[0] == &table[0]); }
kernel void more(global int *o) __attribute__((alias("add")));
"""


@everywhere
def test_a_kernels_alias_can_be_called_and_launched(build):
    source = ALIASES + "kernel void both(global int *o) { more(o); add(o); }"
    assert run(build, source + 'kernel void k(global int *o) __attribute__((alias("both")));', ints(1)) == [
        10
    ]


async def test_aliases_last_through_binaries_and_links(ctx, queue):
    (device,) = ctx.devices
    user = """extern constant int other[2]; int doubled(int);
        kernel void k(global int *o) { *o += 100 * doubled(other[0]); }"""
    saved = await (await ctx.link([ctx.program(ALIASES), ctx.program(user)])).binary(device)
    program, out = ctx.program_from_binary({device: saved}), ctx.zeros(1, np.int32)
    for name in ("k", "more"):
        await queue.enqueue_nd_range(program.kernel(name), 1, args=[out])
    assert await queue.read(out) == [205]


def test_an_alias_of_another_type_is_refused():
    source = """int f(int x) { return x; } float g(float, int) __attribute__((alias("f")));
        kernel void k(global int *o) { *o = g(1, 2); }"""
    with pytest.raises(clq.BuildError, match=r":2:.*'g' is called with other types"):
        run("quick", source, ints(1))
