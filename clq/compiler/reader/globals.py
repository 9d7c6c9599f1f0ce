"""Makes memory objects of a module's global variables."""

import os
import re

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import OFFSET_BITS, MemoryObject, Space
from clq.compiler.ir.values import Block, Const, size_of
from clq.compiler.llvm_text.lines import unescape
from clq.compiler.reader.bodies import Bodies
from clq.compiler.reader.cursor import Cursor
from clq.compiler.reader.operands import ZEROS, Operands
from clq.compiler.reader.types import Type
from clq.errors import BuildError

# A program's constants and variables count down from here, in the module's order, so that a pointer
# that one kernel leaves in a variable means the same to the next. Other objects count up from 1.
LAST_NUMBER = 0x7FFF
MAX_GLOBALS = 0x4000
_MAX_LEAVES = 1024
_ALIGNMENT = 128


def describe_layout(target: MemoryObject, type: Type) -> MemoryObject:
    element = type.innermost()
    target.element_size = element.size or 1
    if element.size <= _MAX_LEAVES:
        target.leaves = [(offset, leaf.scalar) for offset, leaf in element.leaves()]
    return target


class Globals:
    def __init__(self, owner: Bodies) -> None:
        self._owner, self._variables = owner, owner.module.variables
        self._objects: dict[str, MemoryObject] = {}
        self._numbers = {name: LAST_NUMBER - index for index, name in enumerate(self._variables)}
        if len(self._variables) > MAX_GLOBALS:
            raise BuildError(f"error: the program has more than {MAX_GLOBALS} global variables and strings")

    def variables(self) -> list[MemoryObject]:
        """The program-scope variables, each at its place in their block."""
        names = [
            name for name, each in self._variables.items() if each.address_space == 1 and not each.is_constant
        ]
        found, position = [self.find(name) for name in names], 0
        for variable in found:
            variable.position = position
            position += -(-len(variable.data) // _ALIGNMENT) * _ALIGNMENT
        return found

    def constants(self) -> list[MemoryObject]:
        return [
            self.find(name)
            for name, each in self._variables.items()
            if each.is_constant and not each.is_external
        ]

    def find(self, name: str) -> MemoryObject:
        if name not in self._objects:
            self._read(name)
        return self._objects[name]

    def _read(self, name: str) -> None:
        if name not in self._variables:
            raise BuildError(f"error: pointers to functions ({name}) are not supported")
        variable = self._variables[name]
        cursor = self._owner.types.cursor(variable.text)
        type = cursor.type()
        shown = source_name(name)
        if variable.is_external:
            raise BuildError(f"error: undefined variable '{shown}'")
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
            target.data = self._initial_bytes(target, cursor, type)

    def _initial_bytes(self, target: MemoryObject, cursor: Cursor, type: Type) -> bytes:
        if cursor.peek() in ZEROS:
            return bytes(type.size)
        data = bytearray(type.size)
        parts = iter(Operands(Builder(Block()), self.find).value(cursor, type))
        for offset, leaf in type.leaves():
            part, tag = next(parts), 0
            if isinstance(part, MemoryObject):
                target.refers_to.append(part)
                tag = part.number << OFFSET_BITS[leaf.scalar]
                part = next(parts)
            if not isinstance(part, Const):
                raise BuildError(
                    f"error: the initial value of {target.description} is an address as an integer"
                )
            size = size_of(leaf.scalar)
            data[offset : offset + size] = ((part.value + tag) % (1 << 8 * size)).to_bytes(size, "little")
        return bytes(data)


def source_name(name: str) -> str:
    """A variable's name without what clang adds: its function before it, a number or `.addr` after it."""
    pieces = os.fsdecode(unescape(name.removeprefix("%"))).split(".")
    return next((piece for piece in reversed(pieces) if not re.fullmatch(r"\d*|addr", piece)), "(unnamed)")
