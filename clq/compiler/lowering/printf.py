"""Turns each `printf` into a record in the launch's buffer, laid out as in compiler/printf.py."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from attrs import evolve, frozen

from clq.compiler import abi
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import Access, MemoryObject, Order, Space
from clq.compiler.ir.rewrite import rewrite
from clq.compiler.ir.values import Block, Const, Instr, Value, const, size_of
from clq.compiler.printf import COUNTER, ITEM, Kind, string_arguments

_ZERO = const("i64", 0)


@frozen
class _Item:
    kind: Value
    elements: Sequence[Value]
    text: Sequence[Value] = ()  # a pointer to the characters that follow the elements
    text_length: Value = _ZERO

    @property
    def element_bytes(self) -> int:
        return size_of(self.elements[0].type)

    @property
    def fixed_bytes(self) -> int:
        return len(self.elements) * self.element_bytes


def lower_printf(kernel: Kernel) -> bool:
    """Runs after promotion, which reveals the formats, and before dispatch.

    Its stores are unchecked. That assumes that a record is exactly as long as the room that it reserves,
    so each string is measured once, and then copied by that length.
    """
    buffer = MemoryObject(Space.BUFFER, "the printf buffer", None, position=abi.PRINTF_BUFFER)
    buffer.trusted = True

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op != "printf":
            return None
        access = Access(instr.attr.place, checked=kernel.options.checked)
        return [_Call(build, buffer, access).emit(instr.attr.arguments, instr.args)]

    kernel.prints = kernel.uses("printf")
    for function in kernel.bodies() if kernel.prints else ():
        rewrite(function, kernel.words, rule)
    return kernel.prints


def _known_text(pointer: Sequence[Value]) -> bytes | None:
    target, start = pointer
    if isinstance(target, MemoryObject) and target.space is Space.CONSTANT and isinstance(start, Const):
        text, terminator, _ = target.data[start.value :].partition(b"\0")
        return text if terminator else None
    return None


def _kind(kind: Kind) -> Value:
    return const("i16", kind)


@frozen
class _Call:
    build: Builder
    buffer: MemoryObject
    access: Access

    def emit(self, types: Sequence[tuple[str, int]], operands: Sequence[Value]) -> Value:
        """printf's result: 0, or -1 if the buffer is full."""
        build = self.build
        items = list(self._items(types, iter(operands)))
        size: Value = const("i64", COUNTER.size)
        for item in items:
            size = build.binary("add", size, self._padded_size(item))
        used = build.emit(
            "atomic",
            "i64",
            (self.buffer, _ZERO, size),
            evolve(self.access, operation="add", order=Order.RELAXED),
        )
        start = build.binary("add", used, COUNTER.size)
        fits = build.compare("ule", build.binary("add", start, size), build.launch(abi.PRINTF_BUFFER + 8))
        build.either(fits, partial(self._write_record, start, size, items))
        return build.select(fits, const("i32", 0), const("i32", -1))

    def _items(self, types: Sequence[tuple[str, int]], operands: Iterator[Value]) -> Iterator[_Item]:
        format, *arguments = (list(islice(operands, count)) for _, count in types)
        yield self._string(format)
        text = _known_text(format)
        strings = None if text is None else string_arguments(text)
        for position, ((kind, _), parts) in enumerate(zip(types[1:], arguments, strict=True)):
            if kind == "pointer" and strings is not None and position in strings:
                yield self._string(parts)
            elif kind == "pointer":
                yield self._pointer(parts, may_be_string=strings is None)
            elif kind == "number":
                yield _Item(_kind(Kind.INTEGER if parts[0].type.startswith("i") else Kind.FLOAT), parts)
            else:  # No conversion takes a struct.
                yield _Item(_kind(Kind.POINTER), [_ZERO])

    def _string(self, pointer: Sequence[Value]) -> _Item:
        known = _known_text(pointer)
        length = self._measure(pointer) if known is None else const("i64", len(known))
        return _Item(_kind(Kind.STRING), [_ZERO], pointer, length)

    def _pointer(self, pointer: Sequence[Value], *, may_be_string: bool) -> _Item:
        build = self.build
        address = build.emit("pointer.pack", "i64", pointer)  # as a cast to an integer gives it
        if not may_be_string:
            return _Item(_kind(Kind.POINTER), [address])
        # The format is known only at run time. String literals are in constant memory.
        is_constant = build.compare("eq", build.emit("object.space", "i32", pointer[:1]), 2)
        (length,) = build.either(is_constant, lambda: [self._measure(pointer)], lambda: [_ZERO])
        kind = build.select(is_constant, _kind(Kind.STRING), _kind(Kind.POINTER))
        return _Item(kind, [address], pointer, length)

    def _measure(self, pointer: Sequence[Value]) -> Value:
        """A string's length. One without a terminator ends with its object, where reads give zero."""
        build = self.build
        before, loop, after = build.block, Block(), Block()
        before.jump(loop)
        build.block = loop
        length = build.phi("i64", {before: _ZERO})
        character = self._character(pointer, length)
        length.incoming[loop] = build.append("add", "i64", (length, const("i64", 1)))
        loop.branch(build.compare("ne", character, 0), loop, after)
        build.block = after
        return length

    def _character(self, pointer: Sequence[Value], index: Value) -> Value:
        target, start = pointer
        return self.build.emit("load", "i8", (target, self.build.binary("add", start, index)), self.access)

    def _padded_size(self, item: _Item) -> Value:
        unpadded = self.build.binary("add", item.text_length, ITEM.size + item.fixed_bytes + 7)
        return self.build.binary("and", unpadded, -8)

    def _write_record(self, start: Value, size: Value, items: Sequence[_Item]) -> list[Value]:
        build = self.build
        self._store(start, 0, size)
        at = build.binary("add", start, COUNTER.size)
        for item in items:
            self._store(at, ITEM.size, *item.elements)
            if item.text:
                text_start = build.binary("add", at, ITEM.size + item.fixed_bytes)
                build.either(build.compare("ne", item.text_length, 0), partial(self._copy, text_start, item))
            # The head comes last, so that it vouches for the payload even if the launch is stopped.
            length = build.resize(build.binary("add", item.text_length, item.fixed_bytes), "i32")
            self._store(at, 4, length)
            self._store(at, 0, item.kind, const("i16", item.element_bytes))
            at = build.binary("add", at, self._padded_size(item))
        return []

    def _copy(self, start: Value, item: _Item) -> list[Value]:
        with self.build.counting(_ZERO, item.text_length) as index:
            self._store(self.build.binary("add", start, index), 0, self._character(item.text, index))
        return []

    def _store(self, start: Value, offset: int, *elements: Value) -> None:
        where = self.build.binary("add", start, offset)
        self.build.emit(
            "store", "void", (self.buffer, where, *elements), evolve(self.access, count=len(elements))
        )
