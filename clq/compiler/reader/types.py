"""LLVM's types, with their layout in memory and their parts as scalar values.

The layout is that of both targets, which agree on all but pointers' sizes: a scalar is aligned to its size,
but to at most 8 bytes, and a vector to its size rounded up to a power of two. Where C asks for more, clang
spells out the padding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from math import gcd

from attrs import frozen

from clq.compiler.ir.memory import OBJECT
from clq.compiler.ir.values import bits, size_of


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

    @cached_property
    def words(self) -> list[str]:
        """The equal scalars that hold a scalar or vector in memory."""
        scalars = [self.scalar] if self.scalar else self.parts
        if bits(scalars[0]) in (8, 16, 32, 64):
            return scalars
        size = size_of(f"i{sum(map(bits, scalars))}")
        unit = gcd(size, 8)
        return [f"i{8 * unit}"] * (size // unit)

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
    return Type(size, min(size, 8), name)


@cache
def pointer(size: int) -> Type:
    return Type(size, size, f"i{8 * size}", is_pointer=True)


@lru_cache(maxsize=256)
def vector(count: int, element: Type) -> Type:
    size = _power_of_two(size_of(f"i{count * bits(element.scalar)}"))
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
