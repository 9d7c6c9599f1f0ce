import os
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clq.compiler import service
from clq.compiler.service import pool as pool_module
from clq.compiler.service.pool import Pool
from clq.errors import BuildError
from clq.system.process import Stopper

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process controls")


@pytest.fixture
def pool():
    pool = Pool()
    yield pool
    pool.close()


@pytest.fixture
def call(pool, monkeypatch):
    monkeypatch.setenv("CLQ_CACHE_DIR", os.devnull)
    return lambda function, *arguments, stopper=None: service.call(
        function, arguments, stopper or Stopper(), pool
    )


def test_one_helper_serves_many_calls_and_imports_little(call):
    assert call(os.getpid) == call(os.getpid) != os.getpid()
    assert call(print, "noise") is None
    assert call(eval, "{'trio', 'numpy'} & set(__import__('sys').modules)") == set()


def test_a_cached_result_needs_no_helper(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("CLQ_CACHE_DIR", str(tmp_path))
    first = service.call(os.getpid, [], Stopper(), pool)
    pool.close()
    assert service.call(os.getpid, [], Stopper(), pool) == first


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ((os.abort,), "crashed .signal 6"),
        ((signal.raise_signal, signal.SIGKILL), "was killed"),
        ((os._exit, 3), "exit status 3"),
        ((divmod, 1, 0), "(?s)internal error.*ZeroDivisionError"),
        pytest.param((bytearray, 2 * pool_module.MAX_MEMORY_BYTES), "out of memory", marks=linux_only),
    ],
)
def test_a_failure_costs_one_call(call, job, message):
    with pytest.raises(BuildError, match=message):
        call(*job)
    assert call(abs, -1) == 1


def test_a_call_that_runs_too_long_is_stopped(call, monkeypatch):
    helper = call(os.getpid)
    with monkeypatch.context() as patch, pytest.raises(BuildError, match=r"limit of 0\.05 s"):
        patch.setattr(pool_module, "MAX_SECONDS", 0.05)
        call(time.sleep, 600)
    assert call(os.getpid) != helper


def test_a_call_can_be_stopped_from_another_thread(call):
    stopper = Stopper()
    threading.Timer(0.05, stopper.stop).start()
    with pytest.raises(BuildError, match="killed"):
        call(time.sleep, 600, stopper=stopper)


def test_a_helper_that_died_while_idle_fails_nothing(call):
    helper = call(os.getpid)
    os.kill(helper, signal.SIGKILL)
    os.waitpid(helper, 0)
    assert call(os.getpid) != helper


def test_a_second_helper_starts_while_a_call_waits_for_the_first(pool, call, monkeypatch, tmp_path):
    def wait_until(condition):
        while not condition():
            time.sleep(0.005)

    monkeypatch.setattr(pool_module, "_START_SECONDS", 60)
    monkeypatch.setattr(pool_module, "usable_cpus", lambda: 2)
    first, flag = call(os.getpid), tmp_path / "flag"
    with ThreadPoolExecutor() as threads:
        threads.submit(
            call, exec, f"import os, time\nwhile not os.path.exists({str(flag)!r}): time.sleep(0.005)"
        )
        wait_until(lambda: pool._busy)
        waiter = threads.submit(call, os.getpid)
        wait_until(lambda: pool._idle or waiter.done())
        flag.touch()
        assert waiter.result() == first
    assert len(pool._idle) == 2


BUSY_PARENT = """
import os, sys
from clq.compiler import service
from clq.system.process import Stopper
print(service.call(os.getpid, [], Stopper()), flush=True)
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
service.call(exec, [f"import os; os.kill({os.getpid()}, 9); sum(range(10**15))"], Stopper())
"""


@linux_only
def test_a_busy_helper_dies_with_its_parent_although_a_fork_lives_on():
    command, environment = [sys.executable, "-c", BUSY_PARENT], os.environ | {"CLQ_CACHE_DIR": os.devnull}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as parent:
        helper = int(parent.stdout.readline())
        assert parent.wait() == -signal.SIGKILL
        try:
            ended = os.pidfd_open(helper)
        except ProcessLookupError:
            return
        with open(ended, "rb") as file:
            assert select.select([file], [], [], 30)[0]
