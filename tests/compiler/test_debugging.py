"""The variables that debug the compiler, and the command that bisects with them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import clq
from clq.compiler import bisect, debugging
from clq.compiler.frontend import compile_source
from clq.compiler.ir.kernel import Kernel
from clq.compiler.passes.pipeline import prepare
from tests.compiler.everywhere import BUILDS, ints, run

# Its second load must see the store before it.
RELOAD = """kernel void k(global int *o) {
    int first = o[0];
    o[0] = first + 1;
    o[1] = o[0];
}"""
MIXED = """typedef struct { int a[3]; global int *p; } pair;
constant int table[3] = {5, 6, 7};
kernel void k(global int *o, int n) {
    local int shared[4];
    int i = get_local_id(0), sum = 0;
    pair x = {{1, 2, 3}, o}, y = x;
    for (int j = 0; j < 3; j++) sum += y.a[j] * table[j];
    for (int j = 0; j < n && sum; j++) sum += i > 1 ? j : convert_int(sqrt(4.0f));
    shared[i] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    y.p[i] = shared[3 - i] / n;
}"""


def test_the_ir_is_printed_even_if_the_build_is_in_the_cache(monkeypatch, capsys):
    run("quick", RELOAD, ints(2))
    monkeypatch.setenv("CLQ_PRINT_AFTER", "read,llvm")
    assert run("quick", RELOAD, ints(2)) == [1, 1]
    printed = capsys.readouterr().err
    assert [line.split(", ")[1] for line in printed.splitlines() if line.startswith("; k.quick.")] == [
        "after read",
        "after llvm",
    ]
    assert "stage='read'" in printed


@pytest.mark.parametrize("build", BUILDS)
def test_a_kernel_is_right_without_any_optimization(build, monkeypatch):
    monkeypatch.setenv("CLQ_SKIP_PASSES", ",".join(debugging.OPTIMIZATIONS))
    assert run(build, MIXED, ints(4), 2, size=4, local=4) == [19, 19, 21, 21]


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_a_kernel_is_right_wherever_the_passes_stop(build, monkeypatch):
    for variable, values in {
        "CLQ_STOP_AFTER": range(0, 120, 7),
        "CLQ_SKIP_PASSES": debugging.OPTIMIZATIONS,
    }.items():
        for value in values:
            with monkeypatch.context() as patch:
                patch.setenv(variable, str(value))
                assert run(build, MIXED, ints(4), 2, size=4, local=4) == [19, 19, 21, 21], value


def test_the_log_ends_at_the_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("CLQ_PASS_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("CLQ_STOP_AFTER", "3")
    prepare(compile_source(MIXED).request("k"), {}, fused=True, thorough=False)
    assert [line.split()[1:3] for line in (tmp_path / "log").read_text().splitlines()] == [
        [number, "mem2reg:"] for number in "123"
    ]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("CLQ_SKIP_PASSES", "insert_polls"), ("CLQ_PRINT_AFTER", "lcim"), ("CLQ_STOP_AFTER", "-1")],
)
def test_a_wrong_value_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(clq.Error, match=f"{variable} has '{value}'"):
        run("quick", RELOAD, ints(2))


def test_bisecting_names_a_planted_fault(monkeypatch):
    monkeypatch.setattr(Kernel, "may_change", lambda *_: False)
    requests = [compile_source(source).request("k") for source in (MIXED, RELOAD)]

    def is_right(variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            _, kernel = (prepare(request, {}, fused=True, thorough=True) for request in requests)
        *_, first, second = (each for each in kernel.function.instructions() if each.op == "store")
        return second.args[2] is not first.args[2].args[0]

    change = bisect.find_culprit(is_right)
    assert change.pass_name == "load_cse"
    assert change.what.endswith(":4:12")


@pytest.mark.parametrize(("status", "message"), [(0, "succeeds"), (3, "no pass changed any kernel")])
def test_bisecting_says_when_it_has_nothing_to_go_on(capsys, status, message):
    assert bisect.main([sys.executable, "-S", "-c", f"raise SystemExit({status})"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_names_a_fault_that_is_planted_in_a_copy_of_clq(tmp_path):
    shutil.copytree(Path(clq.__file__).parent, tmp_path / "clq")
    faulty = tmp_path / "clq/compiler/passes/load_cse.py"
    faulty.write_text(faulty.read_text().replace("kernel.written()", "set()"))
    (tmp_path / "check.py").write_text(f"""
import clq.blocking
with clq.blocking.open_context(["cpu"]) as ctx:
    queue, out = ctx.queue(), ctx.zeros(2, "int32")
    queue.enqueue_nd_range(ctx.program({RELOAD!r}, options="-clq-eager").kernel("k"), 1, args=[out])
    assert queue.read(out).tolist() == [1, 1]
""")
    command = [sys.executable, "-m", "clq.compiler.bisect", sys.executable, "check.py"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    first = done.stdout.splitlines()[0]
    assert "k.specialized" in first
    assert "load_cse reuses an earlier value for the load at" in first
    assert first.endswith(":4:12")


def test_a_script_that_prints_the_ir_as_the_first_manual_showed_still_works():
    request = compile_source("kernel void k(global float *x) { *x = *x * 2 + 1; }").job("k")
    blocks = prepare(request, {}, fused=True, thorough=True).function.blocks
    assert "store void" in [f"{instr.op} {instr.type}" for block in blocks for instr in block.instrs]
