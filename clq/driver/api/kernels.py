"""Kernels, their arguments, and what they say of themselves."""

import os
from typing import NamedTuple

from clq.compiler.frontend.declarations import Argument
from clq.compiler.signature import Kind, Parameter
from clq.driver import reports
from clq.driver.api import queries
from clq.driver.api.pointers import invalid, read_text, read_words, require, write_uint, write_words
from clq.driver.api.programs import executable
from clq.driver.api.queries import Queries, handle, text, uint, word, words
from clq.driver.state.device import Device
from clq.driver.state.image import Image
from clq.driver.state.kernel import Kernel
from clq.driver.state.memory import Buffer, MemoryFlags
from clq.driver.state.program import Program
from clq.driver.state.sampler import Sampler
from clq.errors import Error, ErrorCode

_HANDLE_BYTES = 8
_ADDRESS_QUALIFIERS = {Kind.GLOBAL: 0x119B, Kind.IMAGE: 0x119B, Kind.LOCAL: 0x119C, Kind.CONSTANT: 0x119D}
_PRIVATE = 0x119E
_ACCESS_QUALIFIERS = {"read_only": 0x11A0, "write_only": 0x11A1, "read_write": 0x11A2, "none": 0x11A3}
_TYPE_QUALIFIERS = {"const": 1, "restrict": 2, "volatile": 4}


def clCreateKernel(program: Program, name: int) -> Kernel:
    return Kernel(executable(program), os.fsdecode(read_text(require(name, "kernel_name"))))


def clCreateKernelsInProgram(program: Program, room: int, kernels: int, count: int) -> None:
    names = executable(program).kernel_names
    if kernels:
        if room < len(names):
            raise invalid(f"the program has {len(names)} kernels, and num_kernels is {room}")
        made = [Kernel(program, name) for name in names]
        write_words(kernels, [kernel.retained() for kernel in made])
    write_uint(count, len(names))


def clCloneKernel(kernel: Kernel) -> Kernel:
    return kernel.clone()


def clSetKernelArg(kernel: Kernel, index: int, size: int, value: int) -> None:
    """Judges what native/arguments.c does not find plainly right. That then stores the argument."""
    parameter = find_parameter(kernel, index)
    try:
        if parameter.kind is Kind.VALUE:
            _check_value(parameter, size, value)
        elif parameter.kind is Kind.LOCAL:
            _check_local(size, value)
        else:
            _check_object(kernel, index, size, value)
    except Error as error:
        raise Error(error.code, f"{kernel.describe(index)}: {reports.detail(error)}") from None


def find_parameter(kernel: Kernel, index: int) -> Parameter:
    signature = kernel.signature
    if index >= len(signature.parameters):
        declared = ", ".join(parameter.declaration for parameter in signature.parameters)
        raise Error(ErrorCode.INVALID_ARG_INDEX, f"{signature.name}({declared}) has no argument {index}")
    return signature.parameters[index]


def _check_value(parameter: Parameter, size: int, value: int) -> None:
    assert parameter.type is not None
    if not value:
        raise Error(ErrorCode.INVALID_ARG_VALUE, "arg_value is NULL, which only __local and buffers may be")
    if size != parameter.type.size:
        advice = "; a vector of 3 has the size of one of 4" * (parameter.type.lanes == 3)
        raise Error(ErrorCode.INVALID_ARG_SIZE, f"it has {parameter.type.size} bytes, and got {size}{advice}")


def _check_local(size: int, value: int) -> None:
    if value:
        raise Error(ErrorCode.INVALID_ARG_VALUE, "local memory takes only a size, so arg_value must be NULL")
    if not size:
        raise Error(ErrorCode.INVALID_ARG_SIZE, "local memory needs a size above 0")


