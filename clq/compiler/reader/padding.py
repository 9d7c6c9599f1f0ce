"""Keeps the padding of a union that is passed or returned by value on an AMD GPU.

There clang passes a union in registers, as a value of its largest member's type. Another member may have
data where that one has padding, such as in the fourth element of a `float3`. So such a value also remembers
a private copy of all its bytes, and storing it copies those. clang moves these values without changing them:
it loads them, passes or returns them, takes their members and stores them.
"""

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import size_of
from clq.compiler.reader.accesses import moved
from clq.compiler.reader.operands import Parts
from clq.compiler.reader.types import Type


class Padded(Parts):
    """A value's parts, and a pointer to a copy of its bytes with the padding that follows them."""

    def __init__(self, parts: Parts, pointer: Parts, size: int) -> None:
        super().__init__(parts)
        self.pointer, self.size = pointer, size

    def member(self, build: Builder, type: Type, index: int, parts: Parts) -> "Padded":
        """It takes the padding up to the next, since clang stores a struct a member at a time."""
        start, end = [*(offset for offset, _ in type.members()), self.size][index : index + 2]
        return Padded(parts, moved(build, self.pointer, start), end - start)


def has_padding(type: Type) -> bool:
    return not type.scalar and sum(size_of(leaf.scalar) for _, leaf in type.leaves()) < type.size
