"""From a launch's arguments to the slots of its launch block, by converters made once per signature."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import index
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

from clq.compiler import abi
from clq.compiler.signature import DataType, Kind, Parameter, Signature
from clq.devices.host import Heap
from clq.errors import Error, ErrorCode
from clq.memory.buffer import Buffer
from clq.memory.image import Image
from clq.memory.storage import Access, Space
from clq.queue.images import pack_image, pack_sampler
from clq.queue.shortcut import Shortcut, make_shortcut
from clq.queue.values import Mismatch, layout_difference, leaves, pack_value, show

# Returns the slot's bytes, and adds what memory the argument stands for to the list.
Converter: TypeAlias = Callable[[Any, list[Access]], bytes]

_NULL = abi.POINTER.pack(0, 0, 0)


@frozen
class Local:
    """A `__local` argument of this many bytes."""

    nbytes: int = field(converter=index)


class Packer:
    def __init__(self, signature: Signature, heap: Heap, space: Space) -> None:
        self._signature = signature
        self._heap, self._space = heap, space
        self.locals = [n for n, parameter in enumerate(signature.parameters) if parameter.kind is Kind.LOCAL]
        self._offsets = abi.slot_offsets(signature)
        self._accepted: list[set[object]] = [set() for _ in signature.parameters]
        self._converters = [self._converter(n, each) for n, each in enumerate(signature.parameters)]
        self.shortcut: Shortcut = make_shortcut(signature.parameters, self._converters, self._accepted, space)

    def pack(self, header: bytes, args: Sequence[Any], accesses: list[Access]) -> bytes:
        """The launch block. Raises Error."""
        if len(args) != len(self._converters):
            raise self._miscount(len(args))
        slots = [header]
        try:
            for convert, value in zip(self._converters, args):  # noqa: B905
                slots.append(convert(value, accesses))
        except Mismatch as mismatch:
            raise Error(mismatch.code, f"{self.role(len(slots) - 1)} {mismatch.problem}") from None
        return b"".join(slots)

    def place_locals(self, block: bytes, args: Sequence[Any]) -> tuple[bytes, int]:
        """The block with the __local arguments, whose offsets depend on one another, and their total."""
        placed, offset, total = bytearray(block), 0, 0
        for number in self.locals:
            nbytes = args[number].nbytes
            abi.LOCAL.pack_into(placed, self._offsets[number], offset, nbytes)
            offset += -(-nbytes // abi.LOCAL_ALIGNMENT) * abi.LOCAL_ALIGNMENT
            total += nbytes
        return bytes(placed), total

    def in_order(self, given: Mapping[int | str, Any]) -> list[Any]:
        """The values of `set_arg`, as a launch's arguments."""
        names = [parameter.name for parameter in self._signature.parameters]
        by_number = {}
        for key, value in given.items():
            number = names.index(key) if key in names else key
            if isinstance(number, str) or number < 0:
                problem = f"has no argument {key!r}; it takes {', '.join(names) or 'none'}"
                raise Error(ErrorCode.INVALID_ARG_INDEX, f"{self._signature.name} {problem}")
            by_number[number] = value
        if by_number and max(by_number) >= len(names):
            raise self._miscount(max(by_number) + 1)
        for number in range(len(names)):
            if number not in by_number:
                raise self._miscount(number)
        return [by_number[number] for number in range(len(names))]

    def role(self, number: int) -> str:
        return f"{self._signature.name}: argument {number} ({self._signature.parameters[number].declaration})"

    def _miscount(self, count: int) -> Error:
        parameters = self._signature.parameters
        if count < len(parameters):
            return Error(ErrorCode.INVALID_KERNEL_ARGS, f"{self.role(count)} is not set")
        declared = ", ".join(parameter.declaration for parameter in parameters)
        problem = f"takes {len(parameters)} arguments ({declared}), and got {count}"
        return Error(ErrorCode.INVALID_KERNEL_ARGS, f"{self._signature.name}: {problem}")

    def _converter(self, number: int, parameter: Parameter) -> Converter:
        if parameter.kind is Kind.VALUE:
            assert parameter.type is not None
            return partial(_by_value, parameter.type, abi.slot_size(parameter))
        if parameter.kind is Kind.LOCAL:
            return _check_local
        if parameter.kind is Kind.IMAGE:
            return partial(pack_image, parameter, self.role(number), self._heap, self._space)
        if parameter.kind is Kind.SAMPLER:
            return pack_sampler
        return _pointer(parameter, self.role(number), self._heap, self._space, self._accepted[number])


