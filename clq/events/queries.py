"""What other packages may ask of an event. Nothing here changes it, polls a device or counts as seeing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clq.errors import Error
from clq.events.command import Command
from clq.events.event import COMPLETE, Event

if TYPE_CHECKING:
    from clq.events.failures import Failure
    from clq.events.scheduler import Scheduler


def describe(event: Event) -> str:
    return event._describe()


def scheduler_of(event: Event) -> Scheduler:
    return event._queue.scheduler


def command_of(event: Event) -> Command:
    """Only until it is done."""
    return event._command


def result_of(event: Event) -> object:
    return event._result


def status_of(event: Event) -> int:
    return event._status


def is_done(event: Event) -> bool:
    return event._status <= COMPLETE


def is_in_flight(event: Event) -> bool:
    """Whether a runner has it, and it may still touch memory."""
    return event._ticket is not None and event._status > COMPLETE


def cause_of(event: Event) -> Error | None:
    """The first failure that stopped it: its own, or one that it depended on."""
    return event._failure.error if event._status < COMPLETE and event._failure else None


def has_run(event: Event) -> bool:
    """Of a done event: whether it may have touched its memory."""
    return event._status == COMPLETE or event._started > 0


def failure_of(event: Event) -> Failure | None:
    return event._failure
