"""One object that stands for many constants or private objects, so that an access needs no branch."""

import struct
from collections.abc import Sequence

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import NOWHERE, access_bytes, offset_limit
from clq.compiler.ir.memory import OFFSET_BITS, Access, MemoryObject, Space
from clq.compiler.ir.rewrite import load_elements
from clq.compiler.ir.values import Const, Instr, Value, const
from clq.compiler.lowering.pointer_bits import pack

_ENTRY = struct.Struct("<II")  # where a member starts in the pool, and its size
_MAX_FIELD = (1 << 32) - 1
_ALIGNMENT = 16


class Pool:
    """Its members' bytes, and a directory by their numbers, which lie close together.

    An access outside its member is sent far outside the pool, to an offset that is packed like a pointer
    and from which `faults.py` reads the member and the offset in it.
    """

    def __init__(self, objects: Sequence[MemoryObject], number: int) -> None:
        """It takes this number and the next."""
        by_number = {each.number: each for each in objects}
        self._first = min(by_number)
        # The last entry is empty, and stands for every other number.
        members = [by_number.get(each) for each in range(self._first, max(by_number) + 2)]
        self._entries, end = [], 0
        for member in members:
            size = (member and member.size) or 0
            self._entries.append((end, size))
            end += size + -size % _ALIGNMENT
        if objects[0].space is Space.CONSTANT:
            data = (each.data + bytes(-len(each.data) % _ALIGNMENT) for each in members if each)
            self.target = _constant("the program's constants", b"".join(data), number)
        else:
            self.target = MemoryObject(Space.PRIVATE, "the variables that functions pass on", end)
            self.target.number, self.target.is_lent = number, True
        self.target.members = members
        # A larger pool is over every device's limit, and is never accessed.
        entries = (_ENTRY.pack(start & _MAX_FIELD, size & _MAX_FIELD) for start, size in self._entries)
        self._directory = _constant("the directory of a pool", b"".join(entries), number + 1)
        self._directory.trusted = True

    def spans(self, build: Builder, number: Value) -> Value:
        """Whether a number is among those from its first member to its last."""
        return build.compare("ult", build.binary("sub", number, self._first), len(self._entries) - 1)

    def offset(self, build: Builder, access: Instr, number: Value) -> Value:
        """Where in the pool the access goes, if its object has this number."""
        offset, last = access.args[1], len(self.target.members) - 1
        index = build.binary("llvm.umin", build.binary("sub", number, self._first), last)
        index = build.resize(index, "i64")
        outside = pack(build, build.binary("shl", build.binary("add", index, 1), OFFSET_BITS["i64"]), offset)
        if access.op != "load" and self.target.constant:
            return outside
        start, size = self._entry(build, index)
        is_inside = build.compare("ult", offset, offset_limit(build, size, access_bytes(access)))
        return build.select(is_inside, build.binary("add", start, offset), outside)

    def _entry(self, build: Builder, index: Value) -> list[Value]:
        if isinstance(index, Const):
            return [const("i64", field) for field in self._entries[index.value]]
        entry = self._directory, build.binary("mul", index, _ENTRY.size)
        fields = load_elements(build, "i32", entry, Access(NOWHERE, 2, checked=False, alignment=4), 2)
        return [build.resize(field, "i64") for field in fields]


def _constant(description: str, data: bytes, number: int) -> MemoryObject:
    target = MemoryObject(Space.CONSTANT, description, len(data), constant=True)
    target.data, target.number = data, number
    return target
