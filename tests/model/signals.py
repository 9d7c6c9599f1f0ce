"""Sends real signals to busy processes at random moments. Each process must end, and not by a crash.

`python -m tests.model.signals N [LOOP...]` sends N SIGTERMs, whose handler exits, and N double Ctrl-Cs under
each loop. The processes are forked, since starting Python takes longer than the rest.

A handler that raises inside asyncio can make it lose a task's wake-up, with or without clq. A hang that shows
just that is counted, but is no failure.
"""

import asyncio
import contextlib
import faulthandler
import os
import select
import signal
import sys
import time
from random import Random

import numpy as np
import trio

import clq
from tests.loops import LOOPS
from tests.model.interruptions import SOURCE, block, done

HANG_SECONDS = 20
LOST, LOST_STATUS = "asyncio lost a wake-up", 77


async def work(api, rounds, ready):
    async with block(api.open_context()) as ctx:
        add, x, queue = ctx.program(SOURCE).kernel("add"), ctx.zeros(256, np.int32), ctx.queue()
        await done(queue.enqueue_nd_range(add, 256, args=[x]))
        await done(queue.read(x))
        ready()
        for number in range(rounds):
            for _ in range(50):
                await done(queue.enqueue_nd_range(add, 256, args=[x]))
            if number % 8 == 7:
                await done(queue.enqueue_host(int))
            await done(queue.read(x))


def run(loop, *args):
    if loop == "blocking":
        with contextlib.suppress(StopIteration):
            work(clq.blocking, *args).send(None)
    else:
        trio.run(work, clq, *args) if loop == "trio" else asyncio.run(work(clq, *args))


def exit_if_asyncio_lost_a_task(*_):
    """That is, if the loop is idle although a task has nothing left to wait for."""
    with contextlib.suppress(RuntimeError):
        if not (asyncio.current_task() or asyncio.get_running_loop()._ready):
            waiters = [task._fut_waiter for task in asyncio.all_tasks()]
            if any(waiter is None or waiter.done() for waiter in waiters):
                os._exit(LOST_STATUS)


def trial(loop, kind, random):
    """Returns what went wrong, if anything."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        faulthandler.register(signal.SIGUSR1, os.dup(2))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        signal.signal(signal.SIGUSR2, exit_if_asyncio_lost_a_task)
        run(loop, 1 << 60, lambda: os.write(writer, b"."))
        sys.exit("it went on")
    os.close(writer)
    os.read(reader, 1)
    time.sleep(random.uniform(0.002, 0.02))
    os.kill(child, signal.SIGTERM if kind == "SIGTERM" else signal.SIGINT)
    if kind != "SIGTERM":
        time.sleep(random.uniform(0, 0.001))
        os.kill(child, signal.SIGINT)
    if hung := not select.select([reader], [], [], HANG_SECONDS)[0]:
        os.kill(child, signal.SIGUSR1)
        time.sleep(0.2)
        os.kill(child, signal.SIGUSR2)
        select.select([reader], [], [], 2)
        os.kill(child, signal.SIGKILL)
    os.close(reader)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == LOST_STATUS:
        return LOST
    return "hung" if hung else f"signal {-status}" if status < 0 and status != -signal.SIGINT else None


if __name__ == "__main__":
    count, problems = int(sys.argv[1]), 0
    for loop in sys.argv[2:] or LOOPS:
        run(loop, 1, int)
        for kind in ("SIGTERM", "two Ctrl-Cs"):
            random, outcomes = Random(kind), []
            for _ in range(count):
                outcomes += filter(None, [trial(loop, kind, random)])
            print(f"{loop}, {kind}: {len(outcomes)} of {count} went wrong", *outcomes, flush=True)
            problems += len(outcomes) - outcomes.count(LOST)
    sys.exit(bool(problems))
