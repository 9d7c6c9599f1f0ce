"""A signal's handler can raise at any line that a build runs on the loop's thread."""

import sys
from itertools import count
from pathlib import Path

import pytest
import trio

import clq
from clq.devices.specs import from_spec
from clq.program import factory
from clq.program.executor import BuildExecutor

SOURCE = "global int seed = 7; kernel void k(global int *x) { *x = seed; }"
PACKAGE = Path(clq.__file__).parent
TRACED = tuple(str(PACKAGE / name) for name in ("program", "devices", "system", "events/loop/__init__.py"))


class Interruption(BaseException):
    pass


async def interrupted_build(device, line):
    """Raises at the line of this number among those that the build's tasks run. Returns whether it came."""
    tasks, caught, lines = set(), [], count()
    raised = False

    def trace(frame, event, _):
        nonlocal raised
        if not frame.f_code.co_filename.startswith(TRACED):
            return None
        if event == "line" and trio.lowlevel.current_task() in tasks and next(lines) == line:
            raised = True
            raise Interruption
        return trace

    def spawn(function, if_lost):
        nursery.start_soon(task, function, if_lost)

    async def task(function, if_lost):
        tasks.add(trio.lowlevel.current_task())
        try:
            await function()
        except Interruption as interruption:
            caught.append(interruption)
            if_lost(interruption)

    async def waiter():
        try:
            await program.build()
        except clq.CommandCancelled as error:
            assert "Interruption interrupted the build" in str(error)

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            executor = BuildExecutor([device], spawn)
            program, before = factory.from_source(executor, SOURCE, "-cl-std=CL3.0"), sys.gettrace()
            sys.settrace(trace)
            try:
                async with trio.open_nursery() as waiters:
                    waiters.start_soon(waiter)
                    waiters.start_soon(waiter)
            finally:
                sys.settrace(before)
            assert program.build_status() is not clq.BuildStatus.ERROR
            await program.build()
    assert program.build_status() is clq.BuildStatus.SUCCESS
    assert program._builds[device].state.variables.data[0] == 7
    assert len(caught) == raised
    return raised


@pytest.mark.slow
async def test_no_waiter_hangs_and_the_next_use_builds_again():
    device = from_spec("cpu")
    await interrupted_build(device, -1)
    for line in count():
        if not await interrupted_build(device, line):
            break
    assert line > 100
