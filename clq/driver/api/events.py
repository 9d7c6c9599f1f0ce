"""Events: waiting, user events, callbacks and profiling."""

from collections.abc import Callable

from clq.driver.api import queries
from clq.driver.api.pointers import invalid, read_list, require
from clq.driver.api.queries import Queries, handle, sint, uint, word
from clq.driver.state.context import Context
from clq.driver.state.event import Event, UserEvent, wait_for
from clq.driver.state.queue import PROFILING
from clq.errors import Error, ErrorCode
from clq.events.event import COMPLETE, RUNNING, SUBMITTED


def read_events(count: int, pointer: int) -> list[Event]:
    events = list(map(Event.at, read_list(pointer, count, "event_list")))
    if not events:
        raise invalid("event_list is empty")
    return events


def clWaitForEvents(count: int, pointer: int) -> None:
    events = read_events(count, pointer)
    for event in events:
        if event.context is not events[0].context:
            raise Error(ErrorCode.INVALID_CONTEXT, "the events belong to different contexts")
    wait_for(events)


def clCreateUserEvent(context: Context) -> Event:
    return UserEvent(context)


def clSetUserEventStatus(event: Event, status: int) -> None:
    if not isinstance(event, UserEvent):
        raise Error(
            ErrorCode.INVALID_EVENT, "the event is a command's, and only clCreateUserEvent's can be set"
        )
    if status > COMPLETE:
        raise invalid(f"a user event is set to CL_COMPLETE or to a negative status, not to {status}")
    event.set(status)


def clSetEventCallback(event: Event, status: int, callback: int, user_data: int) -> None:
    if status not in (SUBMITTED, RUNNING, COMPLETE):
        raise invalid(f"a callback is for CL_SUBMITTED, CL_RUNNING or CL_COMPLETE, not for {status}")
    event.add_callback(status, require(callback, "the callback"), user_data)


clGetEventInfo = Queries[Event](
    {},  # An event is seldom asked anything twice.
    varying={
        0x11D0: lambda event: handle(event.queue),
        0x11D1: lambda event: uint(event.command_type),
        0x11D2: queries.references,
        0x11D3: lambda event: sint(event.status),
        0x11D4: queries.context,
    },
).answer


def _time(stage: int) -> Callable[[Event], bytes]:
    def answer(event: Event) -> bytes:
        if event.queue is None:
            problem = "a user event has no times"
        elif not event.queue.flags & PROFILING:
            problem = "the queue was made without CL_QUEUE_PROFILING_ENABLE"
        elif (status := event.status) != COMPLETE:
            problem = (
                "the command failed" if status < COMPLETE else "the command is not complete; wait for it"
            )
        else:
            return word(event.times[stage])
        raise Error(ErrorCode.PROFILING_INFO_NOT_AVAILABLE, problem)

    return answer


# Queued, submitted, started, ended and complete. With no child kernels, the last two are the same.
clGetEventProfilingInfo = Queries[Event](
    {}, varying={name: _time(stage) for name, stage in enumerate((0, 1, 2, 3, 3), 0x1280)}
).answer
