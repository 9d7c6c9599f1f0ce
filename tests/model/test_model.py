import subprocess
import sys
from pathlib import Path

import pytest

from tests.loops import LOOPS
from tests.model.machine import SETUPS, check


@pytest.mark.parametrize("setup", SETUPS)
def test_random_runs_obey_the_reference_model(setup):
    check(SETUPS[setup], 40, shrink=False)


def test_so_do_runs_under_a_schedule():
    check(SETUPS["separate"], 20, schedule=7, shrink=False)


def run_module(name, *args):
    run_python("-m", f"tests.model.{name}", *map(str, args))


def run_python(*args):
    command = [sys.executable, *args]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert ended.returncode == 0, ended.stdout + ended.stderr[-5000:]


@pytest.mark.parametrize("examples", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("loop", LOOPS)
def test_an_exception_at_any_line_leaves_a_context_that_closes(loop, examples):
    run_module("interruptions", examples, examples, loop)


@pytest.mark.parametrize("count", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_a_signal_at_any_moment_ends_a_busy_process(count):
    run_module("signals", count)


def check_each_line(loop, function, script, least):
    call = f"check_each_line({loop!r}, {function!r}, {script})"
    run_python("-c", f"from tests.model.interruptions import *; assert {call} >= {least}")


@pytest.mark.parametrize("script", ["ReplayRun", "WatcherRun"])
@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_nothing_waits_for_tasks_that_an_exception_has_ended(loop, script):
    check_each_line(loop, "_supervise", script, 20)


def test_an_exception_while_the_last_tasks_are_cancelled_lets_trio_end():
    check_each_line("trio", "_abort", "Run, seed=11", 1)


def test_so_does_one_at_any_line_of_the_contexts_own_task():
    check_each_line("trio", "_serve", "Run, seed=29", 15)


def test_a_map_that_is_interrupted_before_its_block_holds_up_nothing():
    run_python("-c", "from tests.model.interruptions import check_maps; assert check_maps() > 50")
