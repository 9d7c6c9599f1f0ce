"""Reads operands, each as the list of scalars that stand for it.

`undef` and `poison` read as zero, and no flag such as `nsw` or `inbounds` is kept, so nothing undefined
enters the IR. A name's definition has been read before its uses, but for those in phis.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from clq.compiler.ir.arithmetic import reinterpret
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import NULL, OBJECT, MemoryObject
from clq.compiler.ir.values import Const, Value, bits, const, is_integer
from clq.compiler.llvm_text.lines import unescape
from clq.compiler.reader.cursor import Cursor
from clq.compiler.reader.errors import Unsupported
from clq.compiler.reader.types import Type

Parts = list[Value]
ZEROS = frozenset({"zeroinitializer", "undef", "poison", "null", "false"})
POINTER_CASTS = frozenset({"ptrtoint", "inttoptr", "addrspacecast", "bitcast", "trunc"})
_EXPRESSIONS = POINTER_CASTS | {"getelementptr", "add", "sub", "xor", "splat", "true"}
CLOSERS = {"<": ">", "[": "]", "{": "}"}


class Step(NamedTuple):
    position: Value
    length: int | None  # of the array that it indexes; None in a struct
    size: int = 0  # of that array or struct


def zeros(type: Type) -> Parts:
    if type.is_pointer:
        return [NULL, const("i64", 0)]
    if type.scalar:
        return [const(type.scalar, 0)]
    return [part for _, member in type.members() for part in zeros(member)]


def _number(token: str, type: str) -> Value:
    if is_integer(type):
        return const(type, int(token))
    if token.startswith("0xH"):
        return const(type, int(token[3:], 16))
    packed = int(token, 16).to_bytes(8) if token.startswith("0x") else struct.pack(">d", float(token))
    pattern = int.from_bytes(packed)
    if type == "double":
        return const(type, pattern)
    if pattern >> 52 & 0x7FF == 0x7FF:  # converting a NaN would change its payload
        return const(type, (pattern >> 63) << 31 | 0x7F800000 | pattern >> 29 & 0x7FFFFF)
    return const(type, int.from_bytes(struct.pack(">f", *struct.unpack(">d", packed))))


def unpack_pointer(build: Builder, packed: Value) -> Parts:
    return [build.emit("pointer.object", OBJECT, (packed,)), build.emit("pointer.offset", "i64", (packed,))]


def convert_bits(build: Builder, op: str, parts: Parts, source: Type, result: Type) -> Parts:
    """One of POINTER_CASTS."""
    if op == "ptrtoint":
        return [build.resize(build.emit("pointer.pack", source.scalar, parts), result.scalar)]
    if op == "inttoptr":
        return unpack_pointer(build, build.resize(parts[0], result.scalar))
    if op == "trunc":
        return [build.cast(op, part, result.parts[0]) for part in parts]
    return parts if source.is_pointer else reinterpret(build, parts, result.parts)


class Operands:
    """The values that names have in one function."""

    def __init__(self, build: Builder, find_global: Callable[[str], MemoryObject]) -> None:
        self.build, self.find_global = build, find_global
        self.named: dict[str, Parts] = {}

    def typed(self, cursor: Cursor) -> tuple[Type, Parts]:
        """A type and a value, and any comma after them."""
        type = cursor.type()
        return type, self.value(cursor, type)

    def value(self, cursor: Cursor, type: Type) -> Parts:
        token = cursor.take()
        parts = self.named[token] if token[0] == "%" else self._constant(token, cursor, type)
        cursor.accept(",")
        return parts

    @staticmethod
    def starts_value(token: str) -> bool:
        return (
            token[0] in "%@<[{-0123456789"
            or token in ZEROS
            or token in _EXPRESSIONS
            or token == "blockaddress"
            or token[:2] == 'c"'
        )

    def _constant(self, token: str, cursor: Cursor, type: Type) -> Parts:
        if token[0] == "@":
            return [self.find_global(token[1:]), const("i64", 0)]
        if token in ZEROS:
            return zeros(type)
        if token in CLOSERS:
            packed = token == "<" and cursor.accept("{")
            parts = []
            while not cursor.accept("}" if packed else CLOSERS[token]):
                parts += self.typed(cursor)[1]
            cursor.at += packed
            return parts
        if token in _EXPRESSIONS:
            return self._expression(token, cursor, type)
        if token[0] == "c":
            return [const("i8", byte) for byte in unescape(token[1:])]
        if token[0] not in "-0123456789":
            what = (
                "the address of a label" if token == "blockaddress" else f"the constant expression '{token}'"
            )
            raise Unsupported(f"{what} is not supported")
        return [_number(token, type.scalar)]

    def _expression(self, op: str, cursor: Cursor, type: Type) -> Parts:
        if op == "true":
            return [const("i1", 1)]
        while not cursor.accept("("):
            cursor.take()
        if op == "getelementptr":
            parts = self.element_pointer(cursor)
        else:
            source, parts = self.typed(cursor)
            if op == "splat":
                parts = parts * type.count
            elif cursor.accept("to"):
                parts = convert_bits(self.build, op, parts, source, cursor.type())
            else:
                parts = [self.build.binary(op, parts[0], self.typed(cursor)[1][0])]
        cursor.take()
        return parts

    def element_pointer(self, cursor: Cursor, steps: list[Step] | None = None) -> Parts:
        """The operands of a getelementptr. Its indices are added to `steps`."""
        build = self.build
        type = cursor.type()
        cursor.take()
        target, offset = self.typed(cursor)[1]
        first = True
        while cursor.peek() not in ("", ")"):
            (index,) = self.typed(cursor)[1]
            if steps is not None:
                steps.append(Step(index, type.count if type.element else None, type.size))
            if not first and type.element is None:
                assert isinstance(index, Const)
                start, type = type.fields[index.value]
                offset = build.binary("add", offset, start)
                continue
            if not first and type.element is not None:
                type = type.element
            first = False
            offset = build.binary("add", offset, scaled_index(build, index, type.size))
        return [target, offset]


def scaled_index(build: Builder, index: Value, size: int) -> Value:
    """In bytes. An index that is outside every object stays so."""
    wide = build.resize(index, "i64", signed=True)
    if size > 1 and not (wide.op in ("sext", "zext") and bits(wide.args[0].type) <= 32):
        # A 64-bit index times the size could wrap round to an offset inside the object.
        limit = (1 << 60) // size
        wide = build.binary("llvm.smin", build.binary("llvm.smax", wide, -limit), limit)
    return build.binary("mul", wide, size)
