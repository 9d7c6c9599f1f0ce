"""Building, compiling and linking."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from clq.compiler.frontend import UnitKind
from clq.compiler.frontend.options import parse_link_options
from clq.driver import reports
from clq.driver.api.contexts import check_callback
from clq.driver.api.devices import check_devices
from clq.driver.api.pointers import invalid, read_list, read_text, write_uint
from clq.driver.state.callbacks import OBJECT_CALLBACK
from clq.driver.state.context import Context
from clq.driver.state.program import Program
from clq.errors import BuildError, Error, ErrorCode
from clq.program import BuildStatus


def clBuildProgram(
    program: Program, count: int, devices: int, options: int, callback: int, user_data: int
) -> None:
    check_devices(devices, count, optional=True)
    check_callback(callback, user_data)
    if program.is_linked:
        raise Error(ErrorCode.INVALID_OPERATION, "a program that clLinkProgram made needs no build")
    with _building(program, callback, user_data):
        if program.source is None and program.kind and program.kind is not UnitKind.EXECUTABLE:
            problem = f"the binary is a compiled {program.kind.value}; link it, with clLinkProgram"
            program.refuse(read_text(options), ErrorCode.INVALID_BINARY, problem)
        program.build(read_text(options), UnitKind.EXECUTABLE)


def clCompileProgram(
    program: Program,
    count: int,
    devices: int,
    options: int,
    header_count: int,
    headers: int,
    header_names: int,
    callback: int,
    user_data: int,
) -> None:
    check_devices(devices, count, optional=True)
    check_callback(callback, user_data)
    included = _read_headers(header_count, headers, header_names)
    if program.source is None:
        raise Error(ErrorCode.INVALID_OPERATION, "only a program made from source can be compiled")
    with (
        _building(program, callback, user_data),
        _codes(ErrorCode.INVALID_COMPILER_OPTIONS, ErrorCode.COMPILE_PROGRAM_FAILURE),
    ):
        program.build(read_text(options), UnitKind.OBJECT, included)


def _read_headers(count: int, headers: int, names: int) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    lists = read_list(headers, count, "input_headers"), read_list(names, count, "header_include_names")
    for address, pointer in zip(*lists, strict=True):
        name, source = os.fsdecode(read_text(pointer)), Program.at(address).source
        if not name or PurePath(name).anchor:
            raise invalid(f"a header's name is a relative path, not {name!r}")
        if source is None:
            raise Error(ErrorCode.INVALID_OPERATION, f"the header {name!r} is not a program made from source")
        found.setdefault(name, source)
    return found


def clLinkProgram(
    context: Context,
    count: int,
    devices: int,
    options: int,
    part_count: int,
    part_list: int,
    callback: int,
    user_data: int,
    status: int,
) -> Program:
    check_devices(devices, count, optional=True)
    check_callback(callback, user_data)
    parts = list(map(Program.at, read_list(part_list, part_count, "input_programs")))
    if not parts:
        raise invalid("there are no programs to link")
    for number, part in enumerate(parts):
        if part.context is not context:
            raise Error(ErrorCode.INVALID_PROGRAM, f"program {number} belongs to another context")
        if part.status is BuildStatus.IN_PROGRESS or part.kind not in (UnitKind.OBJECT, UnitKind.LIBRARY):
            problem = f"program {number} is not a compiled object or a library; clCompileProgram makes one"
            raise Error(ErrorCode.INVALID_OPERATION, problem)
    codes = ErrorCode.INVALID_LINKER_OPTIONS, ErrorCode.LINK_PROGRAM_FAILURE
    with _codes(*codes):
        parse_link_options(os.fsdecode(read_text(options)))
    program = Program(context)
    try:
        with _building(program, callback, user_data), _codes(*codes):
            program.link(read_text(options), parts)
    except Error as error:  # The host gets the program all the same, for its log.
        reports.report(f"clLinkProgram: {error}", context)
        write_uint(status, reports.standard_code(error.code))
    return program


@contextmanager
def _building(program: Program, callback: int, user_data: int) -> Iterator[None]:
    """The build is over when the call returns, so its callback comes before that."""
    if program.kernels:
        problem = f"the program cannot be built again while it has kernels, and it has {len(program.kernels)}"
        raise Error(ErrorCode.INVALID_OPERATION, problem)
    if not program.building.acquire(blocking=False):
        raise Error(ErrorCode.INVALID_OPERATION, "another thread is building the program")
    try:
        yield
    finally:
        program.building.release()
        if callback:
            OBJECT_CALLBACK(callback)(program.handle, user_data)


@contextmanager
def _codes(for_options: ErrorCode, for_failure: ErrorCode) -> Iterator[None]:
    """Compiling and linking have codes of their own for what a build calls -43 and -11."""
    try:
        yield
    except Error as error:
        if isinstance(error, BuildError):
            raise Error(for_failure, reports.detail(error)) from None
        if error.code is ErrorCode.INVALID_BUILD_OPTIONS:
            raise Error(for_options, reports.detail(error)) from None
        raise
