import gc
import os
import subprocess
import sys
import threading
import uuid
import weakref

import anyio
import pytest
import trio

import clq
from clq import BuildStatus
from clq.compiler import service
from clq.compiler.frontend import clang
from clq.system.gate import COMPILERS
from tests.program.launching import launch

pytestmark = pytest.mark.every_loop

STORE = "kernel void k(global int *x) { *x = 7; }"
ENDLESS = "#define A0\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "A40"


def uncached(kernels="k"):
    unique = f"unique_{uuid.uuid4().hex}"
    return "".join(f"kernel void {name}(global int *{unique}) {{ *{unique} = 7; }}\n" for name in kernels)


class Spy:
    """Counts the calls of a function, and holds them back while its gate is closed."""

    def __init__(self, monkeypatch, owner, name):
        self.calls, self.gate, function = 0, threading.Event(), getattr(owner, name)
        self.gate.set()

        def counted(*args):
            self.calls += 1
            self.gate.wait(60)
            return function(*args)

        monkeypatch.setattr(owner, name, counted)


@pytest.fixture
def front_end(monkeypatch):
    return Spy(monkeypatch, clang, "run")


@pytest.fixture
def generator(monkeypatch):
    return Spy(monkeypatch, service.FOREGROUND, "call")


async def test_only_what_is_launched_is_built(front_end, generator):
    async with clq.open_context(["cpu", "cpu:threads=1"]) as ctx:
        await launch(ctx, ctx.program(STORE), "k")
        front_end.calls = generator.calls = 0
        program = ctx.program(uncached("abc"))
        program.kernel("a")
        await anyio.wait_all_tasks_blocked()
        assert front_end.calls == 0
        assert await launch(ctx, program, "b") == 7
        assert (front_end.calls, generator.calls) == (1, 1)
        assert [program.build_status(each) for each in ctx.devices] == [BuildStatus.SUCCESS, BuildStatus.NONE]


@pytest.mark.trio_only
async def test_a_hundred_tasks_share_one_build_whichever_are_cancelled(ctx, front_end, generator):
    results, scopes = [], [trio.CancelScope() for _ in range(100)]

    async def user(scope):
        with scope:
            results.append(await launch(ctx, program, "k"))

    await launch(ctx, ctx.program(STORE), "k")
    front_end.calls = generator.calls = 0
    program = ctx.program(uncached())
    front_end.gate.clear()
    async with trio.open_nursery() as nursery:
        for scope in scopes:
            nursery.start_soon(user, scope)
            await anyio.wait_all_tasks_blocked()
        assert program.build_status(ctx.devices[0]) is BuildStatus.IN_PROGRESS
        for scope in scopes[::2]:
            scope.cancel()
        await anyio.wait_all_tasks_blocked()
        front_end.gate.set()
    assert results == [7] * 50
    assert (front_end.calls, generator.calls) == (1, 1)


async def test_a_small_program_that_was_built_launches_with_no_compiler(ctx, generator):
    await launch(ctx, ctx.program(STORE), "k")
    program = ctx.program(uncached())
    await program.build()
    generator.calls = 0
    assert await launch(ctx, program, "k") == 7
    await ctx.program(uncached("abcde")).build()
    assert generator.calls == 0


async def test_each_user_of_a_failed_build_gets_an_error_of_its_own(ctx, front_end):
    program, queue = ctx.program("kernel void k() { oops; }"), ctx.queue()
    events = [await queue.enqueue_nd_range(program.kernel("k"), (1,), args=()) for _ in range(2)]
    first, second = (event.exception() for event in events)
    assert first is not second
    assert first.log + "\n" == program.build_log(ctx.devices[0])
    assert program.build_status(ctx.devices[0]) is BuildStatus.ERROR
    assert front_end.calls == 1


async def test_a_build_whose_compiler_died_is_tried_again(ctx, monkeypatch):
    await launch(ctx, ctx.program(STORE), "k")
    program = ctx.program(uncached())
    for limited in (clang, service.pool):
        with monkeypatch.context() as patch, pytest.raises(clq.BuildError, match="was stopped"):
            patch.setattr(limited, "MAX_SECONDS", 0)
            await launch(ctx, program, "k")
        assert program.build_status(ctx.devices[0]) is BuildStatus.ERROR
    assert await launch(ctx, program, "k") == 7
    assert program.build_status(ctx.devices[0]) is BuildStatus.SUCCESS


@pytest.mark.trio_only
async def test_closing_a_context_kills_its_compiler(monkeypatch):
    started, token = trio.Event(), trio.lowlevel.current_trio_token()
    children = []

    def exchange(child, text, original=clang._exchange):
        children.append(child)
        token.run_sync_soon(started.set)
        return original(child, text)

    monkeypatch.setattr(clang, "_exchange", exchange)
    async with clq.open_context() as ctx, trio.open_nursery() as nursery:
        nursery.start_soon(ctx.program(ENDLESS).build)
        await started.wait()
        nursery.cancel_scope.cancel()
    assert children[0].wait(60) == (137 if sys.platform == "win32" else -9)


