"""One object that stands for many constants, so that an access to any of them needs no branch."""

import struct
from collections.abc import Sequence

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import NOWHERE, access_bytes, offset_limit
from clq.compiler.ir.memory import OFFSET_BITS, Access, MemoryObject, Space
from clq.compiler.ir.rewrite import load_elements
from clq.compiler.ir.values import Instr, Value
from clq.compiler.lowering.pointer_bits import pack

_ENTRY = struct.Struct("<II")  # where a constant starts in the pool, and its size
_ALIGNMENT = 16


class ConstantPool:
    """The constants' bytes, and a directory by their numbers, which lie close together.

    An access outside its constant is sent far outside the pool, to an offset that is packed like a pointer
    and from which `faults.py` reads the constant and the offset in it.
    """

    def __init__(self, constants: Sequence[MemoryObject], number: int) -> None:
        by_number = {each.number: each for each in constants}
        self._first = min(by_number)
        # The last entry is empty, and stands for every other number.
        members = [by_number.get(each) for each in range(self._first, max(by_number) + 2)]
        data, entries = bytearray(), bytearray()
        for member in members:
            content = member.data if member else b""
            entries += _ENTRY.pack(len(data), len(content))
            data += content + bytes(-len(content) % _ALIGNMENT)
        self.target = _constant("the program's constants", bytes(data), number)
        self.target.members = members
        self._directory = _constant("the directory of constants", bytes(entries), number + 1)
        self._directory.trusted = True

    def offset(self, build: Builder, access: Instr, number: Value) -> Value:
        """Where in the pool the access goes, if its object has this number."""
        offset, last = access.args[1], len(self.target.members) - 1
        index = build.binary("llvm.umin", build.binary("sub", number, self._first), last)
        index = build.resize(index, "i64")
        outside = pack(build, build.binary("shl", build.binary("add", index, 1), OFFSET_BITS["i64"]), offset)
        if access.op != "load":
            return outside
        entry = self._directory, build.binary("mul", index, _ENTRY.size)
        fields = load_elements(build, "i32", entry, Access(NOWHERE, 2, checked=False, alignment=4), 2)
        start, size = (build.resize(field, "i64") for field in fields)
        is_inside = build.compare("ult", offset, offset_limit(build, size, access_bytes(access)))
        return build.select(is_inside, build.binary("add", start, offset), outside)


def _constant(description: str, data: bytes, number: int) -> MemoryObject:
    target = MemoryObject(Space.CONSTANT, description, len(data), constant=True)
    target.data, target.number = data, number
    return target
