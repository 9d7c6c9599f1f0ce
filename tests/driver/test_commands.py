"""`clq run` and `clq driver`."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clq.cli import main
from clq.system import opencl_loader

RUN = [sys.executable, "-m", "clq", "run"]
AWAIT = 'for i in $(seq 200); do [ "$got" ] || sleep 0.05; done'  # a trap of the shell's


def run(*words, **options):
    return subprocess.run([*RUN, *words], capture_output=True, text=True, timeout=120, **options)


def test_the_command_gets_its_words_streams_and_variables_and_gives_its_status(folder):
    script = 'cat; printf "%s|" "$@" "$CLQ_AS_GPU" "$CLQ_OPTIONS" "$OCL_ICD_VENDORS" "$LC_CTYPE"; exit 3'
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    flags = ("--as-gpu", "--options", "-DA='$x y'")
    words = ("sh", "-c", script, "sh", "--", "--quiet", "a b;")
    ended = run(*flags, "--", *words, input="in|", env=environment | {"CLQ_OPTIONS": "-w"})
    assert (ended.returncode, ended.stdout) == (3, f"in|--|--quiet|a b;|1|-w -DA='$x y'|{folder}||")


def test_a_script_without_an_interpreter_line_goes_to_the_shell(tmp_path, capfd, folder):
    (script := tmp_path / "a b").write_text('echo "$1"; exit 4')
    script.chmod(0o700)
    assert main(["run", str(script), "$x y"]) == 4
    assert capfd.readouterr() == ("$x y\n", "")


def test_signals_reach_the_command_and_its_death_is_passed_on():
    with subprocess.Popen([*RUN, "sh", "-c", "echo up; exec sleep 100"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.stdout.read() == b""  # The command has let go of the pipe.
    assert process.returncode == -signal.SIGTERM


def test_any_signal_that_can_be_caught_reaches_the_command():
    numbers = f"{signal.SIGWINCH:d} {signal.SIGRTMIN + 2} {signal.SIGABRT:d}"
    script = f'for n in {numbers}; do trap "got=$n" $n; kill -$n $PPID; {AWAIT}; echo $got; got=; done'
    assert run("sh", "-c", script).stdout.split() == numbers.split()


def test_a_job_that_is_stopped_for_a_while_goes_on():
    script = "sleep 0.2; kill -STOP $PPID; sleep 1.2; kill -CONT $PPID; sleep 0.2; exit 3"
    ended = run("sh", "-c", script)
    assert (ended.returncode, ended.stderr) == (3, "")


def test_a_hang_up_reaches_the_command_where_clq_run_leads_the_session():
    ours, theirs = os.openpty()
    words = ["setsid", "--ctty", *RUN, "sh", "-c", f"trap 'exit 9' HUP; echo up; {AWAIT}"]
    with subprocess.Popen(words, stdin=theirs, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.close(theirs)
        os.close(ours)
    assert process.returncode == 9


def test_a_fault_ends_with_a_summary_and_status_70(built):
    ended = run("--", built("fault"))
    assert ended.returncode == 70
    assert re.search(r"\nclq: 1 kernel fault in this run\n  .*<source>:2:.*\n$", ended.stderr)


@pytest.mark.slow
def test_a_failure_keeps_its_status_and_each_process_gets_a_trace(built, tmp_path):
    ended = run("--quiet", "--trace", "t.json", "sh", "-c", '"$0"; "$0" 9', built("fault"), cwd=tmp_path)
    assert (ended.returncode, ended.stderr) == (9, "clq: 1 kernel fault in this run\n")
    traces = [json.loads(path.read_text()) for path in tmp_path.glob("t*.json")]
    assert len(traces) == 2 and all("kernel k" in str(each) for each in traces)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--sanitize", "--device", "amdgpu:sim", "true"], 1, "-clq-sanitize works on"),
        (["--device", "opencl:0", "true"], 1, "another driver's device"),
        (["--device", "gpu", "true"], 1, "no device 'gpu'"),
        (["--trace", "/nowhere/t.json", "true"], 1, "is missing"),
        (["--", "no such program"], 127, "no such program: No such file"),
        (["--trace", "/", "true"], 1, "is a folder"),
        (["--", ""], 127, "name is empty"),
        (["--", "/"], 126, "Permission denied"),
    ],
)
def test_mistakes_are_found_before_anything_runs(words, status, message, capsys, folder):
    assert main(["run", *words]) == status
    assert message in capsys.readouterr().err


def test_installing_and_uninstalling_touch_only_its_own_files(
    tmp_path, monkeypatch, capsys, built, on_driver
):
    vendors, prefix = tmp_path / "vendors", tmp_path / "prefix"
    vendors.mkdir()
    (vendors / "other.icd").write_text("libother.so\n")
    monkeypatch.setenv("OPENCL_VENDOR_PATH", str(vendors))
    monkeypatch.setattr(sys, "prefix", str(prefix))
    for _ in range(2):
        assert main(["driver", "install", "--system"]) == 0
    installed = Path((vendors / "clq.icd").read_text().strip())
    assert installed.is_relative_to(prefix)
    assert on_driver(built("habits"), "listing", LD_LIBRARY_PATH=str(installed.parent))[0].startswith("clq ")
    for _ in range(2):
        assert main(["driver", "uninstall", "--system"]) == 0
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [vendors / "other.icd"]
    capsys.readouterr()
    assert main(["driver", "path"]) == 0
    assert Path(capsys.readouterr().out.strip(), "clq.icd").exists()


@pytest.mark.slow
def test_a_machine_without_a_loader_or_a_cache_gets_both_for_the_run(built, monkeypatch, capfd):
    monkeypatch.setattr(opencl_loader, "has_loader", lambda: False)
    monkeypatch.setenv("CLQ_CACHE_DIR", os.devnull)
    assert main(["run", "sh", "-c", 'ldd "$0"; "$0" listing', str(built("habits"))]) == 0
    output, errors = capfd.readouterr()
    assert re.search(r"(?s)libOpenCL.so.1 => \S*/clq-\w+/libOpenCL.so.1.*\nclq 0 ", output)
    assert not errors
