"""clq as an OpenCL driver, for programs that use the C API. docs/driver.md is its manual."""

import os
import sys
from contextlib import suppress
from typing import Protocol

from clq.errors import Error, ErrorCode

__all__ = ["enable", "wait"]


class _HasAddress(Protocol):
    @property
    def int_ptr(self) -> int: ...


def enable() -> None:
    """Makes clq the only platform of this process and its children. Call it before PyOpenCL asks for any."""
    from clq.driver import library

    library.select(os.environ)
    library.provide_loader()
    if (pyopencl := sys.modules.get("pyopencl")) is None:
        return
    with suppress(pyopencl.Error):  # It found no platform.
        if any(platform.name == "clq" for platform in pyopencl.get_platforms()):
            return
    problem = "PyOpenCL does not list clq; it looks for drivers only once, so call clq.driver.enable() first"
    raise Error(ErrorCode.INVALID_OPERATION, f"{problem} (on Windows, before `import pyopencl`)")


async def wait(event: _HasAddress | int) -> None:
    """Waits for a PyOpenCL event, or a cl_event's address, under trio or asyncio.

    Raises the clq.Error of a failure. Cancelling it cancels the command.
    """
    from clq.driver import awaiting

    await awaiting.wait(event if isinstance(event, int) else event.int_ptr)
