"""Builds in processes that lack what a desktop's has."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.scripts import run_script

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="needs Linux's process controls")

BUILD = """
    import numpy as np, clq

    def build(device="cpu", source="kernel void k(global float *x) { *x = exp(*x); }"):
        with clq.blocking.open_context(device) as ctx:
            queue, x = ctx.queue(), ctx.zeros(1, np.float32)
            queue.enqueue_nd_range(ctx.program(source).kernel("k"), 1, args=[x]).wait()
            assert queue.read(x)[0] == 1

    def refusal(source):
        try:
            build(source=source)
        except clq.Error as error:
            return str(error)
"""


@pytest.mark.slow
def test_no_home_no_folder_no_streams_and_no_statuses():
    """One process has all of these, since it builds everything from nothing."""
    run_script(f"""{BUILD}
    import os, pwd, signal, tempfile, time

    def unknown(uid):
        raise KeyError(uid)

    for name in ("HOME", "CLQ_CACHE_DIR", "XDG_CACHE_HOME"):
        os.environ.pop(name, None)
    pwd.getpwuid = unknown
    from clq.system import cache
    assert str(cache.directory()) == os.devnull
    os.environ |= {{"CLQ_CACHE_DIR": os.devnull, "TMPDIR": os.devnull}}  # for the helper
    os.chdir(tempfile.mkdtemp())
    os.rmdir(os.getcwd())
    tempfile.tempdir = os.devnull
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    errors = os.dup(2)
    os.closerange(0, 3)
    try:
        build()
        build("amdgpu:sim")
        assert "undeclared identifier 'oops'" in refusal("kernel void k() {{ oops; }}")
        # No pipe or library of the compiler's has taken their numbers. A background thread may borrow them.
        deadline = time.monotonic() + 30
        while any(os.path.exists(f"/proc/self/fd/{{number}}") for number in range(3)):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        os.dup2(errors, 2)
    """)


def test_a_compiler_that_dies_with_no_status_is_not_taken_for_a_verdict():
    run_script("""
    import signal
    from clq.compiler.frontend import clang
    from clq.system.process import CompilerDied, Stopper

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        clang.run(["sh", "-c", "kill -9 $$"], b"", Stopper())
    except CompilerDied as error:
        assert "status unknown" in error.log
    else:
        raise AssertionError
    """)


@pytest.mark.slow
def test_a_read_only_container(tmp_path):
    unshare = [shutil.which("unshare") or "false", "--mount", *["--map-root-user"] * bool(os.getuid())]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this host has no mount namespaces")
    lock = 'for each in $(cut -d" " -f2 /proc/mounts); do mount -o remount,bind,ro $each; done; exec "$@"'
    script = f"""if True:{BUILD}
    import os
    assert not any(os.access(each, os.W_OK) for each in (".", "/tmp", "/var/tmp", "/dev/shm"))
    build()
    build("amdgpu:sim")
    """
    command = [*unshare, "sh", "-c", lock, "sh", sys.executable, "-c", script]
    subprocess.run(command, env=os.environ | {"CLQ_CACHE_DIR": str(tmp_path)}, check=True, timeout=120)
    assert not os.listdir(tmp_path)


def test_where_memory_may_not_be_made_executable_the_error_says_so():
    output, _ = run_script(f"""{BUILD}
    import ctypes

    SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
    is_refused = ctypes.CDLL(None).prctl(SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))) == 0
    print(refusal("kernel void k(global float *x) {{ *x = 1; }}") if is_refused else "unsupported")
    """)
    if output == "unsupported\n":
        pytest.skip("this kernel cannot forbid executable memory")
    assert "may not make memory executable" in output


async def test_builds_go_on_where_python_starts_no_more_threads(ctx, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr("trio._threads.start_thread_soon", refuse)
    assert (await ctx.program("kernel void k() {}").kernel("k").info()).name == "k"


FORKS = """
    import faulthandler, os, sys, threading, time, uuid
    import clq.blocking

    def child():
        faulthandler.dump_traceback_later(60, exit=True)
        build()

    def trial(delay, source):
        builder = threading.Thread(target=build, args=["cpu", source])
        builder.start()
        time.sleep(delay)
        assert in_a_fork(child) == 0
        builder.join()

    def in_a_fork(function, *args):
        if (pid := os.fork()) == 0:
            try:
                function(*args)
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            os._exit(0)
        return os.waitpid(pid, 0)[1]

    assert in_a_fork(build) == 0
    for delay in DELAYS:
        source = f"kernel void k(global float *x) {{ *x = 1; }} // {uuid.uuid4()}"
        assert in_a_fork(trial, delay, source) == 0, delay
"""


@pytest.mark.slow
def test_a_fork_at_any_moment_of_a_first_build():
    run_script(f"{BUILD}\n    DELAYS = [0.001 * 1.3**n for n in range(26)]{FORKS}")


def test_a_fork_while_another_library_is_inside_llvm():
    run_script(f"""{BUILD}
    import faulthandler, os, threading, time
    from llvmlite.binding import ffi

    def compile_elsewhere():
        with ffi.lib._lock:
            inside.set()
            time.sleep(0.2)

    build()
    inside = threading.Event()
    threading.Thread(target=compile_elsewhere).start()
    inside.wait()
    if os.fork() == 0:
        faulthandler.dump_traceback_later(60, exit=True)
        build()
        os._exit(0)
    assert os.wait()[1] == 0
    """)
