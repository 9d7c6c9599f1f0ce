"""Reads types, flags and attributes from a line's tokens."""

from __future__ import annotations

from clq.compiler.llvm_text.lines import TOKEN
from clq.compiler.llvm_text.module import Module
from clq.compiler.reader import types
from clq.compiler.reader.errors import Unsupported
from clq.compiler.reader.types import Type
from clq.compiler.targets import AMDGCN

_FLOATS = ("half", "float", "double")
_UNSUPPORTED = {"bfloat": "__bf16", "fp128": "long double", "metadata": "metadata", "token": "token"}
_TYPE_STARTS = frozenset({"void", "ptr", "target", "<", "[", "{", *_FLOATS, *_UNSUPPORTED}) | {
    f"i{bits}" for bits in range(1025)
}


class TypeTable:
    """The types of one module, by name."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.known: dict[str, Type] = {"void": types.VOID}

    def named(self, name: str) -> Type:
        if name in _UNSUPPORTED:
            raise Unsupported(f"the type '{_UNSUPPORTED[name]}' is not supported")
        if name not in self.known:
            is_scalar = name[0] != "%"
            self.known[name] = (
                types.scalar(name) if is_scalar else self.cursor(self._module.named_types[name]).type()
            )
        return self.known[name]

    def pointer(self, address_space: int) -> Type:
        return types.pointer(4 if self._module.triple == AMDGCN and address_space in (3, 5) else 8)

    def cursor(self, text: str) -> Cursor:
        return Cursor(TOKEN.findall(text), self)


class Cursor:
    """A position among tokens."""

    __slots__ = ("at", "table", "tokens")

    def __init__(self, tokens: list[str], table: TypeTable, at: int = 0) -> None:
        self.tokens, self.table, self.at = tokens, table, at

    def peek(self) -> str:
        return self.tokens[self.at] if self.at < len(self.tokens) else ""

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token: str) -> bool:
        found = self.at < len(self.tokens) and self.tokens[self.at] == token
        self.at += found
        return found

    def skip_parentheses(self) -> None:
        depth = int(self.accept("("))
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)

    def skip_operand(self) -> None:
        """Moves past the next comma that no bracket encloses."""
        depth = 0
        while (token := self.take()) != "," or depth:
            depth += (token in ("(", "[", "<", "{")) - (token in (")", "]", ">", "}"))

    def words(self) -> list[str]:
        """Takes the flags and attributes that come before a type."""
        found = []
        while (token := self.tokens[self.at]) not in _TYPE_STARTS and token[0] != "%":
            found.append(self.take())
            self.skip_parentheses()
        return found

    def type(self) -> Type:
        token = self.take()
        if (known := self.table.known.get(token)) is not None:
            return known
        if token == "ptr":
            address_space = 0
            if self.accept("addrspace"):
                address_space = int(self.tokens[self.at + 1])
                self.at += 3
            return self.table.pointer(address_space)
        if token == "target":  # an image, sampler or event: a pointer, as on the other targets
            self.skip_parentheses()
            return types.pointer(8)
        if token == "{" or (token == "<" and self.accept("{")):
            members = []
            while not self.accept("}"):
                members.append(self.type())
                self.accept(",")
            return types.structure(members, packed=token == "<" and self.accept(">"))
        if token in ("<", "["):
            count = int(self.take())
            self.at += 1
            element = self.type()
            self.at += 1
            return (types.vector if token == "<" else types.array)(count, element)
        return types.VOID if token == "opaque" else self.table.named(token)
