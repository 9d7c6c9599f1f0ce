"""Finds assignments to part of a vector, such as `v.xy = a` and `v[i] = x`.

clang loads all of the vector and stores all of it back, which would undo what other work-items store to
its other elements. Its lines become one of these, neither of which is LLVM's:

    storeelement [volatile] TYPE, POINTER, VALUE, INDEX, align N
    storeshuffle [volatile] TYPE, POINTER, VECTOR, MASK, align N

That is exact for any code of this shape, not only an assignment's: nothing runs between the load and
the store, and nothing else uses the loaded or the stored vector.
"""

from collections import Counter
from collections.abc import Collection
from functools import cache

from clq.compiler.llvm_text.lines import Line


def fuse_partial_stores(blocks: dict[str, list[Line]], registers: Collection[str]) -> None:
    @cache
    def uses() -> Counter[str]:
        return Counter(token for lines in blocks.values() for line in lines for token in line.tokens)

    for label, lines in blocks.items():
        kept: list[Line] = []
        for line in lines:
            kept.append(line)
            if line.tokens[0] != "store" or "<" not in line.tokens[1:3] or line.tokens[-4] in registers:
                continue
            # A shuffle in between widens the new elements to the vector's length.
            at = -4 if len(kept) > 3 and kept[-3].tokens[0] == "shufflevector" else -3
            fused = _fused(kept[at], kept[-2], line) if len(kept) > 2 else None
            if fused and uses()[kept[at].result] == uses()[kept[-2].result] == 1:
                del kept[at]
                kept[-2:] = [Line("", fused, line.debug)]
        blocks[label] = kept


def _fused(load: Line, merge: Line, store: Line) -> list[str] | None:
    end = store.tokens.index(">") + 1
    head, type, place = store.tokens[1:end], store.tokens[end - 5 : end], store.tokens[end + 1 :]
    if load.tokens != ["load", *head, *place] or store.tokens[end] != merge.result:
        return None
    op, new = merge.tokens[0], merge.tokens[8:]
    if merge.tokens[1:7] != [*type, load.result]:
        return None
    if op == "insertelement" or (op == "shufflevector" and _keeps_places(new, int(type[1]))):
        name = "storeelement" if op == "insertelement" else "storeshuffle"
        return [name, *head, *place[:-2], *new, *place[-3:]]
    return None


def _keeps_places(operands: list[str], count: int) -> bool:
    """Whether the mask, which comes last, leaves each old element that it takes where it was."""
    if operands[-1] != ">":
        return False
    mask = operands[-3 * count + 1 : -1 : 3]
    return all(lane.isdigit() and (int(lane) == at or int(lane) >= count) for at, lane in enumerate(mask))
