"""What the scheduler needs to know of a command."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from clq.errors import Error

if TYPE_CHECKING:
    from clq.events.event import Event
    from clq.events.runner import Runner


class Fence(Enum):
    """With no `wait_for`, these wait for all earlier commands. All later ones wait for a barrier."""

    MARKER = "marker"
    BARRIER = "barrier"


class Command:
    """Work that has been validated and has captured its arguments.

    It has no place in a graph, so a replay can commit it many times. Its event holds it until that is
    done, and so keeps its memory alive. This base does nothing, and completes after its dependencies.
    """

    runner: Runner | None = None
    work: Any = None  # in the runner's own terms; None until its builds are over
    accesses: Iterable[Any] = ()
    result: Any = None
    error: Error | None = None  # what was wrong with its arguments
    staged_bytes = 0  # of the copies that it holds
    fence: Fence | None = None
    follows_pointers = False  # It may touch buffers that are not among its accesses.
    only_commits = False  # other commands, which then make its accesses

    def __init__(self, name: str, result: Any = None) -> None:
        self.name, self.result = name, result

    def builds(self) -> Sequence[Event]:
        """Starts the builds that it needs, as events that never fail."""
        return ()

    async def await_builds(self) -> None:
        """Starts them and waits, outside the graph."""

    def for_replay(self) -> Command:
        """Itself, or a copy if its work holds for one commit only."""
        return self

    def publish(self) -> None:
        """Before any command of its batch is resolved: makes known what the others may need of it."""

    def resolve(self) -> None:
        """Sets `work`, once its builds are over. Raises the Error of one that failed."""

    def round_ends(self) -> Sequence[int]:
        """If it has run and repeats, the times at which its rounds ended."""
        return ()


class Marker(Command):
    """A command with no work, which completes after its dependencies."""

    def __init__(self, fence: Fence = Fence.MARKER) -> None:
        self.name, self.fence = fence.value, fence


class Barrier(Marker):
    """A marker that all later commands of its queue wait for."""

    def __init__(self) -> None:
        super().__init__(Fence.BARRIER)
