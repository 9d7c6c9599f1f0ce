"""Finds the variables that need never be in memory. Most are, and they make up most of clang's lines."""

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.values import Block, Function
from clq.compiler.llvm_text.lines import Line


def register_variables(blocks: dict[str, list[Line]]) -> frozenset[str]:
    """Those that are only loaded and stored whole, and are stored in one block, before every load."""
    types: dict[str, list[str]] = {}
    stored_in: dict[str, str] = {}
    loaded_in: dict[str, set[str]] = {}
    for label, lines in blocks.items():
        for result, tokens, _ in lines:
            op, name = tokens[0], tokens[-4] if len(tokens) > 4 else ""
            if op == "alloca":
                types[result] = tokens[1 : tokens.index("align") - 1]
                continue
            is_whole = (
                name in types and op in ("load", "store") and tokens[1 : len(types[name]) + 1] == types[name]
            )
            if is_whole and op == "load":
                if stored_in.get(name) != label:
                    loaded_in.setdefault(name, set()).add(label)
                continue
            is_direct = is_whole and stored_in.setdefault(name, label) == label
            for token in tokens[:-4] if is_direct else tokens:
                types.pop(token, None)
    flow = {label: Block() for label in blocks}
    for label, lines in blocks.items():
        flow[label].succs = [flow[succ] for succ in lines[-1].successors()]
    function = Function("")
    function.entry.jump(next(iter(flow.values())))
    function.reorder()
    dominators = Dominators(function)

    def comes_first(store: str, load: str) -> bool:
        reached = flow[store] in dominators.rank and flow[load] in dominators.rank
        return store != load and reached and dominators.dominates(flow[store], flow[load])

    return frozenset(
        name
        for name in types
        if name in stored_in and all(comes_first(stored_in[name], load) for load in loaded_in.get(name, ()))
    )
