"""What carries commands out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any, Literal, TypeAlias

from clq.errors import Error
from clq.events.command import Command
from clq.events.event import Event
from clq.events.loop import Blocker


class Halt(Enum):
    """Why work ended with neither success nor an error of its own."""

    SKIPPED = "skipped"  # it never started, because work that it was submitted after did not succeed
    STOPPED = "stopped"  # on request


Outcome: TypeAlias = Error | Halt | Literal[0] | None  # None or 0 for success


class Runner(ABC):
    """Takes commands by giving each a ticket, and gives them back through `Scheduler.complete`."""

    name = "the host"  # for pictures
    # How many of a command's dependencies may be unfinished when it is submitted. It has those too.
    max_chained = 0

    @abstractmethod
    def submit(self, event: Event, command: Command, after: Sequence[Any]) -> Any:
        """Returns a ticket, or None to be offered the command again when a dependency moves on.

        `after` holds the tickets of its unfinished dependencies. An Error that it raises fails the command.
        """

    @abstractmethod
    def cancel(self, ticket: Any) -> bool:
        """Asks a command that it has taken to stop. True if that has not started, and never will."""

    @abstractmethod
    def abort(self) -> Collection[Event]:
        """Stops all its commands, whatever state an exception has left it in, and gives none of them back.

        The exceptions are those that it returns, which cannot be stopped at once and come back as usual.
        """

    @abstractmethod
    def is_busy(self) -> bool:
        """Whether it has a command that will end with no help from the user."""

    def has_started(self, ticket: Any) -> bool:
        """For a runner that does not call `Scheduler.started`."""
        return False

    def poll(self) -> None:  # noqa: B027
        """Gives back now what has completed, if that is cheap."""

    def spin_wait(self) -> bool:
        """Spins briefly for a completion; True if one came."""
        return False

    def blocker(self, ticket: Any) -> Blocker | None:
        """A sleep that the device itself ends when the command has ended. The caller then polls."""
        return None
