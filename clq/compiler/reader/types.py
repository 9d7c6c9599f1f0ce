"""LLVM's types, with their layout in memory and their parts as scalar values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from attrs import frozen

from clq.compiler.ir.memory import OBJECT
from clq.compiler.ir.values import size_of


@frozen(eq=False, slots=False)
class Type:
    size: int
    align: int
    scalar: str = ""  # for a pointer, the integer that holds it in memory
    is_pointer: bool = False
    element: Type | None = None  # of a vector or array
    count: int = 0
    is_vector: bool = False
    fields: tuple[tuple[int, Type], ...] = ()  # of a struct, with their offsets

    def members(self) -> Sequence[tuple[int, Type]]:
        if self.element is None:
            return self.fields
        return [(index * self.element.size, self.element) for index in range(self.count)]

    def leaves(self, start: int = 0) -> Iterator[tuple[int, Type]]:
        if self.scalar:
            yield start, self
        for offset, member in self.members():
            yield from member.leaves(start + offset)

    @cached_property
    def parts(self) -> list[str]:
        """The types of the scalar values that stand for one value of this type."""
        if self.is_pointer:
            return [OBJECT, "i64"]
        if self.scalar:
            return [self.scalar]
        return [part for _, member in self.members() for part in member.parts]

    def innermost(self) -> Type:
        """What an array, however nested, is an array of."""
        return self.element.innermost() if self.element and not self.is_vector else self


VOID = Type(0, 1)


def _round_up(size: int, align: int) -> int:
    return -(-size // align) * align


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


@cache
def scalar(name: str) -> Type:
    size = _power_of_two(size_of(name))
    return Type(size, size, name)


@cache
def pointer(size: int) -> Type:
    return Type(size, size, f"i{8 * size}", is_pointer=True)


def vector(count: int, element: Type) -> Type:
    size = _power_of_two(count * element.size)
    return Type(size, size, element=element, count=count, is_vector=True)


def array(count: int, element: Type) -> Type:
    return Type(count * element.size, element.align, element=element, count=count)


def structure(members: Sequence[Type], packed: bool) -> Type:
    fields, size, align = [], 0, 1
    for member in members:
        if not packed:
            size, align = _round_up(size, member.align), max(align, member.align)
        fields.append((size, member))
        size += member.size
    return Type(_round_up(size, align), align, fields=tuple(fields))
