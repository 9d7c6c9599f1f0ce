"""Sorts a function's variables by what they need: no memory at all, as most do, or to be zeroed."""

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.values import Block, Function
from clq.compiler.llvm_text.lines import Line

_PLAIN_LABELS = ("%entry", "%return")  # All other labels of clang's own have a dot.


def drop_casts_of_variables(blocks: dict[str, list[Line]]) -> None:
    """For AMD GPUs, clang names each variable through a generic pointer, which is the same pair in the IR."""
    label, entry = next(iter(blocks.items()))
    variables = {line.result for line in entry if line.tokens[0] == "alloca"}
    casts = {
        result: tokens[-3]
        for result, tokens, *_ in entry
        if tokens[0] == "addrspacecast" and tokens[-3] in variables
    }
    blocks[label] = [line for line in entry if line.result not in casts]
    for lines in blocks.values() if casts else ():
        for line in lines:
            line.tokens[:] = [casts.get(token, token) for token in line.tokens]


class Variables:
    """Of one function, whose `alloca`s come before their uses in its text."""

    def __init__(self, blocks: dict[str, list[Line]]) -> None:
        self._blocks = blocks
        self._types: dict[str, list[str]] = {}
        self._escaped: set[str] = set()  # used otherwise than by a load or a store of the whole
        self._stored_in: dict[str, set[str]] = {}
        self._loaded_in: dict[str, set[str]] = {}  # before any store in the same block
        for label, lines in blocks.items():
            for line in lines:
                self._note(label, line)
        self._flow = {label: Block() for label in blocks}
        for label, lines in blocks.items():
            self._flow[label].succs = [self._flow[succ] for succ in lines[-1].successors()]
        function = Function("")
        function.entry.jump(next(iter(self._flow.values())))
        function.reorder()
        self._dominators = Dominators(function)

    def _note(self, label: str, line: Line) -> None:
        result, tokens = line.result, line.tokens
        op, name, types = tokens[0], tokens[-4] if len(tokens) > 4 else "", self._types
        if op == "alloca":
            types[result] = tokens[1 : tokens.index("align") - 1]
            return
        is_whole = (
            name in types and op in ("load", "store") and tokens[1 : len(types[name]) + 1] == types[name]
        )
        if is_whole and op == "store":
            self._stored_in.setdefault(name, set()).add(label)
        elif is_whole and label not in self._stored_in.get(name, ()):
            self._loaded_in.setdefault(name, set()).add(label)
        if not (is_whole and op == "load"):
            self._escaped.update(filter(types.__contains__, tokens[:-4] if is_whole else tokens))

    def registers(self) -> frozenset[str]:
        """Those that are only loaded and stored whole, and are stored in one block, before every load.

        A load then gives the last value that was stored, if each block is read after its dominators.
        """
        return frozenset(
            name
            for name, (store, *others) in self._stored_in.items()
            if not others
            and name not in self._escaped
            and all(load != store and self._dominates(store, load) for load in self._loaded_in.get(name, ()))
        )

    def skipped(self) -> frozenset[str]:
        """Those in memory whose declarations, where clang zeroes them, a `goto` or `switch` may jump over."""
        jumps = (
            lines[-1].tokens[0] == "switch" or ("." not in label and label not in _PLAIN_LABELS)
            for label, lines in self._blocks.items()
        )
        if not self._escaped or not any(jumps):
            return frozenset()
        set_in: dict[str, str] = {}
        found = set()
        for label, lines in self._blocks.items():
            for line in lines:
                for name in self._escaped.intersection(line.tokens):
                    if name not in set_in and not self._sets(line.tokens, name):
                        found.add(name)
                    if not self._dominates(set_in.setdefault(name, label), label):
                        found.add(name)
        return frozenset(found)

    def _sets(self, tokens: list[str], name: str) -> bool:
        if tokens[0] == "store":
            return tokens[-4] == name and tokens[1 : len(self._types[name]) + 1] == self._types[name]
        pointers = (token for token in tokens[3:] if token[0] in "%@")
        return len(tokens) > 2 and tokens[2].startswith("@llvm.mem") and next(pointers, "") == name

    def _dominates(self, first: str, second: str) -> bool:
        a, b, reached = self._flow[first], self._flow[second], self._dominators.rank
        return a in reached and b in reached and self._dominators.dominates(a, b)
