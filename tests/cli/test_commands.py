import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from clq.cli import main

SCALE = "kernel void scale(global float *x, float by) { x[get_global_id(0)] *= by; }\n"
BROKEN = "kernel void k(global int *a) {\n  a[0] = a + a;\n}\n"


@pytest.fixture
def clq(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLQ_DEVICE", raising=False)
    Path("scale.cl").write_text(SCALE)
    Path("broken.cl").write_text(BROKEN)

    def run(*words):
        return main(words), *capsys.readouterr()

    return run


def test_devices(clq):
    status, out, _ = clq("devices")
    assert (status, out[:10]) == (0, "cpu\n  name")
    report = json.loads(clq("devices", "--json")[1])
    assert "cl_khr_fp64" in report["devices"][0]["extensions"]
    assert re.search(r"local mem size +1048576 \(1 MiB\)\n", out)
    assert all(reason in out for reason in report["missing"].values())


def test_each_file_is_checked_by_itself(clq):
    assert clq("build", "scale.cl", "scale.cl") == (0, "", "")
    status, out, err = clq("build", "missing.cl", "broken.cl", "scale.cl")
    assert (status, out) == (1, "")
    assert "missing.cl: No such file" in err
    assert "\nbroken.cl:2:12: error: invalid operands" in err
    assert "\x1b" not in err
    assert "duplicate symbol 'scale'" in clq("build", "--link", "scale.cl", "scale.cl")[2]


def test_build_refuses_what_a_launch_would(clq):
    """However many kernels there are."""
    others = "".join(SCALE.replace("scale", f"scale{number}") for number in range(4))
    Path("many.cl").write_text(others + "kernel void k(global int *o) { *o = *(int *)__builtin_alloca(*o); }")
    status, _, err = clq("build", "many.cl")
    assert (status, "many.cl:5:" in err) == (1, True)


def test_diagnostics_for_a_script(clq):
    status, out, err = clq("build", "--json", "broken.cl", "scale.cl")
    broken, clean = json.loads(out)
    assert (status, err, broken["ok"]) == (1, "", False)
    first = broken["diagnostics"][0]
    assert [first[key] for key in ("file", "line", "column", "severity")] == ["broken.cl", 2, 12, "error"]
    assert clean == {"files": ["scale.cl"], "ok": True, "kernels": ["scale"], "diagnostics": []}


def test_a_script_learns_which_file_cannot_be_read(clq):
    Path("empty.clq").touch()
    reports = json.loads(clq("build", "--json", "missing.cl", "empty.clq")[1])
    assert [report["diagnostics"][0]["file"] for report in reports] == ["missing.cl", "empty.clq"]
    (report,) = json.loads(clq("build", "--json", "scale.cl", "--device", "tpu")[1])
    assert report["diagnostics"][0]["file"] is None


def test_files_and_options_come_in_any_order(clq):
    Path("first.h").write_text("#define FROM_HEADER 1")
    Path("-w").write_text('_Static_assert(N == 2 && FROM_HEADER, ""); enum { GONE };')
    words = "scale.cl -DN=1 --json scale.cl --options -DN=2 -DGONE -UGONE -include first.h -- -w"
    status, out, _ = clq("build", "-c", *words.split())
    assert (status, [report["files"] for report in json.loads(out)]) == (
        0,
        [["scale.cl"], ["scale.cl"], ["-w"]],
    )


def test_standard_output_may_be_closed(clq, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["cache"]) == 0


def test_options_stay_text(clq):
    Path("it's here").mkdir()
    Path("it's here/a.h").write_text(
        '_Static_assert(sizeof(S) == 4 && __OPENCL_C_VERSION__ == 300 && N, "");'
    )
    Path("a.cl").write_text('#include "a.h"\nkernel void k() { 1 + 1; }')
    words = "build", "a.cl", "-I", "it's here", '-DS="a b"', "-cl-std=CL3.0", "--options", "-DN"
    status, _, err = clq(*words)
    assert (status, err[:19]) == (0, "a.cl:2:21: warning:")
    assert clq(*words, "-Werror")[0] == 1


def test_objects_and_libraries_link_into_a_binary(clq):
    Path("k.cl").write_text("int one(); kernel void k(global int *x) { *x = one(); }")
    Path("one.cl").write_text("int one() { return 1; }")
    assert clq("build", "-c", "k.cl", "-o", "k.o")[0] == 0
    assert clq("build", "--library", "one.cl", "-o", "one.a")[0] == 0
    assert clq("build", "k.o", "one.a", "-o", "app") == (0, "", "")
    for name, kind in (("k.o", "object"), ("app", "executable")):
        report = json.loads(clq("inspect", name, "--json")[1])
        assert (report["kind"], report["kernels"][0]["parameters"]) == (kind, ["__global int *x"])


def test_inspect(clq):
    Path("two.cl").write_text(SCALE + "kernel void other() {}")
    status, out, _ = clq("inspect", "two.cl", "-k", "scale", "-S")
    assert status == 0
    assert "kernel void scale(__global float *x, float by)\n  vectorized" in out
    assert "mul" in out
    assert "other" not in out


def test_inspect_shows_the_ir_and_what_is_known_of_a_launch(clq):
    quick = clq("inspect", "scale.cl", "--ir")[1]
    assert "scale.quick" in quick
    assert "proven" not in quick
    given = ("--global-size", "64", "--arg", "x=64", "--arg", "by=2.5", "--json")
    status, out, _ = clq("inspect", "scale.cl", "--ir", "--ir-after", "llvm", "-S", *given)
    (kernel,) = json.loads(out)["kernels"]
    assert (status, kernel["ir"].count("proven=True")) == (0, 2)
    assert "float 0x40200000" in kernel["ir"]
    assert "define internal void" in kernel["ir"]
    assert "clq_slow_access" not in kernel["assembly"]
    assert "fmul float" in clq("inspect", "scale.cl", "--ir", "--device", "amdgpu:gfx1100")[1]


def test_inspect_shows_where_a_kernel_gathers(clq):
    Path("pick.cl").write_text(
        "kernel void k(global int *x, global int *y) {\nx[get_global_id(0)] =\ny[x[get_global_id(0)]]; }"
    )
    (kernel,) = json.loads(clq("inspect", "pick.cl", "--json")[1])["kernels"]
    assert kernel["resources"]["width"] > 1
    assert [note[:10] for note in kernel["notes"] if "gathers" in note] == ["pick.cl:3:"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect scale.cl --arg bye=1", "no kernel has an argument 'bye': they take x, by"),
        ("inspect scale.cl --arg by=much", "float by cannot be 'much'"),
        ("inspect scale.cl --arg x=-1", "cannot be '-1'"),
        ("inspect scale.cl --global-size 10 --local-size 4", "does not divide"),
        ("inspect scale.cl --global-size 8 --device amdgpu:gfx1100", "only the CPU specializes"),
        ("build missing.cl -o kept", "missing.cl: No such file"),
        ("build . -o kept", ".: Is a directory"),
        ("build damaged -o kept", "damaged: CL_INVALID_BINARY"),
        ("build scale.cl --device tpu -o kept", "no device 'tpu'"),
        ("build scale.cl scale.cl -cl-nonsense", "'-cl-nonsense'"),
        ("build scale.cl -o nowhere/out", "nowhere/out: No such file"),
        ("build scale.cl -o kept/out", "kept/out: Not a directory"),
        ("build scale.cl -o .", ".: Is a directory"),
        ("build scale.cl -o ./scale.cl", "would replace an input"),
        ("build -o broken.cl scale.cl", "broken.cl: the output would replace a source"),
        ("build -c scale.cl scale.cl -o kept", "use --library"),
        ("build -c kept scale.cl", "kept: it is a binary"),
        ("build --link scale.cl kept", "kept: an executable cannot be linked"),
        ("build two\nlines.cl", "'two\\nlines.cl': No such file"),
        ("inspect missing.cl", "missing.cl: No such file"),
        ("inspect damaged", "damaged: CL_INVALID_BINARY"),
        ("inspect scale.cl -k scal", "Did you mean 'scale'"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(clq, words, message):
    if sys.platform == "win32" and any(word in message for word in ("directory", "nowhere", "lines.cl")):
        message = ""  # Windows has other words for these.
    clq("build", "scale.cl", "-o", "kept")
    Path("damaged").write_bytes(Path("kept").read_bytes()[:-1])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = clq(*words.split(" "))
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("clq: error: ")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_build_keeps_the_output(clq):
    Path("kept").write_text("old")
    assert clq("build", "broken.cl", "-o", "kept")[0] == 1
    assert Path("kept").read_text() == "old"


def test_cache(clq, monkeypatch):
    monkeypatch.setenv("CLQ_CACHE_DIR", "cache")
    assert "entries  0" in clq("cache")[1]
    clq("build", "-c", "scale.cl")
    assert json.loads(clq("cache", "--json")[1])["entries"] >= 1
    assert json.loads(clq("cache", "clear", "--json")[1])["entries"] == 0


@pytest.mark.parametrize(
    ("words", "status"),
    [(["--help"], 0), (["--version"], 0), ([], 2), (["build"], 2), (["build", "a.cl", "--options"], 2)],
)
def test_usage(words, status, capsys):
    with pytest.raises(SystemExit) as caught:
        main(words)
    assert caught.value.code == status
    assert "clq" in capsys.readouterr()[status > 0]


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"clq {version('clq')}\n"


def test_the_module_runs_and_a_terminal_gets_colour(tmp_path):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [sys.executable, "-m", "clq", "build", "/dev/stdin"]
        assert (
            subprocess.run(command, input=BROKEN.encode(), stderr=terminal, env=environment).returncode == 1
        )
        assert b":2:12: \x1b[1;31merror:" in screen.read(4096)
