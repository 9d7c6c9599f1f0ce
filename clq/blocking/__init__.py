"""The same API without `await`, for scripts. It is safe from any thread.

Each class only passes its calls on to the async one of the same name. Buffers, images, devices and errors
are the async API's own.
"""

from clq.blocking.context import Context, open_context
from clq.blocking.events import Event, UserEvent, wait_all, wait_any
from clq.blocking.programs import Kernel, Program
from clq.blocking.queues import Graph, Queue

__all__ = [
    "Context",
    "Event",
    "Graph",
    "Kernel",
    "Program",
    "Queue",
    "UserEvent",
    "open_context",
    "wait_all",
    "wait_any",
]


def __dir__() -> list[str]:
    return list(__all__)
