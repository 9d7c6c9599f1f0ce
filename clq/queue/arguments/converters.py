"""The rules for each kind of parameter: what it takes, and the bytes of its slot."""

from operator import index
from typing import Any

import numpy as np
from attrs import field, frozen

from clq.compiler import abi
from clq.compiler.signature import DataType, Kind, Parameter
from clq.errors import Error, ErrorCode
from clq.memory.buffer import Buffer
from clq.memory.heap import BufferHeap
from clq.memory.image import Image, Sampler
from clq.memory.storage import Access, Space
from clq.queue.arguments.values import Mismatch, layout_difference, leaves, pack_value

_NULL = abi.POINTER.pack(0, 0, 0)


@frozen
class Local:
    """A `__local` argument of this many bytes."""

    nbytes: int = field(converter=index)


class Converter:
    """Checks the values of one parameter, whose `role` starts each message."""

    def __init__(self, parameter: Parameter, role: str, heap: BufferHeap, space: Space) -> None:
        self.parameter, self._role, self._heap, self._space = parameter, role, heap, space
        self.accepted_layouts: set[object] = set()  # of the buffers that have suited it

    def convert(self, value: Any, accesses: list[Access]) -> bytes:
        """Returns the slot, and adds what memory the value stands for to `accesses`. Raises Error."""
        try:
            match self.parameter.kind:
                case Kind.VALUE:
                    assert self.parameter.type is not None
                    return pack_value(self.parameter.type, value).ljust(abi.slot_size(self.parameter), b"\0")
                case Kind.LOCAL:
                    return _local(value)
                case Kind.SAMPLER:
                    return _sampler(value)
                case Kind.IMAGE:
                    return self._image(value, accesses)
                case Kind.GLOBAL | Kind.CONSTANT:
                    return self._pointer(value, accesses)
        except Mismatch as mismatch:
            raise Error(mismatch.code, f"{self._role} {mismatch.problem}") from None

    def _pointer(self, value: Any, accesses: list[Access]) -> bytes:
        if value is None:
            return _NULL
        if not isinstance(value, Buffer):
            hint = "make one with ctx.buffer(array)" if isinstance(value, np.ndarray | list) else ""
            if isinstance(value, Local):
                hint = "clq.Local is only for a parameter that is declared __local"
            raise Mismatch(ErrorCode.INVALID_MEM_OBJECT, "a clq.Buffer or None", value, hint)
        accesses.append(value._access(self._heap, self.parameter.writable, self._role))
        if value._layout not in self.accepted_layouts:
            _check_elements(self.parameter.type, value)
            self.accepted_layouts.add(value._layout)
        return value._pointer(self._space)

    def _image(self, value: Any, accesses: list[Access]) -> bytes:
        # An image1d_buffer_t differs from an image1d_t only in where the host got its memory.
        kind = str(self.parameter.image_kind).removesuffix("_buffer")
        if not isinstance(value, Image) or value.kind != kind:
            hint = f"make one with ctx.image(array, kind={kind!r})"
            raise Mismatch(ErrorCode.INVALID_MEM_OBJECT, f"a {kind} image", value, hint)
        accesses.append(value._access(self._heap, self.parameter.writable, self._role))
        return value._pixels._pointer(self._space) + value._fields


def _local(value: Any) -> bytes:
    """Its slot depends on the other __local arguments, so the packer fills that in."""
    if not isinstance(value, Local):
        raise Mismatch(ErrorCode.INVALID_ARG_VALUE, "a clq.Local(nbytes)", value)
    if value.nbytes <= 0:
        raise Mismatch(ErrorCode.INVALID_ARG_SIZE, "at least one byte", value)
    if value.nbytes >> 48:
        raise Mismatch(ErrorCode.OUT_OF_RESOURCES, "no more local memory than the device has", value)
    return b""


def _sampler(value: Any) -> bytes:
    if not isinstance(value, Sampler):
        raise Mismatch(ErrorCode.INVALID_SAMPLER, "a clq.Sampler", value)
    return value._slot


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
