"""Where SSA values are live."""

from collections import defaultdict
from collections.abc import Iterator

from clq.compiler.ir.values import Block, Function, Value


def live_in(function: Function, homes: dict[Value, Block]) -> Iterator[tuple[Value, set[Block]]]:
    """Each value of `homes`, which has their defining blocks, with the blocks on whose entry it is live."""
    users: dict[Value, list[Block]] = defaultdict(list)
    for block in function.blocks:
        for phi in block.phis:
            for pred, value in phi.incoming.items():
                users[value].append(pred)
        for value in (*block.operands, *(arg for instr in block.instrs for arg in instr.args)):
            users[value].append(block)
    for value, home in homes.items():
        live, pending = {home}, users[value]
        while pending:
            block = pending.pop()
            if block not in live:
                live.add(block)
                pending += block.preds
        live.remove(home)
        yield value, live
