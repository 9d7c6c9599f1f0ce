"""`schedule=n`: holds commands until something waits, then runs them singly in an order that n decides."""

from __future__ import annotations

from contextlib import suppress
from itertools import count
from random import Random
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import trio

from clq.events import loop
from clq.events.event import COMPLETE, Event

if TYPE_CHECKING:
    from clq.events.scheduler import Scheduler

# A task that never blocks must not hold the commands back for good.
_PATIENCE_SECONDS = 0.25
_PASSES = 8  # of a loop that cannot say when all its tasks are blocked


class _Ranks(trio.abc.Instrument):
    """Orders tasks by their descent, since trio shuffles those that are ready to run."""

    def __init__(self) -> None:
        self._ranks: WeakKeyDictionary[loop.Task, tuple[int, ...]] = WeakKeyDictionary()
        self._numbers = count()  # Those of one task's children ascend, whatever runs between them.

    def of(self, task: loop.Task | None) -> tuple[int, ...]:
        if task is None:
            return ()
        return self._ranks.get(task) or self._ranks.setdefault(task, (next(self._numbers),))

    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        parent = trio.lowlevel.current_task() if trio.lowlevel.in_trio_task() else None
        self._ranks[task] = (*self.of(parent), next(self._numbers))


class Schedule:
    """Picks the next command among those whose dependencies have all retired.

    It picks only once the user's tasks have enqueued all that they can, so no timing decides the choice.
    """

    def __init__(self, seed: int, scheduler: Scheduler, opener: loop.Task | None) -> None:
        # Zero, to which Hypothesis shrinks, runs commands as they became ready.
        self._random = Random(str(seed)) if seed else None
        self._scheduler, self._ranks, self._wanted = scheduler, _Ranks(), loop.Signal()
        self._ranks.of(opener)
        self.clear()

    def clear(self) -> None:
        self._ready: list[int] = []  # the numbers of events, of which some may have been withdrawn
        self._ranked = 0  # how many of those have their final places
        self._offered: dict[int, Event] = {}
        self._running: list[Event] = []
        self._is_settled = False

    @property
    def is_busy(self) -> bool:
        return bool(self._offered)

    def offer(self, event: Event) -> None:
        if event._number not in self._offered:
            self._offered[event._number] = event
            self._ready.append(event._number)

    def withdraw(self, event: Event) -> None:
        """For one that has failed without its turn."""
        self._offered.pop(event._number, None)

    def choose(self) -> Event | None:
        """The command to start now, if any."""
        waits, is_settled, self._is_settled = self._scheduler.waits, self._is_settled, False
        self._running = [event for event in self._running if event._ticket is not None]
        # A host function that waits for other commands must let them run.
        if not (waits.watches or waits.conditions) or any(e not in waits.blocked for e in self._running):
            return None
        if not is_settled:
            if self._offered:
                self._wanted.set()
            return None
        self._ready[self._ranked :] = sorted(self._ready[self._ranked :], key=self._rank)
        while self._ready:
            number = self._ready.pop(self._random.randrange(len(self._ready)) if self._random else 0)
            self._ranked = len(self._ready)
            event = self._offered.pop(number, None)
            if event and event._status > COMPLETE:
                self._running.append(event)
                return event
        return None

    async def serve(self) -> None:
        if is_trio := self._scheduler.loop is loop.TRIO:
            trio.lowlevel.add_instrument(self._ranks)
        try:
            while True:
                self._wanted = loop.Signal()
                self._scheduler.change(int)  # which asks for a choice, if one is due
                await self._wanted.wait()
                with trio.move_on_after(_PATIENCE_SECONDS):
                    await (self._until_all_block() if is_trio else self._until_none_enqueues())
                self._scheduler.change(setattr, self, "_is_settled", True)
        finally:
            with suppress(KeyError, RuntimeError):
                trio.lowlevel.remove_instrument(self._ranks)

    async def _until_all_block(self) -> None:
        from trio.testing import wait_all_tasks_blocked

        await wait_all_tasks_blocked()

    async def _until_none_enqueues(self) -> None:
        enqueued = None
        while enqueued != (enqueued := self._scheduler.count):
            for _ in range(_PASSES):
                await trio.lowlevel.checkpoint()

    def _rank(self, number: int) -> tuple[int, ...]:
        event = self._offered.get(number)
        return self._ranks.of(event._task if event else None)
