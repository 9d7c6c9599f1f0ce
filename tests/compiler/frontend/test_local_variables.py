"""`__local` variables where NVIDIA's compiler takes them: in inner blocks and in helper functions."""

import numpy as np
import pytest

import clq
from clq.compiler.frontend import compile_source
from tests.compiler.everywhere import everywhere, ints, run

REDUCE = """
#define SIZE 8
#define SHARED(type, name) __local type name[SIZE]
int total(int x) {
    SHARED(int, part);
    part[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = 0;
    #pragma unroll SIZE
    for (int i = 0; i < sizeof part / sizeof *part; i++) x += part[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}
"""


@everywhere
def test_a_helper_has_one_variable_for_each_group(build):
    source = REDUCE + "kernel void k(global int *o) { int i = get_global_id(0); o[i] = total(i) + total(1); }"
    assert run(build, source, ints(16), size=16, local=8) == [36] * 8 + [100] * 8


@everywhere
def test_inner_blocks_keep_cs_scopes(build):
    source = """
    typedef struct { int t; float2 v; } Cell;
    typedef local int Counter;
    kernel void k(global int *o, int n) {
        int i = get_local_id(0), t = 1000;
        for (int round = 0; round < n; round++) {
            local Cell t[2][2] __attribute__((aligned(16))), *own = &t[i / 2][i % 2];
            Counter count;
            if (round + i == 0) count = 0;
            *own = (Cell){.t = i + round, .v = .5f};
            barrier(CLK_LOCAL_MEM_FENCE);
            atomic_inc(&count);
            { int t = 100; o[i] += t; }
            o[i] += t[1][1].t + ("t"[0] != 't');
            barrier(CLK_LOCAL_MEM_FENCE);
            if (round == n - 1) o[i] += count * 10;
        }
        switch (n) { local int t[4]; default: t[3 - i] = i; barrier(CLK_LOCAL_MEM_FENCE); o[i] += t[i]; }
        o[i] += t;
    }"""
    assert run(build, source, ints(4), 2, size=4, local=4) == [1287 + 3 - i for i in range(4)]


def test_beside_local_arguments_and_overloads_by_address_space():
    source = """
    __attribute__((overloadable)) int first(private int *p) { return -1; }
    __attribute__((overloadable)) int first(local int *p) { local int once; once = *p; return once; }
    kernel void k(global int *o, local int *given) {
        if (o) { local int t[2]; t[0] = *given = 4; o[0] = first(t) + first(given) + atomic_inc(t); }
    }"""
    assert run("quick", source, ints(1), clq.Local(4)) == [12]


def test_the_log_says_that_they_are_not_portable():
    assert "<source>:5:17: warning: a __local variable here is not standard" in compile_source(REDUCE).log


def test_they_are_checked_under_their_own_names():
    source = (
        "void f(int i) {\n local float größe[4];\n größe[i] = 1; }\nkernel void k(global int *o) { f(*o); }"
    )
    with pytest.raises(clq.KernelFault, match=r"<source>:3:.*index 4 of the __local variable 'größe'"):
        run("quick", source, ints(1) + 4)


async def test_they_last_through_headers_links_and_binaries(ctx, queue, tmp_path):
    (tmp_path / "reduce.h").write_text(REDUCE)
    helpers = ctx.program('#include "reduce.h"', options=f"-I {tmp_path}")
    user = ctx.program("int total(int); kernel void k(global int *o) { *o = total(get_local_id(0)); }")
    (device,) = ctx.devices
    program = ctx.program_from_binary({device: await (await ctx.link([helpers, user])).binary(device)})
    out = ctx.buffer(ints(1))
    await queue.enqueue_nd_range(program.kernel("k"), 8, 8, args=[out])
    assert np.array_equal(await queue.read(out), [28])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("local int x;\nx = missing;", r"<source>:2:.*undeclared identifier 'missing'"),
        ("\nlocal int x = 1;", r"(?s)<source>:2:.*none with an initializer"),
    ],
)
def test_a_mistake_beside_one_is_the_only_error(body, message):
    with pytest.raises(clq.BuildError, match=message) as caught:
        compile_source(f"void f(void) {{ {body} }}")
    assert caught.value.log.count("error: ") == 1
