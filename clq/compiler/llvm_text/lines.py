"""Cuts a function's text into blocks, lines and tokens."""

import re
from typing import NamedTuple

NAME = r'(?:"[^"]*"|[-\w.$]+)'
TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_LABEL = re.compile(rf"({NAME}):")
_NESTED = re.compile(r'[<(\[{"]')


class Line(NamedTuple):
    result: str  # the name that it defines, if any
    tokens: list[str]
    debug: str  # its !dbg node or, for a branch of the library, its !prof node
    is_auto_init: bool = False  # clang has added it, to zero a variable

    def successors(self) -> list[str]:
        return [name for word, name in zip(self.tokens, self.tokens[1:], strict=False) if word == "label"]


def unescape(text: str) -> bytes:
    """The bytes of a name or string, quoted or not."""

    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", byte, text.strip('"').encode())


def read_blocks(text: str) -> tuple[list[str], dict[str, list[Line]]]:
    """The header's tokens, and the blocks by label."""
    if "\n    " in text:  # a switch, whose cases have a line each, or a debug record
        text = re.sub(r"\n    #dbg.*", "", text).replace("\n    ", " ")
    first, *lines = text.replace("\n  ]", " ]").split("\n")
    header = TOKEN.findall(first)
    # An entry block with no label has the first number that no parameter has.
    unnamed = sum(token[0] == "%" and token[1:].isdigit() for token in header)
    current: list[Line] = []
    blocks = {} if _LABEL.match(lines[0]) else {f"%{unnamed}": current}
    for line in lines:
        if line.startswith("  "):
            current.append(_read_line(line))
        elif label := _LABEL.match(line):
            current = blocks[f"%{label[1]}"] = []
    return header, blocks


def _read_line(line: str) -> Line:
    line, _, attachments = line.partition(", !")
    debug = (
        attachments.partition(" ")[2].partition(",")[0] if attachments.startswith(("dbg ", "prof ")) else ""
    )
    tokens = TOKEN.findall(line) if _NESTED.search(line) else line.replace(",", " ,").split()
    if tokens[0][0] == "%":
        return Line(tokens[0], tokens[2:], debug)
    return Line("", tokens, debug, "annotation " in attachments)
