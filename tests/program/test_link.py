import pytest

import clq
from clq.program.binary import decode
from tests.program.launching import launch

pytestmark = pytest.mark.every_loop

HEADER = """
typedef struct { int a, b; } pair;
inline int one() { return 1; }
int sum(pair p, global int *more);
extern constant int table[2];
"""
HELPERS = f"""{HEADER}
constant int table[2] = {{10, 20}};
static int own() {{ return 100; }}
int sum(pair two, global int *restrict extra) {{ return two.a + two.b + *extra + own() + one(); }}
"""
KERNELS = f"""{HEADER}
static int own() {{ return 1000; }}
kernel void k(global int *x) {{ pair p = {{table[1], one()}}; *x = sum(p, x) + own(); }}
"""


async def link(ctx, *sources, options=""):
    return await ctx.link([ctx.program(source) for source in sources], options=options)


async def test_objects_share_functions_and_tables_and_keep_their_statics(ctx):
    (device,) = ctx.devices
    library = await ctx.link([await link(ctx, HELPERS, options="-create-library")], options="-create-library")
    linked = await ctx.link([ctx.program(KERNELS), library])
    assert linked.build_status(device) is clq.BuildStatus.SUCCESS
    for program in (linked, ctx.program_from_binary({device: await linked.binary(device)})):
        assert await launch(ctx, program, "k") == 1122


async def test_an_object_stays_one_when_it_fails_to_build(ctx):
    program = ctx.program(KERNELS)
    await program.compile()
    assert await program.kernel_names() == ["k"]
    with pytest.raises(clq.BuildError, match="undefined function 'sum'"):
        await program.build()
    assert decode(await program.binary(ctx.devices[0])).kind.value == "object"


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([KERNELS], r":8:\d+: error: undefined variable 'table'.*\n.*undefined function 'sum'"),
        ([KERNELS, HELPERS, HELPERS], r"(?s):9:\d+: error: duplicate symbol 'sum'.*1 and 2.*:7:.*'table'"),
        (["kernel void k() {}"] * 2, r"failed:\n<source>:1:1: error: duplicate symbol 'k'[^\n]*$"),
        (["void g(); void f() { g(); }", "void f(); void g() { f(); }"], "recursion"),
        (
            ["int f(int); kernel void k() { f(1); }", "int f(float x) { return x; }"],
            "conflicting types for 'f'",
        ),
        (
            ["void f(local int *); kernel void k(local int *p) { f(p); }", "void f(global int *p) {}"],
            "conflicting types for 'f'",
        ),
        (["kernel void k() { oops }"], "undeclared identifier 'oops'"),
    ],
)
async def test_a_failed_link_names_the_symbol(ctx, sources, message):
    with pytest.raises(clq.BuildError, match=message):
        await link(ctx, *sources)


@pytest.mark.parametrize(
    ("first", "second", "linking", "checked", "strict", "relaxed"),
    [
        ("-clq-unchecked -cl-fast-relaxed-math", "", "", True, False, False),
        (
            "-clq-unchecked -cl-fast-relaxed-math",
            "-clq-unchecked -cl-fast-relaxed-math",
            "",
            False,
            False,
            True,
        ),
        ("-clq-strict", "-cl-std=CL3.0", "", True, True, False),
        ("-clq-strict", "", "-clq-unchecked -cl-fast-relaxed-math", False, False, True),
    ],
)
async def test_options_merge(ctx, first, second, linking, checked, strict, relaxed):
    parts = [ctx.program("kernel void a() {}", options=first), ctx.program("void b() {}", options=second)]
    options = decode(await (await ctx.link(parts, options=linking)).binary(ctx.devices[0])).options
    assert (options.checked, options.strict, options.relaxed_math) == (checked, strict, relaxed)


async def test_what_cannot_be_linked():
    async with clq.open_context() as ctx, clq.open_context() as other:
        executable = await link(ctx, "kernel void k() {}")
        for attempt, code in [
            (ctx.link([]), -30),
            (ctx.link([other.program("")]), -34),
            (link(ctx, "", options="-DX"), -43),
            (ctx.link([executable]), -59),
            (executable.compile(), -59),
        ]:
            with pytest.raises(clq.Error) as caught:
                await attempt
            assert caught.value.code == code
