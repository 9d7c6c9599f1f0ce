"""The five failures of tests/program/test_reports.py, as the C programs in which people met them."""

import json
import re

import pytest

pytestmark = pytest.mark.parametrize("spec", ["cpu", pytest.param("amdgpu:sim", marks=pytest.mark.slow)])


def test_a_saved_binary_runs_and_validates_in_another_process(c_host, spec, tmp_path):
    c_host("saved_binary", "save", tmp_path / "pi.bin", CLQ_DEVICE=spec)
    output, errors = c_host("saved_binary", "load", tmp_path / "pi.bin", CLQ_DEVICE=spec)
    assert output == "3.141593\n"
    assert "damaged or truncated" in errors
    assert "pi: argument 0 (__global float *out) has not been set" in errors


def test_no_device_list_means_the_programs_devices(c_host, spec):
    assert c_host("no_device_list", CLQ_DEVICE=spec) == ("3.141593\n", "")


def test_what_is_not_executable_says_to_link_it(c_host, spec):
    output, _ = c_host("not_executable", CLQ_DEVICE=spec)
    assert re.fullmatch(r".*object; link it.*\n3.141593\n.*library; link it.*\n3.141593\n", output)


def test_of_many_kernels_only_the_launched_one_gets_code(c_host, spec, tmp_path):
    trace = tmp_path / "trace.json"
    assert c_host("many_kernels", CLQ_DEVICE=spec, CLQ_TRACE=str(trace)) == ("301 8.85419e-12\n", "")
    assert json.loads(trace.read_text())
    assert set(re.findall(r"generate (\w+) for", trace.read_text())) == {"field"}


def test_a_bare_failure_comes_with_a_log_that_names_the_fixes(c_host, spec):
    output, errors = c_host("bare_failure", CLQ_DEVICE=spec)
    assert output == "-11\n"
    assert errors.startswith("clq: clBuildProgram: CL_BUILD_PROGRAM_FAILURE (-11)")
    assert "comment swallowed the rest of the line" in errors
    assert "a[i] + b[i]" in errors
