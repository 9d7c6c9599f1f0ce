"""What all calls into a driver have in common."""

import ctypes
import inspect
import os
import threading
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pyopencl as cl

from clq.errors import Error, ErrorCode
from clq.system.opencl_loader import loader_of
from clq.system.shortage import shortage_behind

# PyOpenCL keeps the GIL, and so stops the event loop, in some calls that can take seconds. Those go through
# ctypes, to the loader that PyOpenCL is linked with.
API = loader_of(inspect.getfile(cl.Context))
API.clCreateContext.restype = API.clCreateKernel.restype = API.clLinkProgram.restype = c_void_p
API.clCreateProgramWithSource.restype = API.clCreateProgramWithBinary.restype = c_void_p

_LOADED_BY = os.getpid()
_contexts_lock = threading.Lock()
_contexts: dict[cl.Device, cl.Context] = {}
_suspects: set[cl.Context] = set()  # in which a command has failed
_SHORTAGES = (ErrorCode.OUT_OF_HOST_MEMORY, ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE)


def is_inherited() -> bool:
    """Whether the drivers were loaded before a fork, which leaves them without their threads."""
    return os.getpid() != _LOADED_BY


def check_process() -> None:
    if is_inherited():
        raise Error(
            ErrorCode.DEVICE_NOT_AVAILABLE,
            "OpenCL drivers do not survive a fork, and the parent process had loaded them;"
            " start this one with multiprocessing's 'spawn' or 'forkserver' method",
        )


def devices() -> list[cl.Device]:
    """Those of every driver that works. The first time, this loads the drivers and wakes their devices."""
    count = c_uint()
    if API.clGetPlatformIDs(0, None, byref(count)) or not count:
        return []
    found: list[cl.Device] = []
    for platform in cl.get_platforms():
        if platform.name == "clq":  # clq's own driver, whose devices are there without it
            continue
        if not API.clGetDeviceIDs(
            c_void_p(platform.int_ptr), c_uint64(cl.device_type.ALL), 0, None, byref(count)
        ):
            found += platform.get_devices()
    return found


def ask(query: Callable[..., int], *question: object, failing: str) -> bytes:
    """The answer of one of the API's `clGet...Info` functions."""
    size = c_size_t()
    query(*question, c_size_t(), None, byref(size))
    answer = ctypes.create_string_buffer(size.value)
    if status := query(*question, size, answer, None):
        raise failure(status, failing)
    return answer.raw


def printf_buffer_size(device: cl.Device) -> int:
    """PyOpenCL cannot ask for this. It is 0 before OpenCL 1.2."""
    size, what = c_size_t(), int(cl.device_info.PRINTF_BUFFER_SIZE)
    API.clGetDeviceInfo(c_void_p(device.int_ptr), what, c_size_t(ctypes.sizeof(size)), byref(size), None)
    return size.value


def context_of(device: cl.Device) -> cl.Context:
    """One for the process: a GPU's takes long to make, and holds much of its memory."""
    with _contexts_lock:
        if device not in _contexts:
            _contexts[device] = _create_context(device)
        return _contexts[device]


def note_failure(context: cl.Context) -> None:
    _suspects.add(context)


def drop_context_if_lost(device: cl.Device) -> None:
    """On some GPUs a fault kills the whole context. The next user then gets a new one."""
    with _contexts_lock:
        context = _contexts.get(device)
        if context is None or context not in _suspects:
            return
        try:
            _probe(context)
        except cl.Error as error:
            if error.code in _SHORTAGES:
                raise
            del _contexts[device]
        _suspects.discard(context)


def _probe(context: cl.Context) -> None:
    cl.enqueue_copy(cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4), bytes(4))


def _create_context(device: cl.Device) -> cl.Context:
    status = c_int()
    address = API.clCreateContext(None, 1, byref(c_void_p(device.int_ptr)), None, None, byref(status))
    if status:
        raise failure(status.value, f"the driver did not open {device.name}")
    return cl.Context.from_int_ptr(address, retain=False)


def failure(status: int, what: str) -> Error:
    """The Error for a driver's status, which may be one of the vendor's own."""
    try:
        return Error(ErrorCode(status), what)
    except ValueError:
        return Error(ErrorCode.OUT_OF_RESOURCES, f"{what}, with the driver's own code {status}")


def explained(error: Exception, subject: str) -> Error:
    """The Error for whatever a call into PyOpenCL has raised."""
    if isinstance(error, Error):
        return error.with_traceback(None)
    if not isinstance(error, cl.Error):
        unexpected = Error(ErrorCode.OUT_OF_RESOURCES, f"{subject}: PyOpenCL raised {error!r}")
        return shortage_behind(error, f"calling the driver for {subject}") or unexpected
    if isinstance(error.args[0], str):  # PyOpenCL's own checks give no status.
        return Error(ErrorCode.INVALID_VALUE, f"{subject}: {error}")
    return failure(error.code, f"{subject}: the driver refused {error.routine}")
