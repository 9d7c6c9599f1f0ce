"""Work that waits for a build."""

from abc import ABC, abstractmethod

from clq.devices.work import Work
from clq.events.event import Event
from clq.memory.storage import Access


class Deferred(ABC):
    """Work that can be made only once some builds are over."""

    __slots__ = ()

    @abstractmethod
    def is_ready(self) -> bool:
        """Whether they have all succeeded."""

    @abstractmethod
    def builds(self) -> list[Event]:
        """Starts them, as nodes that never fail."""

    @abstractmethod
    async def await_builds(self) -> None:
        """Starts them and waits, outside the graph."""

    @abstractmethod
    def resolve(self, accesses: list[Access]) -> Work:
        """Adds to `accesses` what only the code shows. Raises the Error of a build that failed."""
