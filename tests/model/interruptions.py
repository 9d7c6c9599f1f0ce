"""Raises at an arbitrary line of clq's code, as a signal's handler can, in a random run under each loop.

Closing must then end, with every event done and no memory touched afterwards. A run may also catch the
exception and go on, and then each value that it reads must be right.

`python -m tests.model.interruptions N [SEED [LOOP...]]` runs N examples under each loop.
A hang ends the process, so the tests give it one of its own.
"""

import asyncio
import contextlib
import faulthandler
import inspect
import io
import itertools
import linecache
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
import trio

import clq
from clq.events.loop import on_threads, without_cancellation
from tests.loops import LOOPS

SOURCE = """
kernel void add(global int *x) { x[get_global_id(0)] += 1; }
kernel void stray(global int *x) { x[99] = 1; }
kernel void say() { printf("x"); }
kernel void count(volatile global int *x) { while (1) x[0]++; }
"""
STEPS = ("add", "add", "add", "read", "fault", "invalid", "host", "gate", "scope", "map", "replay", "print")
PACKAGE = str(Path(clq.__file__).parent)
HANG_SECONDS = 60 if "-v" not in sys.argv else 12


class Injector:
    """Counts the lines that this thread runs in clq, or in one function, and raises at the chosen one."""

    def __init__(self, line, exception, function=None):
        self.line, self.exception, self.count, self.place = line, exception, 0, None
        self.function, self.source = function, ""

    def __call__(self, frame, kind, _):
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE) or self.function not in (None, code.co_name):
            return None
        if kind == "line":
            self.count += 1
            if self.count == self.line:
                self.place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
                self.source = linecache.getline(code.co_filename, frame.f_lineno)
                print(self.place, file=sys.__stderr__, flush=True) if "-v" in sys.argv else None
                raise self.exception
        return self


async def done(value):
    """Lets one script serve the async API and the blocking one."""
    return await value if inspect.iscoroutine(value) else value


@contextlib.asynccontextmanager
async def block(manager):
    async with contextlib.AsyncExitStack() as stack:
        is_async = hasattr(manager, "__aenter__")
        yield await stack.enter_async_context(manager) if is_async else stack.enter_context(manager)


class Run:
    def __init__(self, api, seed, injector):
        self.api, self.random, self.injector = api, Random(seed), injector
        self.goes_on, self.order = self.random.random() < 0.5, self.random.choice(["in_order", "dataflow"])
        self.options = self.random.choice(
            [{}, {}, {"check_races": True}, {"schedule": 3}, {"trace": "/dev/null"}]
        )
        self.device = self.random.choice(["cpu:threads=1"] * 7 + ["amdgpu:sim"])
        self.sums, self.ticks = np.zeros(4, np.int32), np.zeros(1, np.int32)
        self.ctx, self.events, self.added, self.most = None, [], [], 0

    async def main(self):
        manager = None
        try:
            sys.settrace(self.injector)
            manager = self.api.open_context(self.device, **self.options)
            async with block(manager) as self.ctx:
                await self._use()
                raise KeyError
        except (KeyError, type(self.injector.exception), clq.Error, RuntimeError, asyncio.CancelledError):
            sys.settrace(None)
            # No `try` covers the first line of an exit. A user's script closes it at its end.
            if self.ctx and not self.ctx.closed:
                assert "exit" in self._function_at_fault(), self.injector.place
                await done(
                    getattr(manager, "__aexit__", None) and manager.__aexit__(KeyError, KeyError(), None)
                )
                if self.api is clq.blocking:
                    manager.__exit__(KeyError, KeyError(), None)
        self.check()

    def _function_at_fault(self):
        traceback = self.injector.exception.__traceback__
        while traceback.tb_next.tb_next:
            traceback = traceback.tb_next
        return traceback.tb_frame.f_code.co_name

    def check(self):
        before = self.sums.copy(), self.ticks.copy()
        time.sleep(0.002)
        assert (before[0] == self.sums).all() and before[1] == self.ticks, "memory is touched after closing"
        assert self.ctx is None or (self.ctx.closed and not self.ctx.pending())
        assert all(event.done for event in self.events)
        assert not on_threads._local.thread.calls, "the thread counts as inside a call"

    async def _use(self):
        ctx = self.ctx
        self.program, self.queue = ctx.program(SOURCE), ctx.queue(order=self.order)
        self.x, self.other = ctx.buffer(self.sums, copy=False), ctx.zeros(4, np.int32)
        self.kernels = {name: self.program.kernel(name) for name in ("add", "stray", "say", "count")}
        for step in [*self.random.choices(STEPS, k=8), "add", "read", "read", "endless"]:
            try:
                await getattr(self, f"_{step}")()
            except clq.Error:
                pass
            except type(self.injector.exception):
                if not self.goes_on:
                    raise

    async def _launch(self, queue, name, *args, **edges):
        event = await done(
            queue.enqueue_nd_range(self.kernels[name], 4 if name == "add" else 1, args=args, **edges)
        )
        self.events += [event] if hasattr(event, "done") else []
        return event

    async def _add(self, **edges):
        self.most += 1
        self.added.append(await self._launch(self.queue, "add", self.x, **edges))

    async def _read(self):
        values = await done(self.queue.read(self.x))
        assert all(event.done for event in self.added), "the read overtook a launch"
        assert sum(event.status == 0 for event in self.added) <= values.min() and values.max() <= self.most

    async def _fault(self):
        await done((await self._launch(self.queue, "stray", self.other)).wait())

    async def _invalid(self):
        self.events.append(await done(self.queue.enqueue_fill(self.other, "text")))

    async def _host(self):
        self.events.append(await done(self.queue.enqueue_host(time.sleep, 0.001)))

    async def _gate(self):
        gate = self.ctx.user_event()
        try:
            await self._add(wait_for=[gate])
            gate.complete()
        except BaseException:
            gate.cancel()
            raise

    async def _scope(self):
        with contextlib.suppress(LookupError):
            async with block(self.ctx.queue(order="out_of_order")) as queue:
                await self._launch(queue, "add", self.ctx.zeros(4, np.int32))
                await self._launch(
                    queue, "add", self.ctx.zeros(4, np.int32), wait_for=[self.ctx.user_event()]
                )
                raise LookupError

    async def _map(self):
        async with block(self.queue.map(self.other)) as array:
            array[0] = 1

    async def _replay(self):
        graph = self.queue.record()
        await self._launch(graph, "add", self.other)
        if self.random.random() < 0.5:
            await done(graph.enqueue_host(int))
        self.events.append(await done(self.queue.enqueue_graph(graph)))

    async def _print(self):
        await self._launch(self.queue, "say")

    async def _endless(self):
        if self.device.startswith("cpu") and "schedule" not in self.options:
            event = await self._launch(self.ctx.queue(), "count", self.ctx.buffer(self.ticks, copy=False))
            while not (self.ticks[0] or event.done):
                time.sleep(0.001)  # A busy loop could keep the GIL from the build's thread for seconds.
                await done(self.ctx.queue().read(self.ctx.zeros(1, np.int32)[:0]))


