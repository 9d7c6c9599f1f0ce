"""Signatures from a driver's own account, for programs that clq's front end cannot read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyopencl as cl

from clq.compiler.signature import DataType, Kind, Parameter, Signature
from clq.devices.opencl.kernel import DriverKernel, number
from clq.devices.opencl.programs import DriverProgram
from clq.errors import BuildError

_NUMBERS = {
    "char": "i1",
    "short": "i2",
    "int": "i4",
    "long": "i8",
    "half": "f2",
    "float": "f4",
    "double": "f8",
}
_NUMBERS |= {"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"}
_SPACES = {
    cl.kernel_arg_address_qualifier.GLOBAL: Kind.GLOBAL,
    cl.kernel_arg_address_qualifier.CONSTANT: Kind.CONSTANT,
    cl.kernel_arg_address_qualifier.LOCAL: Kind.LOCAL,
}


class DriverSignatures(Mapping[str, Signature]):
    """Looking up a kernel raises BuildError if the driver does not tell the size of one of its values."""

    def __init__(self, program: DriverProgram, refusal: str) -> None:
        names = program.kernel_names()
        self._signatures = {name: _signature(name, program) for name in names if name}
        self._refusal = refusal

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __getitem__(self, name: str) -> Signature:
        signature = self._signatures[name]
        for parameter in signature.parameters:
            if parameter.kind is Kind.VALUE and parameter.type is None:
                raise BuildError(
                    f"{name}: error: the driver does not tell the size of `{parameter.declaration}`;"
                    " give it a built-in type, pass it by pointer, or put an #ifdef round what clq cannot"
                    f" read:\n{self._refusal}"
                )
        return signature


def _signature(name: str, program: DriverProgram) -> Signature:
    kernel = program.kernel(name)
    parameters = tuple(_parameter(kernel, index) for index in range(kernel.parameters))
    return Signature(name, parameters, kernel.required_local_size)


def _parameter(kernel: DriverKernel, index: int) -> Parameter:
    def answer(what: cl.kernel_arg_info) -> Any:
        return number(kernel.parameter_info(index, what))

    ask = cl.kernel_arg_info
    name, spelled = (
        kernel.parameter_info(index, each).rstrip(b"\0").decode() for each in (ask.NAME, ask.TYPE_NAME)
    )
    declaration = f"{spelled} {name}"
    if image := re.search(r"image(\w+)_t$", spelled):
        writable = answer(ask.ACCESS_QUALIFIER) != cl.kernel_arg_access_qualifier.READ_ONLY
        return Parameter(name, declaration, Kind.IMAGE, None, writable, image[1])
    if spelled == "sampler_t":
        return Parameter(name, declaration, Kind.SAMPLER)
    kind = _SPACES.get(answer(ask.ADDRESS_QUALIFIER), Kind.VALUE)
    if kind is Kind.VALUE:
        return Parameter(name, declaration, kind, _built_in(spelled))
    const = answer(ask.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST
    pointee = spelled.rstrip("* ")
    declaration = f"__{kind.value} {'const ' * bool(const)}{pointee} *{name}"
    return Parameter(name, declaration, kind, _built_in(pointee), kind is not Kind.CONSTANT and not const)


def _built_in(spelled: str) -> DataType | None:
    match = re.fullmatch(rf"({'|'.join(_NUMBERS)})(2|3|4|8|16)?", spelled)
    if match is None:
        return None
    code, lanes = _NUMBERS[match[1]], int(match[2] or 1)
    return DataType(spelled, int(code[1]) * (4 if lanes == 3 else lanes), code, lanes)