def _by_value(declared: DataType, slot_size: int, value: Any, accesses: list[Access]) -> bytes:
    return pack_value(declared, value).ljust(slot_size, b"\0")


def _check_local(value: Any, accesses: list[Access]) -> bytes:
    if not isinstance(value, Local):
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, "a clq.Local(nbytes)", value)
    if value.nbytes <= 0:
        raise Mismatch(ErrorCode.INVALID_ARG_SIZE, "at least one byte", value)
    if value.nbytes >> 48:
        raise Mismatch(ErrorCode.OUT_OF_RESOURCES, "no more local memory than the device has", value)
    return bytes(abi.LOCAL.size)


def _pointer(parameter: Parameter, role: str, heap: Heap, space: Space, accepted: set[object]) -> Converter:
    def convert(value: Any, accesses: list[Access]) -> bytes:
        if value is None:
            return _NULL
        if not isinstance(value, Buffer):
            hint = "make one with ctx.buffer(array)" if isinstance(value, np.ndarray | list) else ""
            if isinstance(value, Local):
                hint = "clq.Local is only for a parameter that is declared __local"
            raise Mismatch(ErrorCode.INVALID_MEM_OBJECT, "a clq.Buffer or None", value, hint)
        accesses.append(value._access(heap, parameter.writable, role))
        if value._layout not in accepted:
            _check_elements(parameter.type, value)
            accepted.add(value._layout)
        return value._pointer(space)

    return convert


def _check_elements(pointee: DataType | None, buffer: Buffer) -> None:
    given = buffer.dtype
    is_bytes = given.fields is None and (given.kind in "SV" or (given.kind in "iu" and given.itemsize == 1))
    if pointee is None or is_bytes or (pointee.number in ("i1", "u1") and pointee.lanes == 1):
        return
    if pointee.fields is not None and given.fields and (difference := layout_difference(pointee, given)):
        hint = f"{difference}; `await program.dtype({pointee.name!r})` gives a dtype to `view` it as"
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, f"a buffer of {pointee.name}", buffer, hint)
    if pointee.number is None:
        return
    number = np.dtype(pointee.number)
    numbers = {leaf[1:] for leaf in leaves(given) if leaf[2] != "padding"}
    if numbers != {leaf[1:] for leaf in leaves(number)}:
        hint = f"use array.astype(np.{number}), or reinterpret the bytes with buffer.view(np.{number})"
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, f"a buffer of {number}", buffer, hint)
    packed = given.itemsize == 3 * number.itemsize or (
        given.itemsize == number.itemsize and buffer.shape[-1:] == (3,)
    )
    if pointee.lanes == 3 and packed:
        hint = (
            f"a {pointee.name} takes the room of 4 numbers, so pad the last axis to 4, or use vload3 on a"
            " pointer to scalars; buffer.view(np.uint8) passes the bytes as they are"
        )
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, "vectors that are padded to 4", buffer, hint)


def capture(value: Any) -> Any:
    """A value that stays as it is now, for an argument that can be converted only later."""
    if isinstance(value, Buffer | Image):
        return value._alias()
    if isinstance(value, np.ndarray | np.void):
        return value.copy()
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range):
        captured = [capture(item) for item in value]
        return tuple(captured) if isinstance(value, tuple) else captured
    return value


def as_arguments(args: Any) -> Sequence[Any]:
    if isinstance(args, str | bytes | Buffer | Mapping) or not np.iterable(args):
        raise TypeError(f"args takes a sequence with one value for each parameter, not {show(args)}")
    return tuple(args)
