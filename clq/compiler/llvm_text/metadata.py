"""The numbered nodes at the end of an LLVM module's text, each read only when it is asked for."""

import re
from bisect import bisect_left

from clq.compiler.llvm_text.lines import unescape

_NODE = re.compile(r"![0-9]+")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ITEM = re.compile(r'!("[^"]*")|([^,{} ][^,}]*)')


class Metadata:
    def __init__(self, text: str) -> None:
        first = re.search(r"\n![0-9]", text)
        self.start = first.start() if first else len(text)
        self._lines = text[self.start :].strip().split("\n")

    def line(self, node: str) -> str:
        """The definition of a node such as `!7`, or nothing if there is none."""
        lines, at = self._lines, int(node[1:])
        if at >= len(lines) or not lines[at].startswith(f"{node} "):
            at = bisect_left(lines, at, key=lambda line: int(line[1 : line.index(" ")]))
        return lines[at] if at < len(lines) and lines[at].startswith(f"{node} ") else ""

    def fields(self, node: str) -> dict[str, str]:
        """Of a debug record such as `!DIFile(filename: "a.cl")`."""
        return {name: unquote(value) for name, value in _FIELD.findall(self.line(node))}

    def items(self, node: str) -> list[str]:
        """Of a list such as `!{i32 1, !"a", !7}`."""
        return [unquote(text or other) for text, other in _ITEM.findall(self.line(node).partition("{")[2])]

    def needed_by(self, code: str) -> list[str]:
        """The definitions of the nodes that `code` refers to, however indirectly, in their order."""
        found: dict[str, str] = {}
        while new := {node: self.line(node) for node in set(_NODE.findall(code)) - found.keys()}:
            found |= new
            code = " ".join(new.values())
        return [found[node] for node in sorted(found, key=lambda node: int(node[1:])) if found[node]]


def unquote(text: str) -> str:
    return unescape(text).decode(errors="replace") if "\\" in text else text.strip('"')
