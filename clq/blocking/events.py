"""Events, and the waits for them."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import clq
from clq.blocking.facade import Attribute, Facade, behind, locked
from clq.events import queries, waiting
from clq.events.event import check_callback
from clq.events.loop.base import here
from clq.events.loop.on_threads import call, run


class Event(Facade[clq.Event]):
    """A command that has been enqueued."""

    __slots__ = ()
    label = Attribute[str | None]()
    status = Attribute[int]()
    done = Attribute[bool]()
    profile = Attribute[clq.Profile]()
    exception = locked(clq.Event.exception)
    cancel = locked(clq.Event.cancel)

    def wait(self, timeout: float | None = None) -> Any:
        """Returns the command's result, or raises its error. A TimeoutError or Ctrl-C ends only the wait."""
        if here.loop or here.trio_entry:  # in a callback, which may ask for the result
            if error := self.exception():
                raise error
            if self.done:
                return queries.result_of(self._async)
        return run(self._async.wait(), None if timeout is None or self.done else timeout)

    def add_done_callback(self, function: Callable[[Self], object]) -> None:
        """Calls `function(event)` once it has completed or failed, or now if it has. It must not wait."""
        check_callback(function)
        call(self._async.add_done_callback, lambda _: function(self))

    def __eq__(self, other: object) -> bool:
        return self._async is behind(other)

    def __hash__(self) -> int:
        return hash(self._async)


class UserEvent(Event):
    """An event that the application sets."""

    __slots__ = ()
    complete = locked(clq.UserEvent.complete)
    fail = locked(clq.UserEvent.fail)


def wait_all(events: Iterable[Event]) -> list[Any]:
    """Waits for all the events. Returns their results, or raises the error of the first that failed."""
    return run(waiting.wait_all([each._async for each in _listed(events)]))


def wait_any(events: Iterable[Event]) -> Event:
    """The first of the events that is done, whether it succeeded or not."""
    facades = {each._async: each for each in _listed(events)}
    return facades[run(waiting.wait_any(facades))]


def _listed(events: Iterable[Event]) -> list[Event]:
    """To wait here for an event of the async API would block the loop that it needs."""
    listed = list(events)
    for event in listed:
        if not isinstance(event, Event):
            raise TypeError(f"clq.blocking waits for its own events, not for {event!r}")
    return listed
