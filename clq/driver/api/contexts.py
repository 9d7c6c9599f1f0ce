"""Contexts."""

from clq.driver.api import queries
from clq.driver.api.devices import check_devices
from clq.driver.api.pointers import invalid, read_properties, require
from clq.driver.api.queries import Queries, always, handle, uint, words
from clq.driver.binding import binding
from clq.driver.entries import Type
from clq.driver.reports import Probe
from clq.driver.state.context import Context
from clq.driver.state.device import the_device
from clq.driver.state.objects import bad_handle
from clq.errors import Error, ErrorCode

_PLATFORM, _INTEROP_USER_SYNC = 0x1084, 0x1085


def clCreateContext(properties: int, count: int, devices: int, callback: int, user_data: int) -> Context:
    given = _read_properties(properties)
    check_callback(callback, user_data)
    check_devices(devices, count, optional=False)
    return _create(given, callback, user_data)


def clCreateContextFromType(properties: int, types: int, callback: int, user_data: int) -> Context:
    given = _read_properties(properties)
    check_callback(callback, user_data)
    if code := binding.library.clq_match_device(types):
        raise Probe(ErrorCode(code), f"no device has the type {types:#x}")
    return _create(given, callback, user_data)


def check_callback(callback: int, user_data: int) -> None:
    if user_data and not callback:
        raise invalid("user_data is given without a callback")


def _read_properties(pointer: int) -> list[int]:
    found, given = read_properties(pointer, (_PLATFORM, _INTEROP_USER_SYNC), ErrorCode.INVALID_PROPERTY)
    if found.get(_PLATFORM, binding.platform) != binding.platform:
        raise bad_handle(Type.PLATFORM, found[_PLATFORM])
    if found.get(_INTEROP_USER_SYNC, 0) not in (0, 1):
        raise Error(ErrorCode.INVALID_PROPERTY, "CL_CONTEXT_INTEROP_USER_SYNC is CL_TRUE or CL_FALSE")
    return given


def _create(properties: list[int], callback: int, user_data: int) -> Context:
    device = the_device()
    if not device.core.available:
        raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, f"{device.core.spec!r} only builds, and runs no commands")
    return Context(device, properties, callback, user_data)


def clSetContextDestructorCallback(context: Context, callback: int, user_data: int) -> None:
    context.destructors.append((require(callback, "the callback"), user_data))


clGetContextInfo = Queries[Context](
    {
        0x1081: lambda context: handle(context.device),  # DEVICES
        0x1082: lambda context: words(context.properties),
        0x1083: always(uint(1)),  # NUM_DEVICES
    },
    varying={0x1080: queries.references},
).answer
