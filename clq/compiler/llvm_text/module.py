"""An index into clang's text. Nothing is parsed until it is asked for, so a kernel pays only for itself."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from attrs import evolve

from clq.compiler.faults import Place
from clq.compiler.llvm_text.lines import NAME, unescape
from clq.compiler.llvm_text.metadata import Metadata, unquote
from clq.compiler.llvm_text.symbols import (
    KERNEL_BODY_PREFIX,
    Definition,
    Variable,
    index_aliases,
    index_functions,
    index_variables,
)

_SYMBOL = re.compile(rf"@(?<!blockaddress\(@)({NAME})")
_NAMED_TYPE = re.compile(rf"\n(%{NAME}) = type (.*)")
_TRIPLE = re.compile(r'target triple = "(.*)"')
_FILE_NAME = re.compile(r'filename: ("[^"]*")')
_FOOTER = re.compile(r"\n(?:attributes #|![a-z]).*")
_MIN_SHRINKAGE = 4
_LOCATION = re.compile(r"!dbg (!\d+)")


class Module:
    """An LLVM module as clang or LLVM prints it: types, variables, functions and metadata, in that order.

    Symbols are named as the text spells them, without the `@`. An alias is one more key for its target,
    whose `name` stays its own.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.functions, self.prototypes = index_functions(text)
        self._code_end = max((each.end for each in self.functions.values()), default=0)
        self._preamble = text[: next((each.start for each in self.functions.values()), len(text))]
        self._files: dict[str, str] = {}
        self._places: dict[str, Place | None] = {}
        self._aliases = index_aliases(self._preamble) if " alias " in self._preamble else {}
        for name, (qualifiers, target) in self._aliases.items():
            self._add_alias(name, qualifiers, target)
        self.kernels = {unquote(name): each for name, each in self.functions.items() if each.is_kernel}

    def _add_alias(self, name: str, qualifiers: str, target: str) -> None:
        if function := self.functions.get(target):
            self.functions[name] = evolve(function, qualifiers=qualifiers + "_kernel " * function.is_kernel)
        # Clang calls a kernel's alias through a body that it never defines.
        if body := self.functions.get(KERNEL_BODY_PREFIX + target):
            self.functions[KERNEL_BODY_PREFIX + name] = body
            self.prototypes.pop(KERNEL_BODY_PREFIX + name, None)

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(self.text)

    @cached_property
    def triple(self) -> str:
        found = _TRIPLE.search(self._preamble)
        return found[1] if found else ""

    @cached_property
    def variables(self) -> dict[str, Variable]:
        found = index_variables(self._preamble)
        return found | {name: found[target] for name, (_, target) in self._aliases.items() if target in found}

    @cached_property
    def named_types(self) -> dict[str, str]:
        return dict(_NAMED_TYPE.findall(self._preamble))

    def function_text(self, name: str) -> str:
        function = self.functions[name]
        return self.text[function.start : function.end].strip()

    def references(self, function: Definition) -> Iterator[tuple[str, int]]:
        """The symbols that a function's body names, and where in the text."""
        for match in _SYMBOL.finditer(self.text, function.start + len(function.header), function.end):
            yield match[1], match.start()

    def reachable(self, *roots: Definition) -> set[str]:
        found, pending = {root.name for root in roots}, list(roots)
        while pending:
            for name, _ in self.references(pending.pop()):
                if name not in found and name in self.functions:
                    found.add(name)
                    pending.append(self.functions[name])
        return found

    def only(self, *kernels: str) -> str:
        """Text that serves for these kernels, and is not much longer than they need. All variables stay."""
        roots = [*map(self.kernels.__getitem__, kernels), *self._named_in_preamble]
        needed = map(self.functions.__getitem__, self.reachable(*roots))
        bodies = [self.text[start:end] for start, end in sorted({(each.start, each.end) for each in needed})]
        # Cutting it down pays only if most of the text goes.
        if sum(map(len, bodies)) * _MIN_SHRINKAGE > self._code_end:
            return self.text
        code = "".join([self._preamble, *bodies, *self.prototypes.values(), *self._footer])
        return "\n".join([code, *self.metadata.needed_by(code), ""])

    @cached_property
    def _named_in_preamble(self) -> list[Definition]:
        """By aliases, and by lists such as `llvm.used`."""
        return [self.functions[name] for name in _SYMBOL.findall(self._preamble) if name in self.functions]

    @cached_property
    def _footer(self) -> list[str]:
        """The groups of attributes and the named metadata."""
        return _FOOTER.findall(self.text, self._code_end, self.metadata.start)

    def attributes(self, function: Definition) -> str:
        groups = re.findall(r" (#\d+) ", function.header)
        start = f"\nattributes {groups[-1]} " if groups else None
        return next((line for line in self._footer if start and line.startswith(start)), "")

    def place(self, node: str) -> Place | None:
        """Where in the source a `!dbg` node points."""
        if node not in self._places:
            self._places[node] = self._place(node) if node else None
        return self._places[node]

    def _place(self, node: str) -> Place | None:
        record = self.metadata.fields(node)
        if "var" in record:
            node = record["var"]
            record = self.metadata.fields(node)
        if record.get("line", "0") == "0":
            return None
        file = self._file_of(node if "file" in record else record["scope"])
        return Place(file, int(record["line"]), int(record.get("column", "file" in record)))

    def place_at(self, offset: int) -> Place | None:
        """Where in the source the rest of the text's line at this offset comes from."""
        location = _LOCATION.search(self.text, offset, self.text.index("\n", offset))
        return self.place(location[1]) if location else None

    def _file_of(self, scope: str) -> str:
        if scope not in self._files:
            record = self.metadata.fields(scope)
            while "file" not in record:
                record = self.metadata.fields(record["scope"])
            (name,) = _FILE_NAME.findall(self.metadata.line(record["file"]))
            self._files[scope] = os.fsdecode(unescape(name))
        return self._files[scope]
