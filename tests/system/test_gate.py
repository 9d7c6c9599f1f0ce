import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import clq
from clq.system.gate import Gate
from clq.system.process import CompilerDied, Stopper


class Callers:
    """Calls whose work goes on until `release` or its stopper."""

    def __init__(self, threads):
        self.gate, self.started, self.released, self._threads = Gate(2), [], threading.Event(), threads

    def call(self, key, **options):
        stopper = Stopper()
        future = self._threads.submit(
            self.gate.run, key, lambda own: self._work(key, own), stopper, **options
        )
        until(lambda: stopper._callback)
        return future, stopper

    def _work(self, key, stopper):
        self.started.append(key)
        number = len(self.started)
        until(lambda: self.released.is_set() or stopper.stopped)
        stopper.check()
        if key == "bad":
            raise clq.BuildError("bad")
        return key, number


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture
def callers():
    with ThreadPoolExecutor(16) as threads:
        callers = Callers(threads)
        yield callers
        callers.released.set()


def test_slots_are_bounded_and_given_in_order(callers):
    calls = [callers.call(key) for key in "abcde"]
    until(lambda: len(callers.started) == 2)
    for _, stopper in (calls[2], calls[0]):
        stopper.stop()
    until(lambda: len(callers.started) == 3)
    assert callers.started[2] == "d"
    callers.released.set()
    assert [future.result()[0] for future, _ in (calls[1], *calls[3:])] == ["b", "d", "e"]
    assert "c" not in callers.started


@pytest.mark.parametrize("leaving", [0, 1])
def test_one_run_serves_all_whoever_leaves(callers, leaving):
    calls = [callers.call("a") for _ in range(3)]
    future, stopper = calls.pop(leaving)
    stopper.stop()
    callers.released.set()
    assert [future.result() for future, _ in calls] == [("a", 1)] * 2
    assert isinstance(future.exception(), CompilerDied)


def test_a_run_that_all_have_left_is_stopped_and_not_joined(callers):
    calls = [callers.call("a") for _ in range(2)]
    until(lambda: callers.started)
    for _, stopper in calls:
        stopper.stop()
    later, _ = callers.call("a")
    assert all(isinstance(future.exception(), CompilerDied) for future, _ in calls)
    callers.released.set()
    assert later.result() == ("a", 2)


def test_work_that_reads_files_is_shared_only_by_those_who_came_before_its_start(callers):
    first, _ = callers.call("a", is_pure=False)
    until(lambda: callers.started)
    later = [callers.call("a", is_pure=False)[0] for _ in range(3)]
    callers.released.set()
    assert [future.result() for future in (first, *later)] == [("a", 1), *[("a", 2)] * 3]


def test_each_caller_gets_an_error_of_its_own(callers):
    futures = [callers.call("bad")[0] for _ in range(2)]
    callers.released.set()
    first, second = (future.exception() for future in futures)
    assert first is not second and first.log == second.log == "bad" and callers.started == ["bad"]
