"""A device at work for one context. The scheduler decides; a back end only executes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from clq.devices.work import Allocation, Work
from clq.events.loop import Blocker
from clq.events.runner import Halt, Outcome

__all__ = ["Backend", "Completion", "Halt", "Report"]

# A ticket, its outcome, and when the work started and ended, by time.monotonic_ns.
Completion: TypeAlias = tuple[int, Outcome, int, int]
# Takes each ticket exactly once, once nothing touches its memory, and after those it was submitted after.
# Call it on the loop's thread, and never from inside `submit` or `cancel`, both of which it may call.
Report: TypeAlias = Callable[[Iterable[Completion]], None]


class Backend(ABC):
    """One thread at a time calls these methods, and only `abort` and `close` may block.

    Under clq.blocking that need not be trio's thread: see `loop.trio_entry`.
    """

    # Whether its allocations are HostMemory, so that buffers need not move.
    shares_host_memory = False
    # Whether it skips work behind work that did not succeed. If not, nothing is submitted after a
    # launch that can fault, and `cancel` must not stop work that other work was submitted after.
    skips = False
    # Whether it takes a Batch.
    batches = False

    def allocate(self, nbytes: int) -> Allocation:
        """At least one byte, on a device that does not share the host's memory. Raises Error (-4)."""
        raise NotImplementedError

    @abstractmethod
    def submit(self, work: Work, after: Sequence[int]) -> int:
        """Runs `work` after the tickets in `after`, none of which has been reported. Returns its ticket.

        An Error that it raises fails the command. The caller keeps the work and its memory alive.
        """

    @abstractmethod
    def cancel(self, ticket: int) -> bool:
        """Asks the work to stop; True if it has not started and never will. It is reported either way."""

    @abstractmethod
    def has_started(self, ticket: int) -> bool:
        """Whether the work is known to have begun."""

    @abstractmethod
    async def serve(self) -> None:
        """Reports completions until it is cancelled, as a trio task. After an exception it is run again."""

    @abstractmethod
    def abort(self) -> None:
        """Stops all work, and blocks until none touches memory. None of it is reported.

        An exception may have cut any call short, this one too, so it must ask the device itself.
        """

    def close(self) -> None:
        """Aborts, and lets go of the device. `serve` has ended. A second call does nothing."""
        self.abort()

    def poll(self) -> None:  # noqa: B027
        """Reports now what has completed, if that is cheap."""

    def spin_wait(self) -> bool:
        """A task is about to sleep until a report. Spins briefly instead; True if it reported something."""
        return False

    def blocker(self, ticket: int) -> Blocker | None:
        """See `Runner.blocker`."""
        return None
