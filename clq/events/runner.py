"""What carries commands out."""

from abc import ABC, abstractmethod
from enum import Enum

from clq.events.event import Event


class Halt(Enum):
    SKIPPED = "skipped"  # it never started, because work that it was submitted after did not succeed
    STOPPED = "stopped"  # on request


class Runner(ABC):
    """Takes commands by giving each a ticket, and gives them back through `Scheduler.complete`."""

    name = "the host"  # for pictures

    @abstractmethod
    def start(self, event: Event) -> None:
        """Takes the command if it can. It is offered again whenever one of its dependencies moves on."""

    @abstractmethod
    def stop(self, event: Event) -> bool:
        """Asks a command that it has taken to stop. True if that has not started, and never will."""

    @abstractmethod
    def is_busy(self) -> bool:
        """Whether it has a command that will end with no help from the user."""

    def has_started(self, event: Event) -> bool:
        """For a runner that does not set the status to RUNNING itself."""
        return False

    def poll(self) -> None:  # noqa: B027
        """Gives back now what has completed, if that is cheap."""

    def linger(self) -> bool:
        """Spins briefly for a completion; True if one came."""
        return False
