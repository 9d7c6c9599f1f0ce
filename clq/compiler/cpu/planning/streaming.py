"""Which outputs are written past the cache.

A line that is streamed and then touched again must come back from memory, which takes many times as long as
a plain store. So each line must be written once, and whole.
"""

from collections.abc import Iterator
from functools import cache

from clq.compiler.analysis.slopes import slopes
from clq.compiler.cpu.analysis.divergence import DATA, Analysis
from clq.compiler.cpu.planning.widths import STREAMED_BYTES
from clq.compiler.ir.memory import Space, target_of
from clq.compiler.ir.values import Block, Instr, Value


def streamed_outputs(analysis: Analysis) -> frozenset[Value]:
    kernel = analysis.kernel
    read = {instr.args[0] for instr in kernel.instructions() if instr.op in ("load", "atomic")}
    large = frozenset(
        target
        for target in kernel.written() - read
        if target.space is Space.BUFFER and kernel.words.get(target.position + 8, 0) >= STREAMED_BYTES
    )
    if not large or kernel.subroutines:
        return frozenset()
    return large - set(map(target_of, _irregular_stores(analysis)))


def _irregular_stores(analysis: Analysis) -> Iterator[Instr]:
    """Those that only some work-items make, by their data, and those whose place is written again."""
    moves = cache(lambda loop: slopes(loop.blocks, set(loop.header.phis).__contains__))
    ahead: dict[Block, int] = {}  # the stores that may follow a block's start
    stores: list[Instr] = []  # In a set, each is the bit of its index here.
    by_place: dict[tuple[Value, ...], int] = {}
    irregular = 0
    for block in reversed(analysis.function.blocks):
        following = [ahead.get(succ, 0) for succ in block.succs]  # A back edge leads to none.
        if len(following) == 2 and analysis.axes[block.operands[0]] & DATA:
            irregular |= following[0] ^ following[1]
        ahead[block] = following[0] | following[-1] if following else 0
        loop = analysis.loops.innermost.get(block)
        for store in (instr for instr in reversed(block.instrs) if instr.op == "store"):
            bit, place = 1 << len(stores), tuple(store.args[:2])
            stores.append(store)
            if ahead[block] & by_place.get(place, 0) or (loop and moves(loop)[store.args[1]] == 0):
                irregular |= bit
            by_place[place] = by_place.get(place, 0) | bit
            ahead[block] |= bit
    return (store for number, store in enumerate(stores) if irregular >> number & 1)
