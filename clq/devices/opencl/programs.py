"""A program inside a driver. All of this runs off the event loop.

`pyopencl.Program` adds options, warnings and a cache of its own, so this uses the C API.
"""

import ctypes
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

import pyopencl as cl

from clq.devices.opencl import driver
from clq.devices.opencl.kernel import DriverKernel
from clq.errors import BuildError, Error, ErrorCode
from clq.system import fork
from clq.system.gate import COMPILERS
from clq.system.process import CompilerDied, is_transient
from clq.system.shortage import shortage_in

_BAD_CODE = (
    ErrorCode.BUILD_PROGRAM_FAILURE,
    ErrorCode.COMPILE_PROGRAM_FAILURE,
    ErrorCode.LINK_PROGRAM_FAILURE,
)
_BAD_OPTIONS = (
    ErrorCode.INVALID_BUILD_OPTIONS,
    ErrorCode.INVALID_COMPILER_OPTIONS,
    ErrorCode.INVALID_LINKER_OPTIONS,
)
_SOURCE_ERROR = re.compile(r"\d+[:)] ?error|error: .*:\d+:\d+|undefined|multiply defined", re.IGNORECASE)

# Apart from clq's own compilers, since a driver's build cannot be stopped and may never give its slot back.
_builds = threading.Semaphore(COMPILERS.slots)


class Handle:
    """A cl_program, which is released with this object."""

    def __init__(self, address: int) -> None:
        self.pointer = c_void_p(address)
        weakref.finalize(self, driver.API.clReleaseProgram, self.pointer).atexit = False

    def ask(self, query: Callable[..., int], *question: object) -> bytes:
        return driver.ask(query, self.pointer, *question, failing="the driver did not describe the program")


class DriverProgram:
    """It is built when first needed, and again only after a failure that may pass."""

    def __init__(self, device: cl.Device, make: Callable[[], Handle]) -> None:
        self.device, self._make = device, make
        self._lock = threading.Lock()
        self._made: Handle | Error | None = None

    def handle(self) -> Handle:
        with fork.allowed(), self._lock:  # A child cannot use the driver anyway.
            made = self._made
            if made is None:
                try:
                    with _builds:
                        made = self._make()
                except (Error, cl.Error) as error:
                    made = driver.explained(error, "the program")
                if not (isinstance(made, Error) and is_transient(made)):
                    self._made = made
        if isinstance(made, Error):
            raise made.with_traceback(None)
        return made

    @property
    def log(self) -> str:
        return _log(self.handle(), self.device)

    def kernel(self, name: str) -> DriverKernel:
        return DriverKernel(self.handle().pointer, self.device, name, self.log)

    def kernel_names(self) -> list[str]:
        names = self.handle().ask(driver.API.clGetProgramInfo, int(cl.program_info.KERNEL_NAMES))
        return names.rstrip(b"\0").decode().split(";")

    def binary(self) -> bytes:
        size = c_size_t()
        self._query(cl.program_info.BINARY_SIZES, size)
        code = ctypes.create_string_buffer(size.value)
        self._query(cl.program_info.BINARIES, c_void_p(ctypes.addressof(code)))
        return code.raw

    def _query(self, what: int, answer: c_size_t | c_void_p) -> None:
        program, size = self.handle().pointer, c_size_t(ctypes.sizeof(answer))
        if status := driver.API.clGetProgramInfo(program, int(what), size, byref(answer), None):
            raise driver.failure(status, "the driver gave no binary of the program")


def from_source(device: cl.Device, text: bytes, options: bytes, *, as_object: bool) -> Handle:
    program = _create(driver.API.clCreateProgramWithSource, device, 1, *_spans(text))
    if as_object:
        return _build(driver.API.clCompileProgram, program, device, options, 0, None, None)
    return _build(driver.API.clBuildProgram, program, device, options)


def from_binary(device: cl.Device, code: bytes, *, executable: bool) -> Handle:
    codes, sizes = _spans(code)
    program = _create(driver.API.clCreateProgramWithBinary, device, 1, _listed(device), sizes, codes, None)
    return _build(driver.API.clBuildProgram, program, device, b"") if executable else program


def link(device: cl.Device, parts: Sequence[Handle], options: bytes) -> Handle:
    context, status = c_void_p(driver.context_of(device).int_ptr), c_int()
    inputs = (c_void_p * len(parts))(*(part.pointer for part in parts))
    address = driver.API.clLinkProgram(
        context, 0, None, options, len(parts), inputs, None, None, byref(status)
    )
    if status.value:
        raise _build_error(status.value, _log(Handle(address), device) if address else "", options)
    return Handle(address)


def _spans(data: bytes) -> tuple[object, object]:
    return byref(c_char_p(data)), byref(c_size_t(len(data)))


def _listed(device: cl.Device) -> object:
    return byref(c_void_p(device.int_ptr))


def _create(create: Callable[..., int], device: cl.Device, *arguments: object) -> Handle:
    status = c_int()
    address = create(c_void_p(driver.context_of(device).int_ptr), *arguments, byref(status))
    if status:
        raise driver.failure(status.value, "the driver did not take the program")
    return Handle(address)


def _build(
    build: Callable[..., int], program: Handle, device: cl.Device, options: bytes, *headers: object
) -> Handle:
    if status := build(program.pointer, 1, _listed(device), options, *headers, None, None):
        raise _build_error(status, _log(program, device), options)
    return program


def _log(program: Handle, device: cl.Device) -> str:
    log = program.ask(
        driver.API.clGetProgramBuildInfo, c_void_p(device.int_ptr), int(cl.program_build_info.LOG)
    )
    return log.rstrip(b"\0").decode(errors="replace").strip()  # It may quote the source, which is any bytes.


def _build_error(status: int, log: str, options: bytes) -> Error:
    if status in _BAD_CODE:
        # A driver's compiler reports its own troubles with the same status, but with no place in the source.
        if _SOURCE_ERROR.search(log):
            return BuildError(log)
        cause = log or "error: the driver refused the program, and gave no log"
        return shortage_in(log, "building in the driver") or CompilerDied(cause)
    if status in _BAD_OPTIONS:
        problem = f"the driver refused the options {options.decode(errors='replace')!r}"
        return Error(ErrorCode.INVALID_BUILD_OPTIONS, f"{problem}\n{log}".strip())
    return driver.failure(status, f"the driver did not build the program\n{log}".strip())
