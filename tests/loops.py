"""Runs one async test under trio, under asyncio, or through clq.blocking.

For the last, the test gets stand-ins with the async API's face. Each of its tasks makes its calls in a
thread of its own, and a cancellation reaches that thread as Ctrl-C would.
"""

import inspect
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import partial, wraps
from traceback import walk_stack
from unittest.mock import patch
from weakref import WeakValueDictionary

import anyio
import outcome
import trio
import trio.testing

import clq
from clq import blocking
from clq.blocking.facade import Facade
from clq.events.loop.on_threads import THREADS

LOOPS = ("trio", "asyncio", "blocking")


def run(loop, main):
    if loop == "blocking":
        _Bridge().run(main)
    elif loop == "asyncio":
        anyio.run(main, backend="asyncio")
    else:
        trio.run(main)


class _Interrupt(BaseException):
    pass


class _TaskThread:
    def __init__(self):
        self.pool, self._context = ThreadPoolExecutor(1), copy_context()
        self._caller = self.call(THREADS.current_task)

    def call(self, function):
        return self._submit(function).result()

    def _submit(self, function):
        variables = copy_context()

        def with_the_tasks_variables():
            for variable, value in variables.items():
                variable.set(value)
            return function()

        self._latest = self.pool.submit(self._context.run, with_the_tasks_variables)
        return self._latest

    def is_working(self):
        frame = sys._current_frames()[self._caller._thread.ident]
        return not self._latest.done() and all(
            each.f_code.co_name != "_sleep" for each, _ in walk_stack(frame)
        )

    async def wait(self, function):
        token, done = trio.lowlevel.current_trio_token(), trio.Event()
        future = self._submit(function)
        future.add_done_callback(lambda _: token.run_sync_soon(done.set))
        try:
            await done.wait()
        except trio.Cancelled:
            self._caller.interruption = _Interrupt()
            self._caller.wake()
            with trio.CancelScope(shield=True):
                await done.wait()
            self._caller.interruption = None
            if isinstance(future.exception(), _Interrupt):
                raise
        return future.result()


class _Bridge:
    def __init__(self):
        self._threads, self._stand_ins, self._token = {}, WeakValueDictionary(), None

    def run(self, main):
        async def start():
            self._token = trio.lowlevel.current_trio_token()
            await main()

        names = {
            "open_context": lambda *args, **options: _Block(
                self, partial(blocking.open_context, *args, **options)
            ),
            "wait_all": partial(self.wait, blocking.wait_all),
            "wait_any": partial(self.wait, blocking.wait_any),
        }
        try:
            with patch.multiple(clq, **names), patch.object(anyio, "wait_all_tasks_blocked", self._settle):
                trio.run(start)
        finally:
            for thread in self._threads.values():
                thread.pool.shutdown()

    async def _settle(self):
        """trio does not see the threads, and on a busy machine one may be slow to get to its wait."""
        with trio.move_on_after(5):
            await trio.testing.wait_all_tasks_blocked(0.05)
            while any(each.is_working() for each in self._threads.values()):
                await trio.testing.wait_all_tasks_blocked(0.05)

    def call(self, function, /, *args, **options):
        bound = self._bind(function, args, options)
        ours = trio.lowlevel.in_trio_task() and trio.lowlevel.current_trio_token() is self._token
        return self._dress(self.thread().call(bound) if ours else bound())

    async def wait(self, function, /, *args, **options):
        await trio.lowlevel.checkpoint_if_cancelled()
        return self._dress(await self.thread().wait(self._bind(function, args, options)))

    def thread(self):
        task = trio.lowlevel.current_task()
        if task not in self._threads:
            self._threads[task] = _TaskThread()
        return self._threads[task]

    def _bind(self, function, args, options):
        return partial(function, *self._undress(args), **{k: self._undress(v) for k, v in options.items()})

    def _dress(self, value):
        if isinstance(value, Facade):
            return self._stand_ins.setdefault(value, _StandIn(self, value))
        return _Block(self, lambda: value) if isinstance(value, AbstractContextManager) else value

    def _undress(self, value):
        if isinstance(value, _StandIn):
            return value._target
        if inspect.iscoroutinefunction(value):
            return self._at_home(value)
        if isinstance(value, Iterator):
            return self._undress(list(value))
        if type(value) in (list, tuple, set) and any(map(_needs_undressing, value)):
            return type(value)(map(self._undress, value))
        return value

    def _at_home(self, function):
        """An async host function that runs in the test's own trio, where its events and scopes are."""

        @wraps(function)
        async def host(*args):
            scope = trio.CancelScope()

            async def scoped():
                with scope:
                    return await function(*map(self._dress, args))

            async def pass_on_cancellation():
                try:
                    await trio.sleep_forever()
                finally:
                    self._token.run_sync_soon(scope.cancel)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(pass_on_cancellation)
                visit = partial(outcome.capture, trio.from_thread.run, scoped, trio_token=self._token)
                result = await trio.to_thread.run_sync(visit, limiter=trio.CapacityLimiter(1))
                nursery.cancel_scope.cancel()
            await trio.lowlevel.checkpoint_if_cancelled()
            return result.unwrap()

        return host


def _needs_undressing(value):
    nested = type(value) in (list, tuple, set) and any(map(_needs_undressing, value))
    return (
        nested
        or isinstance(value, _StandIn)
        or inspect.iscoroutinefunction(value)
        or isinstance(value, Iterator)
    )


class _Block:
    def __init__(self, bridge, make):
        self._bridge, self._make = bridge, make

    async def __aenter__(self):
        def enter():
            self._manager = self._make()
            return self._manager.__enter__()

        return await self._bridge.wait(enter)

    async def __aexit__(self, *leaving):
        return await self._bridge.thread().wait(partial(self._manager.__exit__, *leaving))


class _StandIn(_Block):
    def __init__(self, bridge, target):
        super().__init__(bridge, lambda: target)
        self._target, self._face = target, type(target._async)

    @property
    def __class__(self):
        return self._face

    def __getattr__(self, name):
        declared, bridge = getattr(self._face, name), self._bridge
        if not callable(declared):
            return bridge.call(getattr, self._target, name)
        how = bridge.wait if inspect.iscoroutinefunction(declared) else bridge.call
        return partial(how, getattr(self._target, name))

    def __await__(self):
        return self.wait().__await__()

    def __repr__(self):
        return repr(self._target).replace("clq.blocking.", "clq.")
