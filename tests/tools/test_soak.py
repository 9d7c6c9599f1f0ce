"""The soak: a seeded part of it, and that it notices, survives and shrinks what goes wrong."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.devices.amdgpu.outside import missing
from tools.soak import csmith
from tools.soak.case import Build, Case, Launch, kernel_head
from tools.soak.generator import random_case
from tools.soak.marks import mark, plain
from tools.soak.shrink import shrink

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the oracle is built as an ELF library")
ROOT = Path(__file__).parents[2]
# Faults in clq's side alone. The soak's workers are forks, so they inherit them.
PLANTED = """
import os, sys
from tools.soak import __main__, judge, subject

compile_source = subject.compile_source

def faulty(source, options):
    if "CRASH" in source:
        os.abort()
    while "HANG" in source:
        pass
    return compile_source(source.replace("v1 * 3u", "v1 * 2u").replace("/* REFUSE */", "?"), options)

subject.compile_source, judge.CLQ_CPU_SECONDS = faulty, int(os.environ["LIMIT"])
sys.exit(__main__.main())
"""


def soak(*args, planted=False, limit=60):
    program = ["-c", PLANTED] if planted else ["-m", "tools.soak"]
    command, environment = [sys.executable, *program, *map(str, args)], os.environ | {"LIMIT": str(limit)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def verdicts(folder, bodies, **options):
    paths = [folder / f"{number}.cl" for number in range(len(bodies))]
    for path, body in zip(paths, bodies, strict=True):
        text = f"{kernel_head()} {{ int i = get_global_id(0);\n{body}\n}}"
        Case(text, Launch((8,), (4,)), Build()).save(path)
    return re.findall(r"\.cl: (.*)", soak(*paths, **options)[1])


@pytest.mark.parametrize(
    ("seed", "count"),
    [(0, 6), *(pytest.param(seed, 100, marks=pytest.mark.slow) for seed in (100, 200, 300))],
)
def test_random_kernels_give_the_results_of_c(seed, count, tmp_path):
    status, output = soak("--seed", seed, "--count", count, "--save", tmp_path)
    assert status == 0 and f"{count} passed" in output, output


@pytest.mark.slow
def test_the_sanitizer_has_no_report_on_a_ticket_lock(tmp_path):
    seed = next(each for each in range(1000) if "mem_fence" in random_case(each, has_fences=True).text)
    status, output = soak("--sanitize", "--seed", seed, "--count", 1, "--save", tmp_path)
    assert status == 0 and "1 passed" in output, output


@pytest.mark.slow
def test_csmiths_programs_give_the_results_of_c(tmp_path):
    if not csmith.is_installed():
        missing("csmith")
    status, output = soak("--csmith", "--seed", 0, "--count", 30, "--save", tmp_path)
    assert status == 0 and "30 passed" in output, output


def test_the_oracle_refuses_what_is_undefined(tmp_path):
    cases = {
        "__local int t[4]; t[i % 4] = i; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[3 - i % 4];": "passes",
        "out[0] = i;": "undefined: race",
        "out[i] = 7 / i;": "undefined: crash",
        "int own[4] = {0}; out[i] = own[i];": "undefined: crash",
        "if (i) barrier(CLK_LOCAL_MEM_FENCE);": "undefined: crash",
        "for (;;) out[i]++;": "undefined: hang",
        "out[i] = unknown;": "undefined: not C",
    }
    assert verdicts(tmp_path, list(cases)) == list(cases.values())


@pytest.mark.slow
def test_the_soak_goes_on_after_each_kind_of_failure(tmp_path):
    cases = {
        "/* CRASH */": "crash",
        "/* HANG */": "hang",
        "/* REFUSE */": "BuildError",
        "int v1 = i; out[i] = v1 * 3u;": "wrong result in the quick build",
        "out[i] = i;": "passes",
    }
    assert verdicts(tmp_path, list(cases), planted=True, limit=4) == list(cases.values())


@pytest.mark.slow
def test_a_failure_is_shrunk_and_saved(tmp_path):
    status, output = soak("--seed", 0, "--count", 1, "--save", tmp_path, planted=True)
    saved = tmp_path / "kernel-0.cl"
    assert status == 1 and f"python -m tools.soak {saved}" in output
    assert saved.read_text().count(";") <= 6
    assert "wrong result" in soak(saved, planted=True)[1]
    assert soak(saved) == (0, f"{saved}: passes\n")


def test_the_shrinker_drops_statements_and_takes_parts_for_the_whole():
    value = mark("int", f"({mark('int', 'bad', '1')} + {mark('int', 'other', '1')})", "1")
    inner = mark("statement", f"a = {value} * {mark('int', 'more', '1')};") + mark("statement", "b;")
    text = mark("statement", "c;") + mark("statement", f"if (d) {{{inner}}}")
    small = shrink(Case(text, Launch(), Build(threads=3)), lambda case: "bad" in case.text, seconds=60)
    assert (plain(small.text), small.build.threads) == ("a = bad * 1;", 1)
