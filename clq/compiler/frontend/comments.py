"""Finds `//` comments that swallow code, which clang reports far from the cause or not at all."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice

_TOKEN = re.compile(
    rb"""//(?:\\\r?\n|[^\r\n])*+ | /\*.*?(?:\*/|\Z) | "(?:\\.|[^"\\\r\n])*+"? | '(?:\\.|[^'\\\r\n])*+'?""",
    re.VERBOSE | re.DOTALL,
)
_LINE_MARK = re.compile(rb'^#line 1 "(.*)"\n', re.MULTILINE)
# In Shift JIS, GBK and Big5, the second byte of a character can be that of a backslash.
_FALSE_SPLICE = re.compile(rb"[\x81-\xfe]\\\r?\n[ \t]*[^\s/]")
_POINTER = re.compile(rb"\*\s*(?:(?:const|restrict)\s+)*(\w+)\s*[,)]")
_SUM = re.compile(rb"(?<![*\w])(\w++)\s*\+\s*(\w++)(?!\s*\[)")
_END = re.compile(rb"\s*\Z")
_MAX_REPORTS = 5


def false_splices(text: bytes) -> list[str]:
    if not _FALSE_SPLICE.search(text):
        return []
    found = (each for each in _comments(text) if _FALSE_SPLICE.search(each[0]) and not _is_utf8(each[0]))
    return [
        f"{_place(text, comment.start())}: error: this comment swallows the next line, because in its legacy"
        " encoding it ends with the byte of a backslash; save the source as UTF-8\n"
        for comment in islice(found, _MAX_REPORTS)
    ]


def swallowed_code(parts: list[bytes], failed: bool) -> list[str]:
    """`failed` says that the build has errors or no kernels, which makes more comments suspect."""
    if len(parts) == 1 and not failed:
        return []
    text = b"".join(parts)
    piece_ends = list(accumulate(map(len, parts)))
    found = (
        comment
        for comment in _comments(text)
        if _spans_pieces(comment, piece_ends) or (failed and _hides_end_of_block(comment))
    )
    return [note for comment in islice(found, _MAX_REPORTS) for note in _describe(comment)]


def _comments(text: bytes) -> Iterator[re.Match[bytes]]:
    return (token for token in _TOKEN.finditer(text) if token[0].startswith(b"//"))


def _spans_pieces(comment: re.Match[bytes], piece_ends: list[int]) -> bool:
    piece_end = piece_ends[bisect_right(piece_ends, comment.start())]
    return re.search(rb"[;{}]", comment.string[piece_end : comment.end()]) is not None


def _hides_end_of_block(comment: re.Match[bytes]) -> bool:
    text, start = comment.string, comment.start()
    if b"}" not in comment[0]:
        return False
    follows_code = bool(text[text.rfind(b"\n", 0, start) + 1 : start].strip())
    if comment[0].count(b"}") > comment[0].count(b"{") and follows_code:
        return True
    return b"kernel" in comment[0] and _END.match(text, comment.end()) is not None


def _describe(comment: re.Match[bytes]) -> Iterator[str]:
    text = comment.string
    yield (
        f"{_place(text, comment.start())}: warning: this // comment swallowed the rest of the line,"
        f" which looks like code: ...{comment[0][-60:].decode(errors='replace')}\n"
        "note: pieces of source are joined as they are; end the comment with a newline (\\n), or use /* */\n"
    )
    # Clang never saw this code, so its mistakes would otherwise take another round to find.
    pointers = set(_POINTER.findall(text, 0, comment.end()))
    sums = _SUM.finditer(text, comment.start(), comment.end())
    for match in islice((each for each in sums if pointers.issuperset(each.groups())), _MAX_REPORTS):
        left, right = match[1].decode(), match[2].decode()
        yield (
            f"{_place(text, match.start())}: warning: in that code, `{left} + {right}` adds two pointers;"
            f" to add their elements, index them, as in {left}[i] + {right}[i]\n"
        )


def _place(text: bytes, offset: int) -> str:
    *_, mark = _LINE_MARK.finditer(text, 0, offset)
    line = text.count(b"\n", mark.end(), offset) + 1
    column = offset - text.rfind(b"\n", 0, offset)
    return f"{mark[1].decode(errors='replace')}:{line}:{column}"


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
