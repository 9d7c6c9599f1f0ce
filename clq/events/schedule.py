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
        self._ready: list[int] = []  # the numbers of events, of which some may have been withdrawn
        self._offered: dict[int, Event] = {}
        self._running: list[Event] = []

    def offer(self, event: Event) -> None:
        if event._number not in self._offered:
            self._offered[event._number] = event
            self._ready.append(event._number)

    def withdraw(self, event: Event) -> None:
        """For one that has failed without its turn."""
        self._offered.pop(event._number, None)

    def choose(self) -> Event | None:
        """The command to start now, if any."""
        waits = self._waits
        self._running = [event for event in self._running if event._ticket is not None]
        # A host function that waits for other commands must let them run.
        if not (waits.watches or waits.conditions) or any(e not in waits.blocked for e in self._running):
            return None
        while self._ready:
            number = self._ready.pop(self._random.randrange(len(self._ready)) if self._random else 0)
            event = self._offered.pop(number, None)
            if event and event._status > COMPLETE:
                self._running.append(event)
                return event
        return None
