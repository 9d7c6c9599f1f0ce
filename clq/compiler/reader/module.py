"""Finds things in the text of an LLVM module. A function is read only when it is asked for."""

from __future__ import annotations

import os
import re
from functools import cached_property

from attrs import frozen

from clq.compiler.faults import Place
from clq.compiler.reader import types
from clq.compiler.reader.functions import index_functions
from clq.compiler.reader.lines import NAME, TOKEN, Line, read_blocks, unescape
from clq.compiler.reader.metadata import Metadata
from clq.compiler.reader.partial_stores import fuse_partial_stores
from clq.compiler.reader.registers import register_variables
from clq.compiler.reader.types import Type
from clq.compiler.targets import AMDGCN

_GLOBAL = re.compile(rf"^(@{NAME}) = (.*)", re.M)
_NAMED_TYPE = re.compile(rf"^(%{NAME}) = type (.*)", re.M)
_POSITION = re.compile(r"line: (\d+)(?:, column: (\d+))?, scope: (![0-9]+)")
_TYPE_STARTS = frozenset({"void", "half", "float", "double", "ptr", "target", "<", "[", "{"}) | {
    f"i{bits}" for bits in range(1025)
}


@frozen(eq=False)
class Body:
    """A function's header from its return type on, and its blocks by label."""

    module: Module
    header: list[str]
    blocks: dict[str, list[Line]]
    size: int
    registers: frozenset[str]

    @property
    def is_cold(self) -> bool:
        groups = [token for token in self.header if token[0] == "#"]
        return any(f"attributes {group} = {{ cold " in self.module.text for group in groups)


class Module:
    def __init__(self, text: str, *, is_library: bool = False) -> None:
        self.text, self.is_library = text, is_library
        triple = re.search(r'^target triple = "(.*)"', text, re.M)
        assert triple is not None
        self.triple = triple[1]
        self.functions, _ = index_functions(text)
        preamble = text[: min((each.start for each in self.functions.values()), default=len(text))]
        self.globals: dict[str, str] = dict(_GLOBAL.findall(preamble))
        self._type_texts: dict[str, str] = dict(_NAMED_TYPE.findall(preamble))
        self.types: dict[str, Type] = {"void": types.VOID}
        self._bodies: dict[str, Body] = {}
        self._files: dict[str, str] = {}

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            header, blocks = read_blocks(self.function_text(name))
            size = sum(map(len, blocks.values()))
            registers = register_variables(blocks)
            fuse_partial_stores(blocks, registers)
            self._bodies[name] = Body(self, header, blocks, size, registers)
        return self._bodies[name]

    def function_text(self, name: str) -> str:
        function = self.functions[name]
        return self.text[function.start : function.end].strip()

    def named_type(self, name: str) -> Type:
        type = self.types.get(name)
        if type is None:
            type = types.scalar(name) if name[0] != "%" else self.cursor(self._type_texts[name]).type()
            self.types[name] = type
        return type

    def pointer(self, address_space: int) -> Type:
        return types.pointer(4 if self.triple == AMDGCN and address_space in (3, 5) else 8)

    def cursor(self, text: str) -> Cursor:
        return Cursor(TOKEN.findall(text), self)

    @cached_property
    def _metadata(self) -> Metadata:
        return Metadata(self.text)

    def place(self, debug: str) -> Place | None:
        position = _POSITION.search(self._metadata.line(debug)) if debug else None
        if position is None or position[1] == "0":
            return None
        return Place(self._file_of(position[3]), int(position[1]), int(position[2] or 0))

    def likely(self, node: str) -> bool | None:
        """Which way a branch nearly always goes."""
        weights = re.findall(r"i32 ([0-9]+)", self._metadata.line(node)) if node and self.is_library else []
        if len(weights) != 2 or max(map(int, weights)) < 100 * min(map(int, weights)):
            return None
        return int(weights[0]) > int(weights[1])

    def _file_of(self, scope: str) -> str:
        if scope not in self._files:
            file = self._metadata.line(re.findall(r"file: (![0-9]+)", self._metadata.line(scope))[0])
            self._files[scope] = os.fsdecode(unescape(re.findall(r'filename: ("[^"]*")', file)[0]))
        return self._files[scope]


class Cursor:
    """A position among tokens."""

    __slots__ = ("at", "module", "tokens")

    def __init__(self, tokens: list[str], module: Module, at: int = 0) -> None:
        self.tokens, self.module, self.at = tokens, module, at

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

    def words(self) -> list[str]:
        """Takes the flags and attributes that come before a type."""
        found = []
        while (token := self.tokens[self.at]) not in _TYPE_STARTS and token[0] != "%":
            found.append(self.take())
            self.skip_parentheses()
        return found

    def type(self) -> Type:
        token = self.take()
        if (known := self.module.types.get(token)) is not None:
            return known
        if token == "ptr":
            address_space = 0
            if self.accept("addrspace"):
                address_space = int(self.tokens[self.at + 1])
                self.at += 3
            return self.module.pointer(address_space)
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
        return types.VOID if token == "opaque" else self.module.named_type(token)
