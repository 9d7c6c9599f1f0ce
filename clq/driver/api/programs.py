"""Programs: making them, and what they say of themselves."""

import ctypes

from clq.compiler.frontend import UnitKind
from clq.driver.api import queries
from clq.driver.api.devices import check_devices
from clq.driver.api.pointers import invalid, read_words, require, write_uint, write_words
from clq.driver.api.queries import Queries, always, check_room, handle, sint, text, uint, word
from clq.driver.state.context import Context
from clq.driver.state.device import Device
from clq.driver.state.program import Program
from clq.errors import Error, ErrorCode
from clq.program import BuildStatus

_BINARIES = 0x1166
_BINARY_TYPES = {None: 0, UnitKind.OBJECT: 1, UnitKind.LIBRARY: 2, UnitKind.EXECUTABLE: 4}
_WHY_NOT_EXECUTABLE = {
    BuildStatus.NONE: "the program has not been built; call clBuildProgram first, also for a binary",
    BuildStatus.ERROR: "the program's build failed; CL_PROGRAM_BUILD_LOG says why",
    BuildStatus.IN_PROGRESS: "the program is being built",
    BuildStatus.SUCCESS: "the program is an object or a library; link it, with clLinkProgram",
}


def clCreateProgramWithSource(context: Context, count: int, strings: int, lengths: int) -> Program:
    if not count:
        raise invalid("count is 0")
    pointers = read_words(require(strings, "strings"), count)
    if not all(pointers):
        raise invalid(f"strings[{pointers.index(0)}] is NULL")
    sizes = read_words(lengths, count) if lengths else [0] * count
    pieces = (ctypes.string_at(pointer, size or -1) for pointer, size in zip(pointers, sizes, strict=True))
    # Hosts often count a string's terminator in its length.
    return Program(context, source=b"".join(piece.rstrip(b"\0") for piece in pieces))


def clCreateProgramWithBinary(
    context: Context, count: int, devices: int, lengths: int, binaries: int, statuses: int
) -> Program:
    check_devices(devices, count, optional=False)
    sizes = read_words(require(lengths, "lengths"), count)
    pointers = read_words(require(binaries, "binaries"), count)
    programs, errors = [], []
    for number, (size, pointer) in enumerate(zip(sizes, pointers, strict=True)):
        code = 0
        try:
            if not (size and pointer):
                raise invalid(f"binary {number} is NULL, or its length is 0")
            programs.append(Program(context, binary=ctypes.string_at(pointer, size)))
        except Error as error:
            errors.append(error.with_traceback(None))
            code = error.code
        write_uint(statuses and statuses + 4 * number, code)
    if errors:
        raise errors.pop(0)
    return programs[0]


def clCreateProgramWithBuiltInKernels(context: Context, count: int, devices: int, names: int) -> Program:
    check_devices(devices, count, optional=False)
    raise invalid("clq has no built-in kernels")


def executable(program: Program) -> Program:
    if not program.is_executable:
        raise Error(ErrorCode.INVALID_PROGRAM_EXECUTABLE, _WHY_NOT_EXECUTABLE[program.status])
    return program


def _never(program: Program) -> bytes:
    executable(program)
    return uint(0)


_PROGRAM = Queries[Program](
    {
        0x1161: queries.context,
        0x1162: always(uint(1)),  # NUM_DEVICES
        0x1163: lambda program: handle(program.context.device),
        0x1169: always(b""),  # IL
    },
    varying={
        0x1160: queries.references,
        0x1164: lambda program: text(program.source or b""),  # It is constant, but may be large.
        0x1165: lambda program: word(len(program.binary())),
        0x1167: lambda program: word(len(executable(program).kernel_names)),
        0x1168: lambda program: text(";".join(executable(program).kernel_names)),
        0x116A: _never,  # SCOPE_GLOBAL_CTORS_PRESENT
        0x116B: _never,  # SCOPE_GLOBAL_DTORS_PRESENT
    },
)


def clGetProgramInfo(program: Program, name: int, room: int, value: int, size_out: int) -> bytes | None:
    if name != _BINARIES:
        return _PROGRAM.answer(program, name, room, value, size_out)
    list_bytes = ctypes.sizeof(ctypes.c_void_p)  # Here the value is a list of places to write to.
    if value:
        check_room(name, list_bytes, room)
        if place := read_words(value, 1)[0]:
            binary = program.binary()
            ctypes.memmove(place, binary, len(binary))
    write_words(size_out, [list_bytes])
    return None


_BUILD = Queries[Program](
    {},
    varying={
        0x1181: lambda program: sint(program.status),
        0x1182: lambda program: text(program.options),
        0x1183: lambda program: text(program.log),
        0x1184: lambda program: uint(_BINARY_TYPES[program.kind]),
        0x1185: lambda program: word(program.declarations.variable_bytes() if program.is_executable else 0),
    },
)


def clGetProgramBuildInfo(program: Program, device: Device, *query: int) -> bytes | None:
    return _BUILD.answer(program, *query)
