"""`schedule=n`: holds commands until something waits, then runs them singly in an order that n decides."""

from random import Random

from clq.events.event import COMPLETE, Event
from clq.events.waiting import Waits


class Schedule:
    """Picks the next command among those whose dependencies have all retired."""

    def __init__(self, seed: int, waits: Waits) -> None:
        # Zero, to which Hypothesis shrinks, runs commands as they became ready.
        self._random = Random(str(seed)) if seed else None
        self._waits = waits
        self.clear()

    def clear(self) -> None:
        self._ready: list[Event] = []
        self._offered: set[Event] = set()
        self._running: list[Event] = []

    def offer(self, event: Event) -> None:
        if event not in self._offered:
            self._offered.add(event)
            self._ready.append(event)

    def choose(self) -> Event | None:
        """The command to start now, if any."""
        waits = self._waits
        self._running = [event for event in self._running if event._ticket is not None]
        # A host function that waits for other commands must let them run.
        if not (waits.watches or waits.conditions) or any(e not in waits.blocked for e in self._running):
            return None
        while self._ready:
            event = self._ready.pop(self._random.randrange(len(self._ready)) if self._random else 0)
            self._offered.remove(event)
            if event._status > COMPLETE:
                self._running.append(event)
                return event
        return None
