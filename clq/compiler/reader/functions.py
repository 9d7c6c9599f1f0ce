"""Where the functions are in the text of an LLVM module."""

import re

from attrs import frozen

from clq.compiler.reader.lines import NAME

_FUNCTION = re.compile(rf"\n(define|declare) ([^@\n]*)@({NAME})\(.*")


@frozen
class Definition:
    name: str  # as the text spells it, so maybe quoted
    qualifiers: str
    header: str
    start: int  # at the line break before it
    end: int  # after its closing brace

    @property
    def is_kernel(self) -> bool:
        return "_kernel " in self.qualifiers

    @property
    def is_exported(self) -> bool:
        return not self.qualifiers.startswith(("internal", "private", "linkonce", "weak"))


def index_functions(text: str) -> tuple[dict[str, Definition], dict[str, str]]:
    """By name: the functions that it defines, and the prototypes of the others."""
    definitions, prototypes, at = {}, {}, 0
    while match := _FUNCTION.search(text, at):
        at = match.end()
        if match[1] == "declare":
            prototypes[match[3]] = match[0]
        else:
            at = text.index("\n}", at) + 2
            definitions[match[3]] = Definition(match[3], match[2], match[0], match.start(), at)
    return definitions, prototypes
