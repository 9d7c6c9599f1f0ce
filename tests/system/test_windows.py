"""What is different on Windows: children, Ctrl-C, paths, the command and the driver."""

import json
import os
import pickle
import shlex
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from clq.compiler.frontend.options import parse_options
from clq.compiler.service.pool import Pool
from clq.system import cache
from clq.system.process import Child, CompilerDied, Stopper
from tests.scripts import run_script

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

# As the console does it: the C library's handler runs on a new thread.
PRESS_CTRL_C = """
import ctypes, signal, threading, time, numpy as np, clq
state = np.zeros(2, np.int32)

def press():
    while not state[0]:
        time.sleep(0.01)
    time.sleep(0.2)
    ctypes.CDLL("ucrtbase")["raise"](signal.SIGINT)

threading.Thread(target=press, daemon=True).start()
"""
WAITS = {
    "blocking": """
def run():
    with clq.blocking.open_context() as ctx:
        spin = ctx.program(KERNELS).kernel("spin")
        ctx.queue().enqueue_nd_range(spin, 1, args=[ctx.buffer(state, copy=False)]).wait()
""",
    "trio": "import trio; run = lambda: trio.run(main)",
    "asyncio": "import asyncio; run = lambda: asyncio.run(main())",
}
WAIT = """
async def main():
    async with clq.open_context() as ctx:
        spin = ctx.program(KERNELS).kernel("spin")
        await (await ctx.queue().enqueue_nd_range(spin, 1, args=[ctx.buffer(state, copy=False)])).wait()

try:
    run()
except KeyboardInterrupt:
    print("interrupted")
"""
PYOPENCL = """
import numpy as np, pyopencl as cl, pyopencl.array
[platform] = cl.get_platforms()
queue = cl.CommandQueue(cl.Context(platform.get_devices()))
print(platform.name, (cl.array.arange(queue, 4, dtype=np.int32) * 2).get())
"""


def clq_command(*words, status=0):
    ended = subprocess.run([sys.executable, "-m", "clq", *words], capture_output=True, text=True, timeout=300)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout, ended.stderr


@pytest.mark.parametrize("loop", WAITS)
def test_ctrl_c_ends_a_wait_for_an_endless_kernel(loop):
    assert run_script(PRESS_CTRL_C + WAITS[loop] + WAIT)[0] == "interrupted\n"


def test_a_child_ends_with_its_parent():
    import psutil

    output, _ = run_script("""
        import os, sys
        from clq.system.process import Child
        child = Child([sys.executable, "-c", "import time; time.sleep(300)"], 1 << 30)
        print(child.pid, flush=True)
        os._exit(0)
    """)
    deadline = time.monotonic() + 60
    while int(output) in psutil.pids():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_child_is_stopped_at_its_time_limit():
    child = Child([sys.executable, "-c", "import time; time.sleep(300)"], 1 << 30)
    with pytest.raises(CompilerDied, match="stopped at its limit"):
        list(child.receive(0.1))
    child.close()
    assert "was killed" in str(child.death(""))


def test_a_child_does_not_hold_the_working_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CLQ_CACHE_DIR", r"..\cache")
    with closing(Pool()) as pool:
        directory = pickle.loads(pool.call(pickle.dumps((cache.directory, ())), Stopper()))
        monkeypatch.chdir(tmp_path)
        folder.rmdir()
    assert directory == tmp_path / "cache"


def test_backslashes_in_paths_stay():
    options = parse_options(r'-I C:\a\b -I"\\host\c d\" -include x\y.h -DS=\"s\"')
    assert options.include_folders == (r"C:\a\b", "\\\\host\\c d\\")
    assert b'"s"' in options.directives


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        (r"-I C:\Users\O'Neil\cl", r"C:\Users\O'Neil\cl"),
        (r"-IC:\o'er\l'eau", r"C:\o'er\l'eau"),
        (r"""-I "\\host\O'Neil x\"""", "\\\\host\\O'Neil x\\"),
        (r'"-I\\host\a b\"', "\\\\host\\a b\\"),
        (shlex.join(["-I", r"C:\a b"]), r"C:\a b"),
        (shlex.join(["-I", r"C:\O'Neil\a"]), r"C:\O'Neil\a"),
    ],
)
def test_backslashes_stay_beside_quotes(text, folder):
    assert parse_options(f"-w {text} -I b").include_folders == (folder, "b")


def test_the_command_expands_wildcards(tmp_path):
    (folder := tmp_path / "[x]").mkdir()
    for name in ("b.cl", "a.cl", "c.h"):
        (folder / name).write_text("kernel void k() {}")
    output, _ = clq_command("build", "-c", "--json", str(folder / "*.cl"))
    assert [each["files"] for each in json.loads(output)] == [[str(folder / f"{each}.cl")] for each in "ab"]
    assert "*.ocl" in clq_command("build", str(folder / "*.ocl"), status=1)[1]


async def test_a_header_with_windows_line_ends_is_found_and_watched(ctx, queue, tmp_path):
    (folder := tmp_path / "é").mkdir()
    out = ctx.zeros(1, np.int32)
    for value in (1, 2):
        (folder / "v.h").write_bytes(b"#define V \\\r\n %d\r\n" % value)
        source = '#include "v.h"\r\nkernel void k(global int *x) { *x = V; }\r\n'
        await queue.enqueue_nd_range(ctx.program(source, options=f"-I {folder}").kernel("k"), 1, args=[out])
        assert await queue.read(out) == value


def test_run_gives_the_commands_status():
    clq_command("run", "--", sys.executable, "-c", "raise SystemExit(3)", status=3)
    clq_command("run", "--", sys.executable, "-c", "import os; os._exit(-1073741819)", status=0xC0000005)
    assert "no-such-command" in clq_command("run", "--", "no-such-command", status=127)[1]


def test_pyopencl_runs_on_the_driver():
    assert run_script(f"import clq.driver; clq.driver.enable(){PYOPENCL}")[0] == "clq [0 2 4 6]\n"


def test_pyopencl_runs_under_the_command():
    assert clq_command("run", "--", sys.executable, "-c", PYOPENCL) == ("clq [0 2 4 6]\n", "")


def test_the_command_leaves_a_python_its_path_and_its_own_sitecustomize(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('its own')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    python = [sys.executable, "-c", "import sys, sitecustomize; print(sys.path, sitecustomize.__file__)"]
    alone = subprocess.check_output(python, text=True)
    assert clq_command("run", "--", *python) == (f"its own\n{alone}", "")


@pytest.mark.skipif("WINEPREFIX" not in os.environ, reason="it changes the machine's registry")
def test_a_loader_finds_a_driver_in_the_registry():
    import winreg

    clq_command("driver", "install", "--system")
    try:
        assert run_script(PYOPENCL)[0] == "clq [0 2 4 6]\n"
    finally:
        clq_command("driver", "uninstall", "--system")
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Khronos\OpenCL\Vendors") as key:
        assert winreg.QueryInfoKey(key)[1] == 0
