"""Makes memory objects of a module's global variables.

A program's objects are numbered by their order in its text, so every kernel must be read from a text that
has them all, as `Module.only` gives it. The library's tables are trusted: its code bounds their indices.
"""

import os
import re
from collections.abc import Callable

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.fold import evaluate
from clq.compiler.ir.memory import OFFSET_BITS, MemoryObject, Space
from clq.compiler.ir.values import Block, Const, Instr, Value, bits, const, size_of
from clq.compiler.llvm_text.lines import unescape
from clq.compiler.llvm_text.symbols import Variable, function_name
from clq.compiler.reader.bodies import Bodies
from clq.compiler.reader.cursor import Cursor
from clq.compiler.reader.errors import Unsupported
from clq.compiler.reader.operands import CLOSERS, ZEROS, Operands
from clq.compiler.reader.types import Type
from clq.errors import BuildError

# A program's constants and variables count down from here, in the module's order, so that a pointer
# that one kernel leaves in a variable means the same to the next. Other objects count up from 1.
LAST_NUMBER = 0x7FFF
MAX_GLOBALS = 0x4000
_MAX_LEAVES = 1024
_ALIGNMENT = 128


def describe_layout(target: MemoryObject, type: Type) -> MemoryObject:
    """Only advice, for copies and for messages: a union or a cast may put any type anywhere."""
    element = type.innermost()
    target.element_size = element.size or 1
    if element.size <= _MAX_LEAVES:
        target.leaves = [
            (offset + at * size_of(word), word)
            for offset, leaf in element.leaves()
            for at, word in enumerate(leaf.words)
        ]
    return target


class Globals:
    """The objects of one module, each read when it is first named."""

    def __init__(self, owner: Bodies) -> None:
        self._owner, self._variables = owner, owner.module.variables
        self._objects: dict[str, MemoryObject] = {}
        self._unread: list[tuple[MemoryObject, Cursor, Type]] = []
        self._numbers = {name: LAST_NUMBER - index for index, name in enumerate(self._variables)}
        self._operands = Operands(Builder(Block()), self._declare)
        if len(self._variables) > MAX_GLOBALS:
            raise BuildError(f"error: the program has more than {MAX_GLOBALS} global variables and strings")

    def variables(self) -> list[MemoryObject]:
        """The program-scope variables, each at its place in their block."""
        found, position = self._all(lambda each: each.is_program_variable), 0
        for variable in found:
            variable.position = position
            position += -(-len(variable.data) // _ALIGNMENT) * _ALIGNMENT
        return found

    def constants(self) -> list[MemoryObject]:
        return self._all(lambda each: each.is_constant and not each.is_external)

    def _all(self, is_wanted: Callable[[Variable], bool]) -> list[MemoryObject]:
        try:
            return [
                self.find(name)
                for name, each in self._variables.items()
                if name == each.name and is_wanted(each)
            ]
        except Unsupported as error:
            raise BuildError(f"error: {error}") from None

    def find(self, name: str) -> MemoryObject:
        """With the initial values of all that it points to. A long chain of those takes no recursion."""
        found = self._declare(name)
        while self._unread:
            target, cursor, type = self._unread.pop()
            data = bytearray(type.size)
            self._initialize(target, memoryview(data), cursor, type)
            target.data = bytes(data)
        return found

    def _declare(self, name: str) -> MemoryObject:
        if name not in self._variables:
            raise Unsupported(f"pointers to functions ({function_name(name)}) are not supported")
        variable = self._variables[name]
        name = variable.name  # of an alias's target
        if name in self._objects:
            return self._objects[name]
        cursor = self._owner.types.cursor(variable.text)
        type, shown = cursor.type(), source_name(name)
        if variable.is_external:
            raise Unsupported(f"undefined variable '{shown}'")
        if variable.address_space == 3:
            target = MemoryObject(Space.LOCAL, f"the __local variable '{shown}'", type.size)
        elif variable.is_constant:
            description = "a string literal" if name.startswith(".str") else f"the constant '{shown}'"
            target = MemoryObject(Space.CONSTANT, description, type.size, constant=True)
        else:
            target = MemoryObject(Space.VARIABLE, f"the __global variable '{shown}'", type.size)
        self._objects[name] = describe_layout(target, type)
        target.trusted = self._owner.is_library
        if target.space is not Space.LOCAL:
            target.number = 0 if target.trusted else self._numbers[name]
            self._unread.append((target, cursor, type))
        return target

    def _initialize(self, target: MemoryObject, data: memoryview, cursor: Cursor, type: Type) -> None:
        """Writes a constant over zeros, in time that goes by its text and not by its size."""
        token = cursor.peek()
        if token in ZEROS:
            cursor.take()
        elif token.startswith('c"'):
            data[: type.size] = unescape(cursor.take()[1:])
        elif token in CLOSERS and not type.is_vector:
            brackets = 1 + (token == "<")
            cursor.at += brackets
            for offset, member in type.members():
                cursor.type()
                self._initialize(target, data[offset:], cursor, member)
            cursor.at += brackets
        else:
            parts = self._operands.value(cursor, type)
            if type.is_pointer:
                parts = [Instr("pointer.pack", type.scalar, parts)]
            number = at = 0
            for part in parts:
                number |= _evaluate(target, part).value << at
                at += bits(part.type)
            data[: type.size] = number.to_bytes(type.size, "little")
        cursor.accept(",")


def _evaluate(holder: MemoryObject, value: Value) -> Const:
    """A constant expression, in which a pointer is as in memory. `holder` then refers to its object."""
    if isinstance(value, Const):
        return value
    if isinstance(value, MemoryObject):
        holder.refers_to.append(value)
        return const(value.type, value.number)
    if value.op == "pointer.object":  # made from an integer, all of which then counts as the offset
        return const(value.type, 0)
    args = [_evaluate(holder, arg) for arg in value.args]
    if value.op in ("pointer.pack", "pointer.key"):
        return const(value.type, (args[0].value << OFFSET_BITS[value.type]) + args[1].value)
    result = (
        const(value.type, args[0].value)
        if value.op == "pointer.offset"
        else evaluate(value.op, value.type, args, value.attr)
    )
    if result is None:
        raise Unsupported(
            f"the initial value of {holder.description} is not a constant that clq can work out"
        )
    return result


def private_name(name: str) -> str:
    return f"the private variable '{source_name(name)}'"


def source_name(name: str) -> str:
    """A variable's name without what clang adds: its function before it, a number or `.addr` after it."""
    name = os.fsdecode(unescape(name.removeprefix("%")))
    if name.startswith("_Z"):  # C++ puts the function of a __local or static variable before it.
        name = function_name(re.sub(r"^_ZZ.*E(?=\d)", "_Z", name))
    pieces = name.split(".")
    return next((piece for piece in reversed(pieces) if not re.fullmatch(r"\d*|addr", piece)), "(unnamed)")
