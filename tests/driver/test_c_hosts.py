"""Programs with no Python in them."""

import os
import re
import shutil
import subprocess
from itertools import cycle
from pathlib import Path

import pytest

from clq.driver import library
from clq.system import opencl_loader

SPECS = ["cpu", pytest.param("amdgpu:sim", marks=pytest.mark.slow)]


@pytest.mark.parametrize("spec", SPECS)
def test_calls_get_their_codes_and_each_mistake_its_sentence_once(c_host, spec):
    _, errors = c_host("calls", CLQ_DEVICE=spec)
    assert errors.startswith("probed\n")
    for sentence in (
        "clFinish: CL_INVALID_COMMAND_QUEUE (-36): the handle given as the command queue is that of a buffer",
        "clReleaseMemObject: CL_INVALID_MEM_OBJECT (-38): the memory object has been released",
        "k(__global int *out, __local int *t, int3 v) has no argument 3",
        "k: argument 2 (int3 v): it has 16 bytes, and got 12",
        "k: argument 2 (int3 v) has not been set",
        "k: argument 0 (__global int *out) has been released since it was set",
        "does not divide global_size (10,)",
    ):
        assert errors.count(sentence) == 1, errors
    assert "Traceback" not in errors and "internal error" not in errors


@pytest.mark.parametrize("spec", SPECS)
def test_a_stray_write_fails_its_event_and_the_host_goes_on(c_host, spec):
    output, errors = c_host("fault", CLQ_DEVICE=spec)
    assert re.match(
        r"heard: CL_OUT_OF_RESOURCES .*<source>:2:.*\nheard: clEnqueueReadBuffer.*\nread\n", output
    )
    assert len(re.findall(r"^clq: .*<source>:2:", errors, re.MULTILINE)) == 1


def test_callbacks_may_chain_and_a_failed_wait_returns_after_its_sentences(c_host):
    assert c_host("callbacks", CLQ_QUIET="1") == ("", "")


@pytest.mark.slow
def test_a_constructor_under_dlopen_gets_a_device_and_a_sentence_for_a_context(c_host, built):
    output, errors = c_host("plugin", built("plugin", "-shared", "-DLIBRARY"))
    assert output == "3.141593\n"
    assert re.fullmatch(r"clq: clCreateContext: .*constructor that dlopen runs.*\n", errors)


def test_of_two_registered_copies_one_gives_the_platform(python_host, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.icd").write_bytes(
            (library.publish(tmp_path / name) / opencl_loader.ICD).read_bytes()
        )
    script = "import pyopencl as cl; print([each.name for each in cl.get_platforms()])"
    assert python_host(script, OCL_ICD_VENDORS=str(tmp_path)) == ("['clq']\n", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "status", "reason"), [("/nowhere/t", 1, "No such"), ("/dev/full", 0, "No space")]
)
def test_a_trace_that_cannot_be_written_gets_a_sentence(c_host, path, status, reason):
    _, errors = c_host("no_device_list", CLQ_TRACE=path, status=status)
    assert re.match(rf"clq: .*{reason}", errors)


def test_listing_platforms_and_counting_devices_start_no_python(c_host):
    assert c_host("habits", "listing") == ("clq 0 -1 without Python\n", "")
    assert c_host("habits", "listing", CLQ_AS_GPU="1") == ("clq -1 0 without Python\n", "")


def test_a_wrong_call_on_the_platform_gets_its_sentence_once(c_host):
    wanted = r"clq: clGetPlatformInfo: CL_INVALID_VALUE .*param_value_size\nclq: clGetDeviceIDs: .*\n"
    assert re.fullmatch(wanted, c_host("habits", "wrong")[1])


@pytest.mark.slow
def test_printf_keeps_its_place_in_a_stream_of_wide_characters(c_host):
    assert c_host("habits", "wide") == ("before\n1.5\nafter\n", "")


def test_where_clq_cannot_start_there_is_one_line_and_no_platform(c_host, folder, tmp_path):
    output, errors = c_host("habits", "listing", CLQ_DEVICE="opencl:0")
    assert output == "-1001 0\n"
    assert re.fullmatch(r"clq: no platform: CLQ_DEVICE names another driver's.*\n", errors)

    moved = shutil.copytree(folder, tmp_path / "driver", symlinks=True)
    settings = moved / f"{opencl_loader.LIBRARY}.settings"
    version, executable, _, rest = settings.read_bytes().split(b"\0", 3)
    for libpython, reason in ((b"", "needs libpython"), (b"/gone/libpython.so", "is gone")):
        settings.write_bytes(b"\0".join([version, executable, libpython, rest]))
        output, errors = c_host("habits", "listing", LD_LIBRARY_PATH=str(moved))
        assert output == "-1001 0\n"
        assert re.fullmatch(rf"clq: no platform: .*{reason}.*\n", errors)


def test_the_host_keeps_its_locale_signals_floating_point_mode_and_order_of_output(c_host):
    hostile = {"LC_ALL": "C.UTF-8", "PYTHONHOME": "/nowhere"}
    assert c_host("habits", "settings", **hostile) == ("before\n1.5\nafter\n1.5\n", "")


@pytest.mark.slow
def test_a_leak_check_finds_the_hosts_leaks_and_none_of_clqs(on_driver, folder, tmp_path):
    if not shutil.which("gcc") and not os.environ.get("CI"):
        pytest.skip("gcc is not installed")
    source, host = Path(__file__).with_name("hosts") / "leak.c", tmp_path / "leak"
    subprocess.run(["gcc", "-fsanitize=leak", source, "-o", host, f"-L{folder}", "-lOpenCL"], check=True)
    assert on_driver(host, "0") == ("", "")
    leaked = re.search(r"(\d+) byte\(s\) leaked", on_driver(host, "50", status=23)[1])
    assert 0 < int(leaked[1]) <= 50  # A register may still hold the last.


def test_a_forked_child_cannot_use_its_parents_objects_but_can_make_its_own(c_host):
    output, errors = c_host("habits", "forking")
    assert output == "1.5\n" * 3
    assert re.fullmatch(r"clq: clFinish: .*forked.*\n", errors)


@pytest.mark.parametrize("times", [1, pytest.param(200, marks=pytest.mark.slow)])
def test_an_exit_with_work_in_flight(c_host, times):
    ways = zip(range(times), cycle(["signal", "return", "exit"]))
    endings = [c_host("habits", how, str(number * 307 % 20_000)) for number, how in ways]
    refused = endings.count(("refused\n", "clq: a call came after clq had stopped for the program's exit\n"))
    assert endings.count(("released\n", "")) + refused == times, set(endings)
    assert refused <= 1 + times // 20


@pytest.mark.parametrize("events", [4_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_threads_make_and_release_objects_without_growth(c_host, events):
    output, errors = c_host("threads", str(events))
    assert int(output) < 10_000_000
    assert not errors
