"""A stream of enqueues must not keep the GIL from the threads of builds and host functions."""

import threading
import time

import clq
from clq.events import supervisor
from clq.events.loop import worker_threads


async def test_enqueues_give_way_only_while_a_thread_works(monkeypatch):
    sleeps, has_begun, may_end = [], threading.Event(), threading.Event()
    monkeypatch.setattr(supervisor, "sleep", sleeps.append)
    monkeypatch.setattr(worker_threads, "_under_way", set())  # Other tests' threads may still be at work.
    async with clq.open_context() as ctx:
        queue = ctx.queue()
        host = await ctx.queue().enqueue_host(lambda: has_begun.set() or may_end.wait(60))
        while not ((has_begun.is_set() and sleeps) or host.done):
            await queue.enqueue_marker()
            time.sleep(0 if has_begun.is_set() else 0.001)
        may_end.set()
        assert await host and sleeps
        sleeps.clear()
        for _ in range(5000):
            await queue.enqueue_marker()
        assert not sleeps
