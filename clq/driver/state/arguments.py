"""A kernel's arguments: the memory in which C stores them, and the slots that a launch makes of that."""

import ctypes
import struct
from enum import IntEnum

from clq.compiler import abi
from clq.compiler.signature import Kind, Parameter, Signature

# `struct arguments` and `struct argument` of native/arguments.c.
HEAD = struct.Struct("<IIQ")
ARGUMENT = struct.Struct("<IIIIQQ")

_KINDS = {Kind.VALUE: 0, Kind.LOCAL: 1, Kind.GLOBAL: 2, Kind.CONSTANT: 2, Kind.IMAGE: 3, Kind.SAMPLER: 3}
_LOCAL_SIZE_OFFSET = 8  # in an abi.LOCAL


class State(IntEnum):
    UNSET = 0
    SET = 1
    RELEASED = 2  # its object, since it was set


class Layout:
    """Where a signature's parameters lie among the slots of a launch block."""

    def __init__(self, signature: Signature) -> None:
        offsets = [offset - abi.HEADER.size for offset in abi.slot_offsets(signature)]
        placed = list(zip(signature.parameters, offsets, offsets[1:], strict=False))
        handles = [(each, start) for each, start, _ in placed if each.kind not in (Kind.VALUE, Kind.LOCAL)]
        self.writes = [each.writable for each, _ in handles]
        # Of those that take a buffer: the index among those that take a handle, and the slot.
        self.pointers = [
            (index, start)
            for index, (each, start) in enumerate(handles)
            if each.kind in (Kind.GLOBAL, Kind.CONSTANT)
        ]
        self.locals = [start for parameter, start, _ in placed if parameter.kind is Kind.LOCAL]
        self._head = HEAD.pack(len(placed), len(handles), offsets[-1])
        self._head += b"".join(_describe(parameter, start) for parameter, start, _ in placed)
        self._slot_bytes = offsets[-1]

    def new_memory(self) -> ctypes.Array[ctypes.c_char]:
        return ctypes.create_string_buffer(self._head, len(self._head) + self._slot_bytes)

    def state(self, memory: ctypes.Array[ctypes.c_char], index: int) -> State:
        return State(ARGUMENT.unpack_from(memory, HEAD.size + index * ARGUMENT.size)[1])

    def local_bytes(self, memory: ctypes.Array[ctypes.c_char]) -> int:
        """Of the __local arguments that have been set."""
        return sum(abi.LOCAL.unpack_from(memory, len(self._head) + start)[1] for start in self.locals)

    def stored_slots(self, memory: ctypes.Array[ctypes.c_char]) -> bytes:
        return memory.raw[len(self._head) :]

    def place_locals(self, captured: bytes) -> tuple[bytes, int]:
        """The slots with each __local argument's offset, and the bytes that those take."""
        slots, end = bytearray(captured), 0
        for start in self.locals:
            offset = -(-end // abi.LOCAL_ALIGNMENT) * abi.LOCAL_ALIGNMENT
            size = abi.LOCAL.unpack_from(slots, start)[1]
            abi.LOCAL.pack_into(slots, start, offset % (1 << 64), size)  # Too many are refused later.
            end = offset + size
        return bytes(slots), end


def _describe(parameter: Parameter, start: int) -> bytes:
    size = parameter.type.size if parameter.type and parameter.kind is Kind.VALUE else 0
    start += _LOCAL_SIZE_OFFSET * (parameter.kind is Kind.LOCAL)
    return ARGUMENT.pack(_KINDS[parameter.kind], State.UNSET, size, start, 0, 0)
