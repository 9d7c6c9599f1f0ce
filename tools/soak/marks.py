"""Source text that says how it may be made simpler.

A generator wraps a span in `mark` if the kernel stays defined and free of races with the span's fallback in
its place, or with any span of the same kind that it holds. So the shrinker need not know the language.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPEN, _SEPARATOR, _CLOSE = "\x01", "\x02", "\x03"
_MARK = re.compile(f"{_OPEN}([^{_SEPARATOR}]*){_SEPARATOR}([^{_SEPARATOR}]*){_SEPARATOR}|{_CLOSE}")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    fallback: str


def mark(kind: str, text: str, fallback: str = "") -> str:
    return f"{_OPEN}{kind}{_SEPARATOR}{fallback}{_SEPARATOR}{text}{_CLOSE}"


def plain(text: str) -> str:
    """Without marks. Text that must be the same in two places is made plain first."""
    return _MARK.sub("", text)


def spans(text: str) -> list[Span]:
    """In the order of their starts, so each comes before those that it holds."""
    found, unclosed = [], []
    for match in _MARK.finditer(text):
        if match[0] != _CLOSE:
            unclosed.append(match)
        else:
            opening = unclosed.pop()
            found.append(Span(opening.start(), match.end(), opening[1], opening[2]))
    return sorted(found)


def simpler(text: str, span: Span) -> Iterator[str]:
    """The text with each replacement for one span, the boldest first."""
    before, inside, after = text[: span.start], text[span.start : span.end], text[span.end :]
    if len(span.fallback) < len(plain(inside)):
        yield before + span.fallback + after
    passed = 0
    for inner in spans(inside)[1:]:
        if inner.kind == span.kind and inner.start >= passed:
            passed = inner.end
            yield before + inside[inner.start : inner.end] + after
