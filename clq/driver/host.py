"""Connects the driver's library to Python, and keeps every exception from crossing into C."""

import atexit
import re
from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from traceback import extract_tb
from types import TracebackType

from clq.driver import api, library, reports
from clq.driver.binding import binding
from clq.driver.entries import ENTRIES, Entry, Type
from clq.driver.state import collector, runtime
from clq.driver.state.objects import Object, bad_handle
from clq.errors import Error, ErrorCode


def start(path: str, is_embedded: bool, key: str) -> None:
    if key != library.key():
        raise RuntimeError(f"{path} belongs to another version of clq; run `clq driver install` again")
    binding.load(path, is_embedded)
    functions = api_functions()
    for number, entry in enumerate(ENTRIES):
        binding.library.clq_connect(number, functions.get(entry.name) or _only_in_c(entry))
    binding.library.clq_started(_failed, _refused, _stop)
    if not is_embedded:
        atexit.register(_stop)
        collector.guard()


def api_functions() -> dict[str, Callable[..., object]]:
    modules = (import_module(each.name) for each in iter_modules(api.__path__, f"{api.__name__}."))
    return {
        name: each for module in modules for name, each in vars(module).items() if re.match("cl[A-Z]", name)
    }


def _only_in_c(entry: Entry) -> Callable[..., None] | None:
    """C passes such a call on only if it is wrong, and a bad handle does not get this far."""
    return _released_too_often if entry.handler == "release" else None


def _released_too_often(released: Object) -> None:
    raise Error(released.invalid, f"this {released.noun} has been released more often than it was retained")


def _refused(type: int, address: int) -> None:
    raise bad_handle(Type(type), address)


def _failed(function: str, subject: object, raised: BaseException, traceback: TracebackType | None) -> int:
    """The status of a call that raised."""
    if isinstance(raised, runtime.Interrupted) or not isinstance(raised, Exception):
        binding.library.clq_raise_in_host(raised.__cause__ if isinstance(raised, Exception) else raised)
        return ErrorCode.OUT_OF_RESOURCES
    error = raised if isinstance(raised, Error) else _unforeseen(raised, traceback)
    if not isinstance(error, reports.Probe):
        reports.report(f"{function}: {error}", subject.context if isinstance(subject, Object) else None)
    return reports.standard_code(error.code)


def _unforeseen(raised: Exception, traceback: TracebackType | None) -> Error:
    if isinstance(raised, MemoryError):
        return Error(ErrorCode.OUT_OF_HOST_MEMORY, "there is no memory left")
    if isinstance(raised, RuntimeError | OSError):  # a fork, the exit, or a shortage
        return Error(ErrorCode.OUT_OF_RESOURCES, str(raised))
    place = "".join(f" at {frame.filename}:{frame.lineno}" for frame in extract_tb(traceback)[-1:])
    return Error(ErrorCode.OUT_OF_RESOURCES, f"internal error in clq: {raised!r}{place}")


def _stop() -> None:
    with collector.paused():  # A finalizer's unmap would fail now, and PyOpenCL aborts if it does.
        reports.hush()
        try:
            runtime.close()
        finally:
            binding.library.clq_ended()
