"""The packer: for each signature, one generated function from a launch's arguments to their slots."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from clq.compiler import abi
from clq.compiler.signature import Kind, Parameter, Signature
from clq.errors import Error, ErrorCode
from clq.memory.buffer import Buffer
from clq.memory.heap import BufferHeap
from clq.memory.storage import Access, Space
from clq.queue.arguments.converters import Converter

_STRUCT_CODES = {"i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I", "i8": "q", "u8": "Q"}
_STRUCT_CODES |= {"f4": "f", "f8": "d"}
_NAMES = {
    "Buffer": Buffer,
    "INTEGERS": frozenset({int, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}),
    "FLOATS": frozenset({float, np.float32, np.float64}),
    "OUT_OF_RANGE": (OverflowError, struct.error),
    "LOCAL": abi.LOCAL,
    "join": b"".join,
}

# Each parameter's converter holds its rules. A buffer whose layout it has accepted before, and a plain number
# that fits, need not go there. The text holds only parameters' numbers, so kernels of one form share it.
_FUNCTION = """
def pack(args):
    try:
        [{arguments}] = args
    except ValueError:
        miscount(len(args))
    accesses, local_offset, local_bytes = [], 0, 0
    {body}
    return join([{slots}]), accesses, local_bytes
"""
_POINTER = """
    if type(a{n}) is Buffer and a{n}._layout in accepted{n} and (access := a{n}.{access}):
        accesses.append(access)
        s{n} = a{n}.{slot}
    else:
        s{n} = convert{n}(a{n}, accesses)
"""
_NUMBER = """
    try:
        s{n} = pack{n}(a{n}) if type(a{n}) in {types} else convert{n}(a{n}, accesses)
    except OUT_OF_RANGE:
        s{n} = convert{n}(a{n}, accesses)
"""
_LOCAL = """
    convert{n}(a{n}, accesses)
    s{n} = LOCAL.pack(local_offset, a{n}.nbytes)
    local_offset += -(-a{n}.nbytes // {alignment}) * {alignment}
    local_bytes += a{n}.nbytes
"""
_OTHER = """
    s{n} = convert{n}(a{n}, accesses)
"""


class Packer:
    """Packs one kernel's arguments for one memory space."""

    # Returns the slots, the accesses and the bytes of the __local arguments. Raises Error.
    pack: Callable[[Sequence[Any]], tuple[bytes, list[Access], int]]

    def __init__(self, signature: Signature, heap: BufferHeap, space: Space) -> None:
        self._signature = signature
        parameters, numbers = signature.parameters, range(len(signature.parameters))
        self.locals = [n for n in numbers if parameters[n].kind is Kind.LOCAL]
        self._numbers = {key: n for n in numbers for key in (n, parameters[n].name)}
        names: dict[str, Any] = {**_NAMES, "space": space, "miscount": self._miscount}
        body = [_step(n, Converter(parameters[n], self._role(n), heap, space), names) for n in numbers]
        arguments, slots = (", ".join(f"{letter}{n}" for n in numbers) for letter in "as")
        exec(_compiled(_FUNCTION.format(arguments=arguments, body="".join(body), slots=slots)), names)
        self.pack = names.pop("pack")

    def in_order(self, given: Mapping[int | str, Any]) -> list[Any]:
        """The values of `set_arg`, as a launch's arguments."""
        try:
            by_number = {self._numbers[key]: value for key, value in given.items()}
        except KeyError as unknown:
            (key,) = unknown.args
            if isinstance(key, int) and key >= 0:
                self._miscount(max(each for each in given if isinstance(each, int)) + 1)
            names = ", ".join(parameter.name for parameter in self._signature.parameters) or "none"
            problem = f"{self._signature.name} has no argument {key!r}; it takes {names}"
            raise Error(ErrorCode.INVALID_ARG_INDEX, problem) from None
        try:
            return [by_number[number] for number in range(len(self._signature.parameters))]
        except KeyError as unset:
            self._miscount(*unset.args)

    def _role(self, number: int) -> str:
        return f"{self._signature.name}: argument {number} ({self._signature.parameters[number].declaration})"

    def _miscount(self, count: int) -> NoReturn:
        parameters = self._signature.parameters
        if count < len(parameters):
            raise Error(ErrorCode.INVALID_KERNEL_ARGS, f"{self._role(count)} is not set") from None
        declared = ", ".join(parameter.declaration for parameter in parameters)
        problem = f"takes {len(parameters)} arguments ({declared}), and got {count}"
        raise Error(ErrorCode.INVALID_KERNEL_ARGS, f"{self._signature.name}: {problem}") from None


def _step(n: int, converter: Converter, names: dict[str, Any]) -> str:
    """The text that packs parameter `n`. What it refers to is added to `names`."""
    parameter = converter.parameter
    names[f"convert{n}"] = converter.convert
    if parameter.kind in (Kind.GLOBAL, Kind.CONSTANT):
        names[f"accepted{n}"] = converter.accepted_layouts
        slot = "_slot" if names["space"] is None else "_slot_in(space)"
        return _POINTER.format(n=n, access="_write" if parameter.writable else "_read", slot=slot)
    if parameter.kind is Kind.LOCAL:
        return _LOCAL.format(n=n, alignment=abi.LOCAL_ALIGNMENT)
    if code := _struct_code(parameter):
        names[f"pack{n}"] = struct.Struct(f"<{code}{abi.slot_size(parameter) - struct.calcsize(code)}x").pack
        return _NUMBER.format(n=n, types="FLOATS" if code in "fd" else "INTEGERS")
    return _OTHER.format(n=n)


def _struct_code(parameter: Parameter) -> str | None:
    declared = parameter.type
    is_scalar = parameter.kind is Kind.VALUE and declared and declared.lanes == 1
    return _STRUCT_CODES.get(declared.number or "") if declared and is_scalar else None


@lru_cache(256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<clq argument packer>", "exec")
