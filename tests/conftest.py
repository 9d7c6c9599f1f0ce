"""Runs `async def` tests under trio. One that takes `ctx` or `queue` gets them from a fresh context."""

import inspect
from contextlib import AsyncExitStack

import pytest
import trio

import clq

DEADLINE_SECONDS = 120


@pytest.fixture
def ctx():
    """Arguments for `open_context`, which the test gets as the open context. Override it to give some."""
    return {}


@pytest.fixture
def queue(ctx):
    """Arguments for `ctx.queue`, which the test gets as the queue."""
    return {}


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if not inspect.iscoroutinefunction(test):
        return None

    async def run():
        given = dict(fixtures)
        with trio.fail_after(DEADLINE_SECONDS):
            async with AsyncExitStack() as stack:
                if "ctx" in given:
                    given["ctx"] = await stack.enter_async_context(clq.open_context(**given["ctx"]))
                if "queue" in given:
                    given["queue"] = given["ctx"].queue(**given["queue"])
                await test(**{name: given[name] for name in inspect.signature(test).parameters})

    trio.run(run)
    return True
