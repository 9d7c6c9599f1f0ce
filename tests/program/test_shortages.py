"""A passing shortage fails with its cause, and is forgotten."""

import errno
import os
import pickle
import threading
import uuid
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

import pytest

import clq
from clq.compiler import service
from clq.compiler.frontend import clang, compile_source
from clq.compiler.service.pool import Pool
from clq.system import toolchain
from clq.system.process import Stopper
from clq.system.shortage import Shortage, shortage_behind
from tests.program.launching import launch
from tests.scripts import run_script


def uncached():
    return f"kernel void k(global int *x) {{ int unique_{uuid.uuid4().hex} = 0; *x = 7; }}"


@contextmanager
def limited(name, value):
    import resource

    kind = getattr(resource, f"RLIMIT_{name}")
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, before[1]))
    try:
        yield kind
    finally:
        resource.setrlimit(kind, before)


@contextmanager
def descriptors_left(count):
    taken = []
    with limited("NOFILE", 256):
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        try:
            for descriptor in taken[:count]:
                os.close(descriptor)
            yield
        finally:
            for descriptor in taken[count:]:
                os.close(descriptor)


@pytest.mark.parametrize("ctx", [{"devices": "cpu"}, {"devices": "amdgpu:sim"}], ids=["cpu", "amdgpu"])
async def test_each_step_works_after_a_moment_without_descriptors(ctx):
    program, part = ctx.program(uncached()), ctx.program(uncached())

    async def twice(step):
        service.FOREGROUND.close()
        with pytest.raises(clq.Error, match="ran out of file descriptors") as caught, descriptors_left(0):
            await step()
        assert clq.ErrorCode.OUT_OF_HOST_MEMORY in (
            caught.value.code,
            getattr(caught.value.__cause__, "code", 0),
        )
        return await step()

    await twice(program.kernel_names)
    assert await twice(lambda: launch(ctx, program, "k")) == 7
    assert program.build_status() is clq.BuildStatus.SUCCESS and "ran out" not in program.build_log()
    await part.compile()
    await twice(lambda: ctx.link([part, ctx.program("")]))
    loaded = ctx.program_from_binary({ctx.devices[0]: await twice(program.binary)})
    assert await twice(loaded.kernel_names) == ["k"]


@pytest.mark.parametrize("count", range(0, 10, 3))
def test_a_compiler_that_could_not_start_leaks_no_descriptor(count):
    before = os.listdir("/proc/self/fd")
    with pytest.raises(Shortage, match="descriptors"), descriptors_left(count):
        toolchain.run_tool(["clang", "--version"], [b""])
    assert os.listdir("/proc/self/fd") == before


