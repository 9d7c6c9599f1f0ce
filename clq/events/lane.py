"""The graph's side of a queue: its commands, its failures, and its room."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from clq.events import loop
from clq.events.event import Event, UserEvent
from clq.events.failures import Failure

if TYPE_CHECKING:
    from clq.events.runner import Runner
    from clq.events.scheduler import Scheduler

MAX_PENDING = 1024
MAX_STAGED_BYTES = 256 << 20


class Lane:
    def __init__(self, scheduler: Scheduler, forget: Callable[[Event, Any], None] | None = None) -> None:
        self.scheduler = scheduler
        self.forget = forget  # is told of each event that retires with nothing to pass on
        self.home: Runner | None = None  # its device, where pictures show a command that has no runner
        self.in_order = False
        self.live: dict[Event, None] = {}  # its events that have not retired, oldest first
        self._failures: dict[Failure, Event] = {}  # each with the first event here that it stopped
        self._debts: dict[loop.Task, dict[Failure, None]] = {}  # those that stopped each task's commands
        self._prune_at = 16
        self._gate: UserEvent | None = None  # that its commands were last found to wait for
        self._staged: deque[tuple[Event, int]] = deque()
        self._staged_bytes = 0

    def note_failure(self, failure: Failure, event: Event) -> None:
        first = self._failures.get(failure)
        if first is None and len(self._failures) >= self._prune_at:
            next_number = self.scheduler.count + 1
            self._failures = {f: e for f, e in self._failures.items() if not f.is_spent(next_number)}
            debts = {task: [f for f in owed if f in self._failures] for task, owed in self._debts.items()}
            self._debts = {task: dict.fromkeys(owed) for task, owed in debts.items() if owed}
            self._prune_at = 2 * len(self._failures) + 16
        if first is None or event._number < first._number:
            self._failures[failure] = event
        if event._task is not None:
            self._debts.setdefault(event._task, {})[failure] = None

    def note_raised(self, event: Event) -> None:
        """Its task now knows that not all went well here, however many failures there were."""
        if event._task is not None:
            for failure in self._debts.pop(event._task, ()):
                failure.let_off(self.scheduler.count, event._task)

    def first_unseen(self) -> Event | None:
        """Its first command whose failure is news to the current task."""
        number, task = self.scheduler.count + 1, loop.current_task()
        unseen = (event for failure, event in self._failures.items() if failure.passes_to(number, task))
        return min(unseen, key=lambda event: event._number, default=None)

    @loop.uninterrupted
    async def finish(self) -> None:
        self.scheduler.check_open()
        await self._wait_for_enqueued()
        self.raise_unseen()

    async def drain(self) -> None:
        """Waits also for the commands that its host functions add meanwhile."""
        await self._wait_for_enqueued()
        while any(event._status > 0 for event in self.live):
            await self._wait_for_enqueued()

    def raise_unseen(self) -> None:
        if event := self.first_unseen():
            raise self.scheduler.reveal(event).with_traceback(None)

    async def _wait_for_enqueued(self) -> None:
        count = self.scheduler.count
        await self.scheduler.waits.until_all_done(list(self.live))
        if self.scheduler.witness:
            self.scheduler.witness.finished(self, count)

    def cancel(self, task: loop.Task | None) -> None:
        """Stops its commands, and counts all their failures as seen by `task`."""
        self.scheduler.cancel(list(self.live), task)
        for failure in self._failures:
            self.scheduler.see(failure, task)

    @loop.uninterrupted
    async def stop(self) -> None:
        """Cancels its commands, and waits until they have stopped even if the task is cancelled."""
        with loop.shielded():
            # A host function may enqueue more while it stops.
            while True:
                self.cancel(loop.current_task())
                running = self.scheduler.waits.except_own([e for e in self.live if e._status > 0])
                if not running:
                    break
                await self.scheduler.waits.until_all_done(running)
            if self.scheduler.witness:
                self.scheduler.witness.finished(self, self.scheduler.count)

    def stage(self, event: Event, nbytes: int) -> None:
        """Counts a copy that `event` holds against the room for others."""
        self._staged.append((event, nbytes))
        self._staged_bytes += nbytes

    async def wait_for_room(self, wait_for: Sequence[Event], nbytes: int = 0) -> None:
        """Returns, with no further checkpoint, when a command may be added."""
        scheduler, waits = self.scheduler, self.scheduler.waits
        while not self._has_room(MAX_PENDING - 1, nbytes):
            # Each of these might wait for ever for a command that only the caller can release.
            if scheduler.schedule or waits.current_host() or self._is_gated(wait_for):
                return
            gatings = scheduler.gatings

            def worth_a_look(gatings: int = gatings) -> bool:
                return scheduler.gatings != gatings or self._has_room(MAX_PENDING // 2, nbytes)

            await waits.until((self, nbytes), worth_a_look)

    def _has_room(self, commands: int, nbytes: int) -> bool:
        staged = self._staged
        while staged and staged[0][0]._status <= 0:
            self._staged_bytes -= staged.popleft()[1]
        if nbytes and staged and self._staged_bytes + nbytes > MAX_STAGED_BYTES:
            return False
        return len(self.live) <= commands

    def _is_gated(self, wait_for: Sequence[Event]) -> bool:
        """Whether one of its commands, or one with these dependencies, is behind an unset user event."""
        gate = self._gate
        if gate is None or not (gate._dependents or gate._watches):
            gate = None
            if self.scheduler.gates:
                behind = self.scheduler.waits.upstream([*self.live, *wait_for])
                gate = next((event for event in behind if isinstance(event, UserEvent)), None)
            self._gate = gate
        return gate is not None