async def test_a_failure_on_one_device_leaves_the_others_usable():
    async with clq.open_context(["amdgpu:gfx942", "cpu"]) as ctx:
        gpu, cpu = ctx.devices
        program = ctx.program(f"#ifndef __SPIR__\n#error not here\n#endif\n{STORE}")
        with pytest.raises(clq.BuildError, match="not here"):
            await program.build()
        assert [program.build_status(each) for each in (gpu, cpu)] == [BuildStatus.ERROR, BuildStatus.SUCCESS]
        assert program.build_log(cpu) == ""
        assert await launch(ctx, program, "k", device=cpu) == 7


@pytest.mark.trio_only
async def test_dropping_a_program_unloads_its_code_without_a_collection(ctx):
    gc.disable()
    try:
        program = ctx.program(STORE)
        await launch(ctx, program, "k")
        code = weakref.ref(program.kernel("k")._executable(ctx.devices[0]).value)
        del program
        await launch(ctx, ctx.program(STORE), "k")
        assert code() is None
    finally:
        gc.enable()


async def test_bad_options_wait_for_a_build(ctx):
    program = ctx.program(STORE, options="-nonsense")
    for attempt in (program.build(), program.compile(), launch(ctx, program, "k")):
        with pytest.raises(clq.Error, match=r"\(-43\).*'-nonsense'"):
            await attempt


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("kernel void scales() {} kernel void other() {}", "has scales, other. Did you mean 'scales'"),
        ("void scale() {} kernel void other() {}", "'scale' is a function without `__kernel`"),
        ("// first kernel void scale() {}", "(?s)has none.*comment swallowed"),
    ],
)
async def test_an_unknown_kernel(ctx, source, message):
    with pytest.raises(clq.Error, match=message) as caught:
        await launch(ctx, ctx.program(source), "scale")
    assert caught.value.code == -46


LAUNCHER = """
import sys, trio, clq
from tests.program.launching import launch

async def main():
    async with clq.open_context() as ctx:
        print(await launch(ctx, ctx.program(sys.argv[1]), "k"), started)

started = []
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args[0]))
trio.run(main)
"""


async def test_a_new_process_with_a_warm_cache_starts_no_compiler(ctx, pytestconfig):
    await launch(ctx, ctx.program(STORE), "k")
    command = [sys.executable, "-c", LAUNCHER, STORE]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "7 []\n"


FORKING = """
import os, sys
from clq.compiler.frontend import compile_source

for _ in range(16):
    if os.fork() == 0:
        os._exit(list(compile_source(sys.argv[1]).signatures) != ["k"])
print([os.wait()[1] for _ in range(16)])
"""


def test_sixteen_processes_build_into_one_cache(tmp_path):
    command, environment = (
        [sys.executable, "-c", FORKING, STORE],
        os.environ | {"CLQ_CACHE_DIR": str(tmp_path)},
    )
    assert subprocess.check_output(command, env=environment, text=True) == f"{[0] * 16}\n"
    assert len(list(tmp_path.glob("*/*"))) == 1


@pytest.mark.trio_only
async def test_many_contexts_share_one_build_whichever_close(ctx, front_end, generator, monkeypatch):
    await launch(ctx, ctx.program(STORE), "k")
    monkeypatch.setenv("CLQ_CACHE_DIR", os.devnull)
    source, results, scopes = uncached(), [], [trio.CancelScope() for _ in range(8)]

    async def request(scope):
        with scope:
            async with clq.open_context("cpu:threads=1") as own:
                results.append(await launch(own, own.program(source), "k"))

    async def until_shared_by(count):
        while [len(flight.callers) for flight in list(COMPILERS._running.values())] != [count]:
            await trio.sleep(0.005)

    front_end.calls = generator.calls = 0
    front_end.gate.clear()
    generator.gate.clear()
    async with trio.open_nursery() as nursery:
        for number, scope in enumerate(scopes):
            nursery.start_soon(request, scope)
            await until_shared_by(number + 1)
        for scope in scopes[::2]:
            scope.cancel()
        await until_shared_by(4)
        front_end.gate.set()
        while not generator.calls:
            await trio.sleep(0.005)
        await until_shared_by(4)
        generator.gate.set()
    assert results == [7] * 4
    assert (front_end.calls, generator.calls) == (1, 1)


@pytest.mark.trio_only
async def test_large_headers_are_compiled_once_and_a_link_of_one_object_copies_nothing(
    ctx, tmp_path, front_end, generator
):
    (tmp_path / "h.h").write_text("#define KEEP __attribute__((noinline))\nKEEP int f(void) { return 7; }")
    part = ctx.program('#include "h.h"\nkernel void k(global int *x) { *x = f(); }', options=f"-I {tmp_path}")
    linked = await ctx.link([part])
    assert (front_end.calls, generator.calls) == (1, 0)
    assert await launch(ctx, linked, "k") == 7


@pytest.mark.trio_only
async def test_a_binary_shares_the_code_of_its_source(ctx, generator):
    program = ctx.program(uncached())
    await launch(ctx, program, "k")
    data, generator.calls = await program.binary(), 0
    assert await launch(ctx, ctx.program_from_binary({ctx.devices[0]: data}), "k") == 7
    assert generator.calls == 0
