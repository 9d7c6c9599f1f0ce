"""Graphs in Graphviz's DOT language."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Graphviz refuses a string of 16 KiB, and a box with more text than this is of no use anyway.
MAX_LINE = 1000

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
SKIPPED = "SKIPPED (-14)"
# By status. Any other is the name of an error.
_FILLS = {
    "RECORDED": "white",
    "QUEUED": "white",
    "SUBMITTED": "lightblue",
    "RUNNING": "gold",
    "COMPLETE": "palegreen",
    SKIPPED: "gainsboro",
}


class Box(NamedTuple):
    """One node of a picture."""

    number: int
    label: str | None
    details: Sequence[str]
    status: str
    after: Iterable[int]  # the numbers of the boxes with an arrow to it


def digraph(boxes: Iterable[Box]) -> str:
    lines = ["digraph clq {", '  node [shape=box, style="rounded,filled", fontname="Helvetica"];']
    for box in boxes:
        texts = [*([] if box.label is None else [str(box.label)]), *box.details, box.status]
        text = "\\n".join(map(_escaped, texts))
        fill = _FILLS.get(box.status, "lightpink")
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
