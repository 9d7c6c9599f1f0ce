"""Runs `async def` tests. One that takes `ctx` or `queue` gets them from a fresh context.

They run under trio. Those marked `every_loop` also run under asyncio and through clq.blocking, unless they
are marked `trio_only` too; anyio gives them sleeps, deadlines and task groups.
"""

import inspect
import os
import signal
import sys
from contextlib import AsyncExitStack

import anyio
import pytest

import clq
from tests import left_out, loops

DEADLINE_SECONDS = 120

# The verifier runs after every pass, in the processes that tests start too.
os.environ.setdefault("CLQ_VERIFY", "1")
# A shell's background job ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def ctx():
    """Arguments for `open_context`, which the test gets as the open context. Override it to give some."""
    return {}


@pytest.fixture
def queue(ctx):
    """Arguments for `ctx.queue`, which the test gets as the queue."""
    return {}


def pytest_addoption(parser):
    parser.addoption("--driver", metavar="SPEC", help="the device for tests/devices/opencl, in PoCL's place")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_loop: runs under trio, under asyncio and through clq.blocking")
    config.addinivalue_line("markers", "trio_only: the exception in a module that is marked every_loop")
    config.addinivalue_line("markers", "slow: left out of `make test`; CI runs it with `-m slow`")


def pytest_ignore_collect(collection_path):
    return (sys.platform == "win32" and bool(left_out.lack_of(collection_path))) or None


def pytest_collection_modifyitems(items):
    for item in items if sys.platform == "win32" else ():
        if lack := left_out.lack_of(item.path, item.originalname):
            item.add_marker(pytest.mark.skip(f"Windows lacks {lack}"))


def pytest_generate_tests(metafunc):
    test = metafunc.function
    is_marked = metafunc.definition.get_closest_marker("every_loop") and inspect.iscoroutinefunction(test)
    if is_marked and not metafunc.definition.get_closest_marker("trio_only"):
        metafunc.fixturenames.append("loop")
        metafunc.parametrize("loop", loops.LOOPS)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if not inspect.iscoroutinefunction(test):
        return None

    async def run():
        given = dict(fixtures)
        with anyio.fail_after(DEADLINE_SECONDS):
            async with AsyncExitStack() as stack:
                if "ctx" in given:
                    given["ctx"] = await stack.enter_async_context(clq.open_context(**given["ctx"]))
                if "queue" in given:
                    given["queue"] = given["ctx"].queue(**given["queue"])
                await test(**{name: given[name] for name in inspect.signature(test).parameters})

    # Not from `fixtures`, of which pytest drops those that the test does not name.
    parameters = pyfuncitem.callspec.params if hasattr(pyfuncitem, "callspec") else {}
    loops.run(parameters.get("loop", "trio"), run)
    return True
