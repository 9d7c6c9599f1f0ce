"""Graphs in Graphviz's DOT language."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Graphviz refuses a string of 16 KiB, and a box with more text than this is of no use anyway.
MAX_LINE = 1000

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
_FILLS = {"QUEUED": "white", "SUBMITTED": "lightblue", "RUNNING": "gold", "COMPLETE": "palegreen"}


class Box(NamedTuple):
    number: int
    label: str | None
    details: Sequence[str]
    status: str  # the name of an EventStatus or of an ErrorCode, or what stands in for one
    failed: bool
    after: Iterable[int]  # the numbers of the boxes with an arrow to it


def digraph(boxes: Iterable[Box]) -> str:
    lines = ["digraph clq {", '  node [shape=box, style="rounded,filled", fontname="Helvetica"];']
    for box in boxes:
        texts = [*([] if box.label is None else [str(box.label)]), *box.details, box.status]
        text = "\\n".join(map(_escaped, texts))
        fill = "lightpink" if box.failed else _FILLS.get(box.status, "white")
        lines.append(f'  n{box.number} [label="{text}", fillcolor={fill}];')
        lines += (f"  n{earlier} -> n{box.number};" for earlier in box.after)
    return "\n".join([*lines, "}\n"])


def _escaped(text: str) -> str:
    if len(text) > MAX_LINE:
        text = f"{text[:MAX_LINE]}..."
    return "".join(_ESCAPES.get(each) or _visible(each) for each in text)


def _visible(character: str) -> str:
    """No picture can hold a control character."""
    return character if character.isprintable() else ascii(character)[1:-1].replace("\\", "\\\\")
