"""What the commands print, in colour only on a terminal."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Mapping
from typing import Any, TextIO

DIAGNOSTIC = re.compile(
    r"^(?:(?P<file>\S.*?)(?::(?P<line>\d+):(?P<column>\d+))?: )??(?:fatal )?"
    r"(?P<severity>error|warning|note): (?P<message>.*)",
    re.MULTILINE,
)
COLUMNS = 100
_STYLES = {"error": "1;31", "warning": "1;35", "note": "1;36", "title": "1"}


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_section(title: str, rows: Mapping[str, object]) -> None:
    print(_styled(title, "title", sys.stdout))
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        print(f"  {name.replace('_', ' '):{width}}  {_cell(value, indent=width + 4)}".rstrip())


def size_text(nbytes: int) -> str:
    """Such as "1536 (1.5 KiB)"."""
    power = min((nbytes.bit_length() - 1) // 10, 4)
    return f"{nbytes} ({nbytes / 1024**power:.4g} {' KMGT'[power]}iB)" if power > 0 else str(nbytes)


def print_log(log: str) -> None:
    def coloured(match: re.Match[str]) -> str:
        label = f"{match['severity']}:"
        return match[0].replace(label, _styled(label, match["severity"], sys.stderr), 1)

    if log:
        print(DIAGNOSTIC.sub(coloured, log.rstrip()), file=sys.stderr)


def explain(error: Exception) -> tuple[str | None, str]:
    """The file that it is about, if any, and its message as one line."""
    if isinstance(error, OSError) and error.strerror:
        return error.filename and os.fsdecode(error.filename), error.strerror
    return None, " ".join(str(error).splitlines())


def complain(error: Exception) -> None:
    file, message = explain(error)
    if file:
        message = f"{file if file.isprintable() else repr(file)}: {message}"
    print(f"clq: {_styled('error:', 'error', sys.stderr)} {message}", file=sys.stderr)


def _cell(value: object, indent: int) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple | list):
        lines = textwrap.wrap(" ".join(map(str, value)), COLUMNS - indent, break_long_words=False)
        return f"\n{' ' * indent}".join(lines)
    return str(value)


def _styled(text: str, style: str, stream: TextIO) -> str:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
