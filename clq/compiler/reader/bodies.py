"""A module's functions, each made ready for inlining when it is first called."""

from __future__ import annotations

import re
from functools import cached_property

from attrs import frozen

from clq.compiler.llvm_text.lines import Line, read_blocks
from clq.compiler.llvm_text.module import Module
from clq.compiler.reader.call_graph import CALLEE
from clq.compiler.reader.cursor import Cursor, TypeTable
from clq.compiler.reader.loop_exits import keep_in_loops
from clq.compiler.reader.partial_stores import fuse_partial_stores
from clq.compiler.reader.registers import Variables, drop_casts_of_variables
from clq.compiler.reader.types import Type
from clq.compiler.targets import AMDGCN

_MIN_ODDS = 100  # of a branch that counts as nearly always taken
_SUB_GROUP_CALL = re.compile(r"_Z\d+(intel_)?sub_group_")


@frozen(eq=False)
class Body:
    """A function's lines by block, the entry first."""

    owner: Bodies
    name: str
    result: Type
    parameters: list[
        tuple[str, Type, Type | None]
    ]  # name, type and, if it is `byval`, the type that it copies
    blocks: dict[str, list[Line]]
    size: int
    registers: frozenset[str]  # variables that need no memory
    skipped: frozenset[str]  # variables that clang may not have zeroed

    @property
    def is_cold(self) -> bool:
        module = self.owner.module
        return "{ cold " in module.attributes(module.functions[self.name])


class Bodies:
    """Of the program, which clang has not optimized, or of a part of the library, which it has."""

    def __init__(self, module: Module, *, is_library: bool = False) -> None:
        self.module, self.is_library = module, is_library
        self.types = TypeTable(module)
        self.passes_unions_in_registers = module.triple == AMDGCN and "union." in "".join(module.named_types)
        self._read: dict[str, Body] = {}

    def body(self, name: str) -> Body:
        if name not in self._read:
            header, blocks = read_blocks(self.module.function_text(name))
            drop_casts_of_variables(blocks)
            if self._has_sub_groups:
                keep_in_loops(blocks, self._acts_in_sub_group)
            size, variables = sum(map(len, blocks.values())), Variables(blocks)
            registers = variables.registers()
            skipped = frozenset[str]() if self.is_library else variables.skipped()
            fuse_partial_stores(blocks, registers)
            self._read[name] = Body(self, name, *self._prototype(header), blocks, size, registers, skipped)
        return self._read[name]

    @cached_property
    def _has_sub_groups(self) -> bool:
        return not self.is_library and any(map(_SUB_GROUP_CALL.match, self.module.prototypes))

    def _acts_in_sub_group(self, name: str) -> bool:
        """Whether the function is such an operation, or reaches one."""
        reached, seen = [name], {name}
        for each in reached:
            if each in self.module.functions:
                callees = set(CALLEE.findall(self.module.function_text(each))) - seen
                reached += callees
                seen |= callees
            elif _SUB_GROUP_CALL.match(each):
                return True
        return False

    def likely(self, node: str) -> bool | None:
        """Which way a branch of the library nearly always goes."""
        line = self.module.metadata.line(node) if node and self.is_library else ""
        weights = [int(weight) for weight in re.findall(r"i32 ([0-9]+)", line)]
        if len(weights) != 2 or max(weights) < _MIN_ODDS * min(weights):
            return None
        return weights[0] > weights[1]

    def _prototype(self, header: list[str]) -> tuple[Type, list[tuple[str, Type, Type | None]]]:
        cursor = Cursor(header, self.types)
        cursor.words()
        result = cursor.type()
        cursor.at += 2
        found = []
        while not cursor.accept(")"):
            type, copied = cursor.type(), None
            while (token := cursor.take())[0] != "%":
                if token == "byval":
                    copied = Cursor(header, self.types, cursor.at + 1).type()
                cursor.skip_parentheses()
            found.append((token, type, copied))
            cursor.accept(",")
        return result, found
