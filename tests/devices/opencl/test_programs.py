import numpy as np
import pytest

import clq
from tests.helpers import fails_with
from tests.scripts import run_script

SET = "__kernel void set(__global int *x) { *x = VALUE; }"


async def result_of(ctx, queue, program, *args):
    x = ctx.zeros(1, np.int32)
    await queue.enqueue_nd_range(program.kernel("set"), 1, args=(x, *args))
    return (await queue.read(x))[0]


async def test_options_includes_and_any_bytes_reach_the_driver(ctx, queue, tmp_path):
    folder = tmp_path / "with space"
    folder.mkdir()
    (folder / "base.h").write_text("#define BASE 40\n")
    (folder / "set.cl").write_bytes(b'\xef\xbb\xbf// caf\xe9\r\n#include "base.h"\r\n' + SET.encode())
    options = "-D 'VALUE=BASE + TWICE(ONE)' -DTWICE(x)=2*x -DONE -clq-unchecked -cl-mad-enable -O2"
    program = ctx.program(folder / "set.cl", options=options)
    assert program.build_status(queue.device) is clq.BuildStatus.NONE
    assert await result_of(ctx, queue, program) == 42
    assert program.build_status(queue.device) is clq.BuildStatus.SUCCESS
    assert program.build_status(ctx.devices[1]) is clq.BuildStatus.NONE


@pytest.mark.parametrize(
    ("source", "options", "code", "words"),
    [
        (SET, "", -11, ["<source>:1:", "VALUE"]),
        ("int f(void);" + SET, "-DVALUE=f()", -11, ["f"]),
        ("int f(int n) { return n ? f(n - 1) + f(n - 2) : 0; }" + SET, "-DVALUE=f(*x)", -11, ["recurs"]),
        (
            "#ifdef cl_ext_float_atomics\n#error only the driver\n#endif\n" + SET,
            "-DVALUE",
            -11,
            ["only the driver"],
        ),
        (SET, "-DVALUE -cl-nonsense", -43, ["-cl-nonsense"]),
        (SET, "-DVALUE -cl-nv-nonsense", -43, ["the driver refused", "-cl-nv-nonsense"]),
    ],
)
async def test_errors_come_from_build_and_from_the_launch(ctx, queue, source, options, code, words):
    program = ctx.program(source, options=options)
    with fails_with(code, *words):
        await program.build(queue.device)
    with fails_with(code, *words):
        await (await queue.enqueue_nd_range(program.kernel("set"), 1, args=[None]))
    assert program.build_status(queue.device) is clq.BuildStatus.ERROR


async def test_a_vendors_extension_that_clq_lacks_works(ctx, queue):
    source = """
    void unused(void) { __asm__(""); }
    typedef struct { int n; } box;
    __kernel void set(__global int *x, short2 by) { *x = by.y; }
    __kernel void opaque(box b) {}
    """
    program = ctx.program(source, options="-cl-std=CL3.0")
    assert await result_of(ctx, queue, program, (1, 5)) == 5
    with fails_with(-50, "short2 by"):
        await (await queue.enqueue_nd_range(program.kernel("set"), 1, args=(None, (1, 1 << 20))))
    with fails_with(-11, "box b"):
        await (await queue.enqueue_nd_range(program.kernel("opaque"), 1, args=[bytes(4)]))


async def test_linked_programs_and_their_binaries(ctx, queue):
    device, cpu = ctx.devices
    parts = [
        ctx.program("int f(void) { return 7; }"),
        ctx.program("int f(void);" + SET, options="-DVALUE=f()"),
    ]
    for part in parts:
        await part.compile(device)
    with fails_with(-11, "undefined function 'f'"):
        await ctx.link(parts[1:])
    objects = [ctx.program_from_binary({device: await part.binary(device)}) for part in parts]
    with fails_with(-11):
        await ctx.link(objects[1:])
    library = await ctx.link(objects[:1], options="-create-library")
    binary = await (await ctx.link([library, objects[1]])).binary(device)
    assert await result_of(ctx, queue, ctx.program_from_binary({device: binary})) == 7
    with fails_with(-42, "opencl:"):
        ctx.program_from_binary({cpu: binary})


async def test_a_refusal_names_its_likely_cause(pocl, ctx, queue):
    kernel = ctx.program(SET, options="-DVALUE=1 -cl-std=CL3.0").kernel("set")
    with fails_with(-54, "(4,) to divide global_size (7,)"):
        await (await queue.enqueue_nd_range(kernel, 7, 4, args=[ctx.zeros(1, np.int32)]))
    for ask in (kernel.assembly, kernel.object_file):
        with fails_with(-59, "does not show its code"):
            await ask(queue.device)


def test_a_launch_needs_none_of_pyopencls_caches(driver):
    run_script(f"""
        import sys, clq
        with clq.blocking.open_context({driver!r}) as ctx:
            ctx.queue().enqueue_nd_range(ctx.program("__kernel void k() {{}}").kernel("k"), 1, args=())
        assert "pyopencl.invoker" not in sys.modules
    """)


async def test_specs(pocl):
    (listed,) = [each for each in clq.get_devices() if each._binary_kind.startswith("opencl:Portable")]
    async with clq.open_context(["opencl:PORTABLE comp", listed.spec, f"{pocl}#0"]) as ctx:
        assert [device.name for device in ctx.devices] == [listed.name] * 3
    for spec in ("opencl:nothing", f"{pocl}#9"):
        with fails_with(-1, spec, listed.spec, "Portable Computing Language"):
            await clq.open_context(spec)


def test_a_forked_process_is_told_that_the_drivers_are_gone(pocl):
    run_script(f"""
        import os, clq
        clq.blocking.open_context({pocl!r}).close()
        if os.fork() == 0:
            try:
                clq.blocking.open_context({pocl!r})
            except clq.Error as error:
                os._exit("spawn" not in str(error))
            os._exit(2)
        assert os.wait()[1] == 0
    """)
