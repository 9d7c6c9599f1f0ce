"""Loads and stores of LLVM's types, as accesses of the IR's scalars.

Memory holds only floats and integers of 1, 2, 4 or 8 bytes. A pointer is packed into one, and an integer
of another width is cut into several. A scalar or vector stays one access, so it is checked as a whole.
"""

from math import gcd

from attrs import evolve

from clq.compiler.ir.arithmetic import reinterpret
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import Access
from clq.compiler.ir.values import Value, bits, size_of
from clq.compiler.reader.errors import Unsupported
from clq.compiler.reader.operands import Parts, unpack_pointer
from clq.compiler.reader.types import Type


def moved(build: Builder, pointer: Parts, offset: Value | int) -> Parts:
    return [pointer[0], build.binary("add", pointer[1], offset)]


def load(build: Builder, pointer: Parts, type: Type, access: Access) -> Parts:
    if not (type.scalar or type.is_vector):
        return [
            part
            for offset, member in type.members()
            for part in load(build, moved(build, pointer, offset), member, _at(access, offset))
        ]
    words = type.words
    whole = build.emit("load", words[0], pointer, _of(access, len(words)))
    if len(words) == 1:
        return from_words(build, [whole], type)
    return from_words(build, [build.emit("part", whole.type, (whole,), at) for at in range(len(words))], type)


def store(build: Builder, pointer: Parts, type: Type, parts: Parts, access: Access) -> None:
    if type.scalar or type.is_vector:
        words = to_words(build, parts, type)
        build.emit("store", "void", (*pointer, *words), _of(access, len(words)))
        return
    start = 0
    for offset, member in type.members():
        end = start + len(member.parts)
        store(build, moved(build, pointer, offset), member, parts[start:end], _at(access, offset))
        start = end


def from_words(build: Builder, words: Parts, type: Type) -> Parts:
    """The value of a scalar or vector, from the words that hold it in memory."""
    if type.is_pointer:
        return unpack_pointer(build, words[0])
    if type.words == type.parts:
        return words
    whole = reinterpret(build, words, [f"i{sum(bits(word.type) for word in words)}"])
    return reinterpret(build, whole, type.parts)


def to_words(build: Builder, parts: Parts, type: Type) -> Parts:
    if type.is_pointer:
        return [build.emit("pointer.pack", type.scalar, parts)]
    if type.words == type.parts:
        return parts
    (whole,) = reinterpret(build, parts, [f"i{sum(map(bits, type.parts))}"])
    return reinterpret(build, [build.resize(whole, f"i{8 * size_of(whole.type)}")], type.words)


def _of(access: Access, count: int) -> Access:
    if count == 1:
        return access
    if access.order:
        raise Unsupported("an atomic access of more than 8 bytes is not supported")
    return evolve(access, count=count)


def _at(access: Access, offset: int) -> Access:
    return evolve(access, alignment=gcd(access.alignment, offset))
