"""What each task knows to be over, because it, or a task that it may have heard from, has waited for it."""

import os
from contextlib import suppress
from pathlib import Path
from types import CoroutineType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import trio

from clq.events import loop
from clq.queue.ordering.happens_before import HappensBefore, Stamp

_CLQ, _TRIO = (os.path.join(folder, "") for folder in (Path(__file__).parents[2], Path(trio.__file__).parent))


class Knowledge:
    """The commands that the host has waited for.

    Any wait counts for all: threads and asyncio's tasks can hand over in ways that nothing can observe.
    """

    def __init__(self, graph: HappensBefore) -> None:
        self._graph = graph
        self.of_all: Stamp | None = None

    def of_current_task(self) -> Stamp | None:
        return self.of_all

    def learn(self, stamp: Stamp | None) -> None:
        self.of_all = self._graph.add([self.of_all, stamp])

    def close(self) -> None:
        return


class TrioKnowledge(Knowledge, trio.abc.Instrument):
    """A task inherits from its spawner, and hears from all others when it awaits anything but clq or a sleep.

    Each of trio's locks, events, channels and nurseries suspends the task, so no hand-over is missed.
    """

    def __init__(self, graph: HappensBefore) -> None:
        super().__init__(graph)
        self._of_task: WeakKeyDictionary[loop.Task, Stamp | None] = WeakKeyDictionary()
        self._listening: WeakSet[loop.Task] = WeakSet()
        trio.lowlevel.add_instrument(self)

    def of_current_task(self) -> Stamp | None:
        task = trio.lowlevel.current_task() if trio.lowlevel.in_trio_task() else None
        return self._of_task.get(task, self.of_all) if task else self.of_all

    def learn(self, stamp: Stamp | None) -> None:
        own = self._of_task[trio.lowlevel.current_task()] = self._graph.add([self.of_current_task(), stamp])
        super().learn(own)

    def close(self) -> None:
        with suppress(KeyError, RuntimeError):
            trio.lowlevel.remove_instrument(self)

    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        self._of_task[task] = self.of_current_task()

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if _may_hear_from_others(task.coro):
            self._listening.add(task)

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if task in self._listening or task not in self._of_task:
            self._listening.discard(task)
            self._of_task[task] = self.of_all


def _may_hear_from_others(awaited: Any) -> bool:
    in_clq = False
    while isinstance(awaited, CoroutineType):
        code = awaited.cr_code
        if code is trio.sleep.__code__ or code is trio.sleep_until.__code__:
            return False
        if not code.co_filename.startswith(_TRIO):
            in_clq = code.co_filename.startswith(_CLQ)
        awaited = awaited.cr_await
    # `await event` hides its frames behind such a wrapper.
    return not (in_clq or type(awaited).__name__ == "coroutine_wrapper")