def _check_object(kernel: Kernel, index: int, size: int, value: int) -> None:
    parameter = kernel.signature.parameters[index]
    wanted: type[Buffer | Image | Sampler] = (
        Image if parameter.kind is Kind.IMAGE else Sampler if parameter.kind is Kind.SAMPLER else Buffer
    )
    if size != _HANDLE_BYTES:
        what = f"a {'cl_sampler' if wanted is Sampler else 'cl_mem'}, of {_HANDLE_BYTES} bytes"
        advice = "; only a __local pointer takes a size" * (not value)
        raise Error(ErrorCode.INVALID_ARG_SIZE, f"it takes {what}, and got {size}{advice}")
    if not value:
        if wanted is Buffer:
            return
        code = ErrorCode.INVALID_SAMPLER if wanted is Sampler else ErrorCode.INVALID_ARG_VALUE
        raise Error(code, "arg_value is NULL")
    given = wanted.at(read_words(value, 1)[0])
    if given.context is not kernel.context:
        raise Error(given.invalid, f"the {given.noun} belongs to another context")
    if isinstance(given, Image):
        _check_image(given, parameter, kernel.prototype.arguments[index].access)


def _check_image(image: Image, parameter: Parameter, access: str) -> None:
    if image.kind.name != parameter.image_kind:
        raise Error(ErrorCode.INVALID_MEM_OBJECT, f"the image is an image{image.kind.name}_t")
    for flag, other in ((MemoryFlags.READ_ONLY, "write_only"), (MemoryFlags.WRITE_ONLY, "read_only")):
        if image.flags & flag and access == other:
            raise Error(ErrorCode.INVALID_ARG_VALUE, f"the image was made with CL_MEM_{flag.name}")


clGetKernelInfo = Queries[Kernel](
    {
        0x1190: lambda kernel: text(kernel.signature.name),
        0x1191: lambda kernel: uint(len(kernel.signature.parameters)),
        0x1193: queries.context,
        0x1194: lambda kernel: handle(kernel.program),
        0x1195: lambda kernel: text(" ".join(kernel.prototype.attributes)),
    },
    varying={0x1192: queries.references},
).answer


class _Described(NamedTuple):
    parameter: Parameter
    argument: Argument


_ARGUMENT = Queries[_Described](
    {
        0x1196: lambda it: uint(_ADDRESS_QUALIFIERS.get(it.parameter.kind, _PRIVATE)),
        0x1197: lambda it: uint(_ACCESS_QUALIFIERS[it.argument.access]),
        0x1198: lambda it: text(it.argument.type_name),
        0x1199: lambda it: word(sum(_TYPE_QUALIFIERS[each] for each in it.argument.qualifiers)),
        0x119A: lambda it: text(it.parameter.name),
    }
)


def clGetKernelArgInfo(kernel: Kernel, index: int, *query: int) -> bytes | None:
    parameter = find_parameter(kernel, index)
    if not kernel.program.keeps_argument_info:
        problem = "the program was built without -cl-kernel-arg-info"
        raise Error(ErrorCode.KERNEL_ARG_INFO_NOT_AVAILABLE, problem)
    return _ARGUMENT.answer(_Described(parameter, kernel.prototype.arguments[index]), *query)


_WORK_GROUP = Queries[Kernel](
    {
        0x11B0: lambda kernel: word(kernel.max_group_size),
        0x11B1: lambda kernel: words(kernel.signature.required_local_size or (0, 0, 0)),
        0x11B3: lambda kernel: word(kernel.context.device.core.preferred_work_group_size_multiple),
        0x11B4: lambda kernel: word(kernel.prototype.private_bytes),
        0x4109: lambda _: word(0),  # SPILL_MEM_SIZE_INTEL: no memory is set aside for that
    },
    varying={0x11B2: lambda kernel: word(kernel.local_bytes)},
)


def clGetKernelWorkGroupInfo(kernel: Kernel, device: Device | None, *query: int) -> bytes | None:
    return _WORK_GROUP.answer(kernel, *query)