async def test_a_moment_without_threads(ctx, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    program = ctx.program(uncached())
    with monkeypatch.context() as patch, pytest.raises(clq.Error, match=r"\(-6\).*out of threads"):
        patch.setattr("trio._threads.start_thread_soon", refuse)
        await program.build()
    assert await launch(ctx, program, "k") == 7


@pytest.mark.parametrize(
    ("name", "value", "job", "resource_name"),
    [
        ("FSIZE", 0, (toolchain.run_tool, ["clang"], [b"x"]), "room for files"),
        ("NOFILE", 64, (exec, "[open('/dev/null') for _ in range(99)]"), "file descriptors"),
    ],
)
def test_a_helper_does_not_keep_a_limit_that_was_lifted(monkeypatch, name, value, job, resource_name):
    import resource

    monkeypatch.setenv("CLQ_CACHE_DIR", os.devnull)
    pool = Pool()
    with limited(name, value) as kind:
        with pytest.raises(Shortage, match=resource_name):
            service.call(job[0], job[1:], Stopper(), pool)
        pool.prepare([])
    assert service.call(resource.getrlimit, [kind], Stopper(), pool) == resource.getrlimit(kind)
    pool.close()


def test_a_header_that_cannot_be_read_is_not_taken_for_missing(tmp_path, monkeypatch):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    (tmp_path / "b/name.h").write_text("#define NAME old")
    threading.Event().wait(0.02)  # A header as new as the build is not cached.
    source, options = "#include <name.h>\nkernel void NAME() {}", f"-I {tmp_path}/a -I {tmp_path}/b"
    assert list(compile_source(source, options).signatures) == ["old"]
    (tmp_path / "a/name.h").write_text("#define NAME new")

    def read_bytes(path, real=Path.read_bytes):
        if path.parent.name == "a":
            raise OSError(errno.EMFILE, "Too many open files")
        return real(path)

    with monkeypatch.context() as patch, pytest.raises(Shortage, match=r"name\.h"):
        patch.setattr(Path, "read_bytes", read_bytes)
        compile_source(source, options)
    assert list(compile_source(source, options).signatures) == ["new"]


def test_clangs_own_shortage_is_told_from_a_source_that_speaks_of_one():
    refusal = "x.cl:1:10: fatal error: cannot open file 'x.h': Too many open files in system"
    with pytest.raises(Shortage, match="descriptors"):
        clang.run(["sh", "-c", 'echo "$0" >&2; exit 1', refusal], b"", Stopper())
    with pytest.raises(clq.BuildError):
        compile_source('oops; // error: cannot open file "x.h": Too many open files')


def test_a_shortage_is_found_behind_a_librarys_own_error_and_survives_copying():
    wrapper = OSError("Could not find/load shared object file")
    wrapper.__context__ = OSError("libx.so: failed to map segment from shared object")
    found = shortage_behind(wrapper, "loading")
    for each in (copy(found), pickle.loads(pickle.dumps(found))):
        assert (str(each), each.errno, each.code) == (str(found), errno.ENOMEM, -6)
    assert shortage_behind(FileNotFoundError(errno.ENOENT, "gone", "Too many open files"), "") is None


SWEEP = """
    import errno, os, sys, traceback
    import numpy as np, trio, clq
    from clq.context import open_context

    SOURCE = "kernel void k(global float *x) { *x = exp(*x); }"
    FAILURES = {
        "open": errno.EMFILE, "os.listdir": errno.EMFILE, "os.scandir": errno.ENFILE,
        "os.mkdir": errno.ENOSPC, "subprocess.Popen": errno.EAGAIN, "mmap.__new__": errno.ENOMEM,
        "ctypes.dlopen": errno.ENOMEM,
    }
    left, failed = None, False

    def hook(event, _):
        global left, failed
        if left is not None and (event in FAILURES or event.startswith("_thread.start")):
            left -= 1
            if left < 0:
                failed = True
                if event in FAILURES:
                    raise OSError(FAILURES[event], os.strerror(FAILURES[event]))
                raise RuntimeError("can't start new thread")

    async def persistently(step):
        global left
        try:
            return await step()
        except clq.Error as error:
            left = None
            assert (error.__cause__ if error.code == -14 else error).code == -6, error
        return await step()

    async def main(count):
        global left
        left = count
        ctx = await persistently(lambda: open_context(DEVICE))
        queue, x, program = ctx.queue(), ctx.zeros(1, np.float32), ctx.program(SOURCE, options="-clq-eager")

        async def launch():
            await (await queue.enqueue_nd_range(program.kernel("k"), 1, args=[x]))

        await persistently(launch)
        assert (await queue.read(x))[0] == 1
        linked = await persistently(lambda: ctx.link([ctx.program(SOURCE)]))
        await persistently(linked.binary)
        left = None
        await ctx.aclose()

    sys.addaudithook(hook)
    for count in [10**9, *range(0, 10**4, STRIDE)]:  # The first fills the cache.
        if os.fork() == 0:
            try:
                trio.run(main, count)
            except BaseException:
                left = None
                traceback.print_exc()
                os._exit(1)
            os._exit(0 if failed else 2)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        assert status in (0, 2), count
        if status and count < 10**9:
            break
    print(count)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("device", "stride"), [("cpu", 7), ("amdgpu:sim", 13)])
def test_a_shortage_from_any_call_on_in_a_new_process(device, stride):
    output, _ = run_script(f"\n    DEVICE, STRIDE = {device!r}, {stride}{SWEEP}")
    assert int(output) > 30


async def test_a_graph_that_was_recorded_during_one_replays_afterwards(ctx, queue):
    inner, outer, x = queue.record(), queue.record(), ctx.zeros(1, "i4")
    with descriptors_left(0):
        await inner.enqueue_nd_range(ctx.program(uncached()).kernel("k"), 1, args=[x])
        await outer.enqueue_graph(inner)
        assert (await queue.enqueue_graph(outer)).exception().code == clq.ErrorCode.OUT_OF_HOST_MEMORY
    await queue.enqueue_graph(outer)
    assert await queue.read(x) == 7