class ReplayRun(Run):
    """Its replay is a task, which waits for those of two host functions."""

    async def _use(self):
        queue = self.ctx.queue(order="out_of_order")
        graph = queue.record()
        for _ in range(2):
            await graph.enqueue_host(time.sleep, 0.001)
        self.events.append(await queue.enqueue_graph(graph))
        await self.events[0]


class WatcherRun(Run):
    """Its host function goes on until closing cancels an event, and then writes once more."""

    async def _use(self):
        gate, has_begun = self.ctx.user_event(), []

        def watch():
            has_begun.append(self.ticks.fill(1))
            while not gate.done:
                time.sleep(0.001)
            time.sleep(0.02)
            self.ticks.fill(2)

        self.events.append(await self.ctx.queue().enqueue_host(watch))
        while not has_begun:
            await (await self.ctx.queue().enqueue_host(time.sleep, 0.01))
        await (await self.ctx.queue().enqueue_host(int))

    def check(self):
        assert self.ticks[0] != 1, "the host function has outlasted its context"
        super().check()


def run_once(loop, seed, line, exception, function=None, script=Run):
    injector = Injector(line, exception, function)
    run = script(clq.blocking if loop == "blocking" else clq, seed, injector)
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            if loop == "blocking":
                with contextlib.suppress(StopIteration):
                    run.main().send(None)
            else:
                trio.run(run.main) if loop == "trio" else asyncio.run(run.main())
    except BaseException as error:
        # It may come out of the loop itself, as it does when a handler raises there.
        causes = error, error.__cause__ and without_cancellation(error.__cause__)
        # On the way out of a `with`, Python skips the exit. trio then reports only its nursery's state.
        is_lost = isinstance(error, trio.TrioInternalError) and "trio.open_nursery()" in injector.source
        if exception not in causes and not is_lost:
            error.add_note(f"under {loop}, seed {seed}, line {line}: {injector.place}")
            raise
        run.check()
    finally:
        sys.settrace(None)
        faulthandler.cancel_dump_traceback_later()
    return injector.count


def check(loop, examples, seed):
    random = Random(f"{loop} {seed}")
    for example in range(examples):
        if example % 20 == 0:
            script = random.getrandbits(32)
            lines = run_once(loop, script, 0, SystemExit())
        line = random.randint(1, lines)
        exception = random.choice([SystemExit, KeyboardInterrupt, TimeoutError])()
        print(loop, script, line, type(exception).__name__, file=sys.stderr, flush=True)
        run_once(loop, script, line, exception)


def check_each_line(loop, function, script, seed=0):
    """Raises at each line that one function runs, and returns how many those are."""
    for line in itertools.count(1):
        if run_once(loop, seed, line, SystemExit(), function, script) < line:
            return line - 1


def check_maps():
    """Raises at each line before a map's block. A map that nobody is left to end must hold up nothing."""
    for line in itertools.count(1):
        injector = Injector(line, LookupError())
        with clq.blocking.open_context("cpu:threads=1") as ctx:
            queue, x = ctx.queue(), ctx.zeros(4, np.int32)
            with contextlib.suppress(LookupError, clq.Error):
                sys.settrace(injector)
                with queue.map(x):
                    sys.settrace(None)
            sys.settrace(None)
            with contextlib.suppress(clq.Error):
                queue.enqueue_read(x).wait(HANG_SECONDS)
            queue.cancel()
        if injector.place is None:
            return line


if __name__ == "__main__":
    examples, *rest = [each for each in sys.argv[1:] if each != "-v"]
    for loop in rest[1:] or LOOPS:
        check(loop, int(examples), rest[0] if rest else time.time_ns())
        print(f"{loop}: {examples} examples passed", flush=True)
