"""What the commands print, in colour only on a terminal."""

import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, TextIO

DIAGNOSTIC = re.compile(
    r"^(?:(?P<file>\S.*?)(?::(?P<line>\d+):(?P<column>\d+))?: )??(?:fatal )?"
    r"(?P<severity>error|warning|note): (?P<message>.*)",
    re.MULTILINE,
)
_STYLES = {"error": "1;31", "warning": "1;35", "note": "1;36", "title": "1"}


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_section(title: str, rows: Mapping[str, object]) -> None:
    print(_styled(title, "title", sys.stdout))
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        text = " ".join(map(str, value)) if isinstance(value, tuple | list) else value
        print(f"  {name.replace('_', ' '):{width}}  {text}")


def print_log(log: str) -> None:
    def coloured(match: re.Match[str]) -> str:
        label = f"{match['severity']}:"
        return match[0].replace(label, _styled(label, match["severity"], sys.stderr), 1)

    if log:
        print(DIAGNOSTIC.sub(coloured, log.rstrip()), file=sys.stderr)


def describe(error: Exception) -> str:
    """One line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return ": ".join([*getattr(error, "__notes__", ()), " ".join(str(error).split())])


def complain(error: Exception) -> None:
    print(f"clq: {_styled('error:', 'error', sys.stderr)} {describe(error)}", file=sys.stderr)


def _styled(text: str, style: str, stream: TextIO) -> str:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
