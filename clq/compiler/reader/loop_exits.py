"""Keeps a sub-group's operation in its loop where the loop is always left after it.

In `for (;;) if (c) { x = sub_group_reduce_add(x); break; }` it acts among the lanes of one turn. To the
flow of control it stands after the loop, where all have met again. So it gets a way back to the header, which
none takes.
"""

from collections import defaultdict
from collections.abc import Callable

from clq.compiler.llvm_text.lines import Line

_HEADERS = ("%for.cond", "%while.cond", "%while.body", "%do.body")


def keep_in_loops(blocks: dict[str, list[Line]], is_convergent: Callable[[str], bool]) -> None:
    """Of clang's unoptimized text, where a loop's statements stand between its header and its last latch."""
    labels = list(blocks)
    rank = {label: index for index, label in enumerate(labels)}
    preds, ends = defaultdict[str, list[str]](list), dict[str, int]()
    for label, lines in blocks.items():
        for succ in lines[-1].successors():
            preds[succ].append(label)
            if rank[succ] <= rank[label] and succ.startswith(_HEADERS):
                ends[succ] = rank[label]
    headers = defaultdict[str, list[str]](list)
    for header in sorted(ends, key=rank.__getitem__, reverse=True):  # inner loops first
        inside = labels[rank[header] : ends[header] + 1]
        leaving, pending = set(inside), [header]
        while pending:
            found = leaving.intersection(preds[pending.pop()])
            leaving -= found
            pending += found - {header}
        for label in filter(leaving.__contains__, inside):
            names = (token[1:] for line in blocks[label] for token in line.tokens if token[0] == "@")
            if any(map(is_convergent, names)):
                headers[label].append(header)
                preds[header].append(label)
    for label, targets in headers.items():
        for header in targets:
            _add_way_back(blocks, label, header)


def _add_way_back(blocks: dict[str, list[Line]], label: str, header: str) -> None:
    *lines, last = blocks[label]
    rest = f"%stay.{len(blocks)}"
    for succ in last.successors():
        for phi in (line for line in blocks[succ] if line.tokens[0] == "phi"):
            phi.tokens[:] = [rest if token == label else token for token in phi.tokens]
    # A lane that asks itself gets its own value. No pass knows that, while LLVM sees through a ballot.
    texts = {
        f"{rest}.id": "call i64 @__clq_sub_group_local_id ( )",
        f"{rest}.lane": f"trunc i64 {rest}.id to i32",
        f"{rest}.own": f"call i32 @__clq_sub_group_shuffle ( i32 {rest}.lane , i32 {rest}.lane )",
        f"{rest}.never": f"icmp ne i32 {rest}.own , {rest}.lane",
        "": f"br i1 {rest}.never , label {header} , label {rest}",
    }
    blocks[label] = [*lines, *(Line(result, text.split(), last.debug) for result, text in texts.items())]
    blocks[rest] = [last]
