"""`clq run --sanitize`, on a host that knows nothing of it."""

import sys

import pytest

from tests.driver.test_commands import run
from tests.driver.test_python_hosts import START

pytestmark = pytest.mark.slow

HOST = """
source = "kernel void k(global int *o, global int *x) { o[get_global_id(0)] = x[get_global_id(0)]; }"
k, o = kernel(source), buffer(np.zeros(8, "i4"))
mapped, written, unset = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 32) for _ in range(3))
array, _ = cl.enqueue_map_buffer(queue, mapped, cl.map_flags.WRITE, 0, 8, "i4")
array.base.release()
cl.enqueue_copy(queue, written, np.ones(8, "i4"))
for each in (mapped, written):
    k(queue, (8,), None, o, each).wait()
print("so far", file=__import__("sys").stderr, flush=True)
binary = cl.Program(context, context.devices, [open("saved", "rb").read()]).build()
binary.k(queue, (8,), None, o, unset).wait()
"""
SAVE = """
source = "kernel void k(global int *o, global int *x) { o[get_global_id(0)] = x[get_global_id(0)]; }"
open("saved", "wb").write(cl.Program(context, source).build().binaries[0])
"""


def test_a_finding_ends_the_run_with_a_summary_and_status_70(folder, tmp_path, monkeypatch):
    pytest.importorskip("pyopencl")
    monkeypatch.setenv("PYOPENCL_NO_CACHE", "1")
    assert run(sys.executable, "-c", START + SAVE, cwd=tmp_path).returncode == 0
    ended = run("--sanitize", sys.executable, "-c", START + HOST, cwd=tmp_path)
    before, _, after = ended.stderr.partition("so far\n")
    assert (ended.returncode, before) == (70, "")
    assert "clq: warning: k: <source>:1:" in after and "argument 1 (__global int *x)" in after
    assert "\nclq: 1 sanitizer finding in this run\n" in after
