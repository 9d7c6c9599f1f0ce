"""Five failures that users of other implementations have reported."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import clq
from clq import BuildStatus
from tests.program.launching import launch

PI = "kernel void pi(global float *out, int times) { *out = times * M_PI_F; }"
LOADER = """
import pathlib, sys, numpy as np, trio, clq

async def main():
    async with clq.open_context([sys.argv[2]]) as ctx:
        pi = ctx.program_from_binary({ctx.devices[0]: pathlib.Path(sys.argv[1]).read_bytes()}).kernel("pi")
        queue, out = ctx.queue(), ctx.zeros(1, np.float32)
        await queue.enqueue_nd_range(pi, (1,), args=(out, 1))
        print((await queue.read(out))[0])
        for args in [(out,), (out, 1.5), (out.view(np.int32), 1)]:
            print((await queue.enqueue_nd_range(pi, (1,), args=args)).exception())

trio.run(main)
"""


@pytest.fixture(params=["cpu", "amdgpu:sim"])
def spec(request):
    return request.param


@pytest.fixture
def ctx(spec):
    return {"devices": [spec]}


async def test_a_saved_binary_runs_and_validates_in_another_process(ctx, tmp_path):
    program, queue, out = ctx.program(PI), ctx.queue(), ctx.zeros(1, np.float32)
    (tmp_path / "pi.clq").write_bytes(await program.binary(ctx.devices[0]))
    mistakes = [
        (await queue.enqueue_nd_range(program.kernel("pi"), (1,), args=args)).exception()
        for args in [(out,), (out, 1.5), (out.view(np.int32), 1)]
    ]
    environment = os.environ | {"CLQ_CACHE_DIR": str(tmp_path / "empty")}
    command = [sys.executable, "-c", LOADER, tmp_path / "pi.clq", ctx.devices[0].spec]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert [mistake.code for mistake in mistakes] == [-52, -50, -50]
    expected = "\n".join(["3.1415927", *map(str, mistakes), ""])
    assert re.sub(r"#\d+", "", printed) == re.sub(r"#\d+", "", expected)  # Buffers have serial numbers.


async def test_no_device_list_means_the_programs_devices(spec):
    async with clq.open_context([spec, spec]) as ctx:
        first, second = ctx.devices
        source = ctx.program(PI)
        await source.build()
        assert [source.build_status(each) for each in source.devices] == [BuildStatus.SUCCESS] * 2

        loaded = ctx.program_from_binary({second: await source.binary(first)})
        await loaded.build()
        assert list(loaded.devices) == [second]
        assert loaded.build_status(second) is loaded.build_status() is BuildStatus.SUCCESS
        assert (await loaded.binary(), loaded.build_log()) == (await source.binary(), "")
        with pytest.raises(clq.Error, match=r"\(-33\)"):
            await loaded.build([first])
        with pytest.raises(clq.Error, match=r"\(-45\)"):
            await launch(ctx, loaded, "pi", 1, dtype=np.float32, device=first)


@pytest.mark.parametrize("kind", ["object", "library"])
async def test_what_is_not_executable_is_judged_on_the_devices_asked_for(spec, kind):
    async with clq.open_context([spec, spec]) as ctx:
        bad, good = ctx.devices
        part = ctx.program(PI)
        await part.compile()
        if kind == "library":
            part = await ctx.link([part], options="-create-library")
        binaries = {bad: await part.binary(bad), good: await ctx.program(PI).binary(good)}
        mixed = ctx.program_from_binary(binaries)
        await mixed.build([good])
        assert mixed.build_status(bad) is BuildStatus.NONE
        for attempt in (mixed.build(), mixed.build([bad]), launch(ctx, mixed, "pi", 1, device=bad)):
            with pytest.raises(clq.Error, match=rf"\(-42\).*{kind}.*link it"):
                await attempt
        assert [mixed.build_status(each) for each in (bad, good)] == [BuildStatus.ERROR, BuildStatus.SUCCESS]
        assert "link it" in mixed.build_log(bad)
        assert "link it" not in mixed.build_log(good)
        assert await launch(ctx, mixed, "pi", 1, dtype=np.float32, device=good) == np.float32(np.pi)

        linked = await ctx.link([ctx.program_from_binary({bad: binaries[bad]})])
        assert await launch(ctx, linked, "pi", 1, dtype=np.float32, device=bad) == np.float32(np.pi)


async def test_many_empty_kernels_and_a_double_constant(ctx):
    source = "".join(f"__kernel void empty{number}(__global float *x) {{}}\n" for number in range(300))
    source += "float permittivity() { return (float)8.854188e-12; }\n"
    source += "__kernel void field(__global float *x) { *x = permittivity(); }"
    program = ctx.program(source)
    await program.build()
    assert len(await program.kernel_names()) == 301
    assert await launch(ctx, program, "field", dtype=np.float32) == np.float32(8.854188e-12)
    assert await launch(ctx, program, "empty299", dtype=np.float32) == 0


@pytest.mark.parametrize("options", ["", "-cl-std=CL3.0"])
async def test_local_is_not_global(ctx, options):
    source = "void clear(__global int *p) { *p = 0; }\nkernel void k(__local int *p) { clear(p); }"
    with pytest.raises(clq.BuildError, match=r":2:39: error: .*__local.*__global.*address space"):
        await ctx.program(source, options=options).build()
    kernel = ctx.program("kernel void k(__global int *p) {}", options=options).kernel("k")
    event = await ctx.queue().enqueue_nd_range(kernel, (1,), args=(clq.Local(4),))
    assert event.exception().code == -38
    assert "__global int *p" in str(event.exception())


async def test_a_first_program_gets_a_log_that_names_the_fixes(ctx):
    pieces = [
        b"__kernel void add(__global int *sum, __global int *a, __global int *b) {",
        "int i = get_global_id(0); // Índice".encode("cp1252"),
        b"sum[i] = a + b;",
        b"}",
    ]
    for source in (pieces, b"".join(pieces)):
        with pytest.raises(
            clq.BuildError, match=r"(?s)-11.*comment swallowed the rest of the line"
        ) as caught:
            await launch(ctx, ctx.program(source), "add")
        assert "a[i] + b[i]" in caught.value.log
        assert caught.value.log in str(caught.value)
    with pytest.raises(clq.BuildError, match=r":3:12: error: .*\n.*a \+ b;\n.*~ \^ ~\n.*index them"):
        await launch(ctx, ctx.program(b"\n".join(pieces)), "add")
