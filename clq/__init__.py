"""clq: an async task-graph engine for OpenCL kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

from clq.version import __version__ as __version__

if TYPE_CHECKING:
    from clq import blocking as blocking
    from clq import dask as dask
    from clq import driver as driver
    from clq.context import Context, open_context
    from clq.devices.device import Device
    from clq.devices.specs import get_devices
    from clq.errors import (
        BuildError,
        CommandCancelled,
        Error,
        ErrorCode,
        HostError,
        KernelFault,
        KernelWarning,
        OutOfBoundsWarning,
        RaceError,
        RaceWarning,
        UninitializedWarning,
    )
    from clq.events.event import Event, EventStatus, Profile, UserEvent
    from clq.events.waiting import wait_all, wait_any
    from clq.memory.buffer import Buffer
    from clq.memory.image import Image, Sampler
    from clq.program import BuildStatus, Kernel, KernelInfo, Program
    from clq.program.signature import Parameter, Signature
    from clq.queue.arguments.converters import Local
    from clq.queue.graphs.graph import Graph
    from clq.queue.graphs.node import Node
    from clq.queue.queue import Queue
    from clq.queue.requests.base import Param
    from clq.queue.requests.host import Reads, Writes

__all__ = [
    "Buffer",
    "BuildError",
    "BuildStatus",
    "CommandCancelled",
    "Context",
    "Device",
    "Error",
    "ErrorCode",
    "Event",
    "EventStatus",
    "Graph",
    "HostError",
    "Image",
    "Kernel",
    "KernelFault",
    "KernelInfo",
    "KernelWarning",
    "Local",
    "Node",
    "OutOfBoundsWarning",
    "Param",
    "Parameter",
    "Profile",
    "Program",
    "Queue",
    "RaceError",
    "RaceWarning",
    "Reads",
    "Sampler",
    "Signature",
    "UninitializedWarning",
    "UserEvent",
    "Writes",
    "get_devices",
    "open_context",
    "wait_all",
    "wait_any",
]

# Names are resolved on first use, because the compiler's process imports this package and needs none.
_HOMES = (
    "errors",
    "events.event",
    "events.waiting",
    "devices.specs",
    "memory.image",
    "program.signature",
    "queue.arguments.converters",
    "program",
    "queue.requests.base",
    "queue.requests.host",
    "queue.graphs.graph",
    "context",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("blocking", "dask", "driver"):
            return import_module(f"clq.{name}")
        for home in _HOMES if name in __all__ else ():
            module = import_module(f"clq.{home}")
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'clq' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
