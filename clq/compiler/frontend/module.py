"""An index into clang's text. Nothing is parsed until it is asked for, so a kernel pays only for itself."""

import re
from collections.abc import Iterator
from functools import cached_property

from attrs import frozen

from clq.compiler.faults import Place
from clq.compiler.reader.module import unescape

# Clang makes each kernel a stub that calls a function of this name.
KERNEL_BODY_PREFIX = "__clang_ocl_kern_imp_"

_NAME = r'@("[^"]*"|[-\w$.]+)'
_SYMBOL = re.compile(_NAME)
_FUNCTION = re.compile(rf"\n(define|declare) ([^@\n]*){_NAME}\(.*")
_VARIABLE = re.compile(rf"\n{_NAME} = (\w+)")
_NODE = re.compile(r"\n(!\d+) = (.*)")
_LOCATION = re.compile(r"!dbg (!\d+)")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ITEM = re.compile(r'!("[^"]*")|([^,{} ][^,}]*)')


@frozen
class Function:
    name: str  # as the text spells it, so maybe quoted
    qualifiers: str
    header: str
    start: int
    end: int

    @property
    def is_kernel(self) -> bool:
        return "_kernel " in self.qualifiers

    @property
    def is_exported(self) -> bool:
        return not self.qualifiers.startswith(("internal", "private", "linkonce", "weak"))


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.functions: dict[str, Function] = {}
        self.declared: list[str] = []
        at = 0
        while match := _FUNCTION.search(text, at):
            at = match.end()
            if match[1] == "declare":
                self.declared.append(match[3])
            else:
                at = text.index("\n}\n", at) + 2
                self.functions[match[3]] = Function(match[3], match[2], match[0], match.start(), at)
        self.kernels = {unquote(name): each for name, each in self.functions.items() if each.is_kernel}
        self._nodes = dict(_NODE.findall(text, max(text.find("\n!", at), 0)))

    @cached_property
    def variables(self) -> dict[str, str]:
        """Each variable's first word, which is its linkage if it has an unusual one."""
        return dict(_VARIABLE.findall(self.text))

    def references(self, function: Function) -> Iterator[tuple[str, int]]:
        """The symbols that a function's body names, and where in the text."""
        for match in _SYMBOL.finditer(self.text, function.start + len(function.header), function.end):
            yield match[1], match.start()

    def reachable(self, roots: list[Function]) -> set[str]:
        found, pending = {root.name for root in roots}, roots.copy()
        while pending:
            for name, _ in self.references(pending.pop()):
                if name not in found and name in self.functions:
                    found.add(name)
                    pending.append(self.functions[name])
        return found

    def only(self, kernel: str) -> str:
        """The text without the functions that this kernel cannot reach. All variables stay."""
        needed = self.reachable([self.kernels[kernel]])
        kept, at = [], 0
        for function in self.functions.values():
            if function.name not in needed:
                kept.append(self.text[at : function.start])
                at = function.end
        return "".join([*kept, self.text[at:]])

    def fields(self, node: str) -> dict[str, str]:
        """Of a debug record such as `!DIFile(filename: "a.cl")`."""
        return {name: unquote(value) for name, value in _FIELD.findall(self._nodes[node])}

    def items(self, node: str) -> list[str]:
        """Of a list such as `!{i32 1, !"a", !7}`."""
        inside = self._nodes[node].partition("{")[2]
        return [unquote(text or other) for text, other in _ITEM.findall(inside)]

    def place_at(self, offset: int) -> Place | None:
        """Where in the source the rest of the text's line at this offset comes from."""
        location = _LOCATION.search(self.text, offset, self.text.index("\n", offset))
        if location is None:
            return None
        record = self.fields(location[1])
        scope = record = self.fields(record["var"]) if "var" in record else record
        while "file" not in scope:
            scope = self.fields(scope["scope"])
        file = self.fields(scope["file"])["filename"]
        return Place(file, int(record.get("line", 0)), int(record.get("column", 1)))


def unquote(text: str) -> str:
    return unescape(text).decode(errors="replace") if "\\" in text else text.strip('"')
