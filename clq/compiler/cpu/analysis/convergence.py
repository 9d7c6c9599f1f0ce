"""The order in which a sub-group's work-items must run to meet again, where they run one at a time.

If those that wait earliest always go on first, all that can reach a place together do, as under masks.
So each loop is contiguous in the order, and ends with a place where its work-items wait for each other.
"""

from clq.compiler.cpu.analysis.divergence import Analysis, instructions_in
from clq.compiler.cpu.analysis.spin_loops import may_spin
from clq.compiler.ir.memory import ACCESSES
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Instr


def meeting_places(analysis: Analysis) -> dict[Instr, bool]:
    """In order, each with whether it ends a turn of a loop that may spin. It adds those that end loops."""
    loops = analysis.loops
    spinning = {loop.header for loop in loops.all() if loops.reducible and may_spin(analysis, loop)}
    places: dict[Instr, bool] = {}
    # Each item is a component to order, or a loop's header, its latches and whether it may spin.
    pending: list[list[Block] | tuple[Block, list[Block], bool]] = []
    pending += _waits_last(_components(analysis.function.blocks), spinning)[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            header, latches, spins = item
            places |= {_on_edge(latch, header): spins for latch in latches}
            continue
        header, instrs = item[0], instructions_in(item)
        latches = [block for block in item if header in block.succs]
        own = [instr for instr in instrs if instr.op in SUB_GROUP_OPS]
        if not latches:
            places |= dict.fromkeys(own, False)
            continue
        is_unknown = not loops.reducible and any(
            each.op in ACCESSES and not each.attr.is_plain for each in instrs
        )
        if own or is_unknown or header in spinning:
            pending.append((header, latches, is_unknown or header in spinning))
        if own or is_unknown or not spinning.isdisjoint(item):
            pending += _waits_last(_components(item[1:]), spinning)[::-1]
            places |= {instr: False for instr in header.instrs if instr.op in SUB_GROUP_OPS}
    analysis.function.reorder()
    return places


def _components(blocks: list[Block]) -> list[list[Block]]:
    """The strongly connected ones in topological order, by Kosaraju's method. Assumes reverse postorder."""
    left, found = {block: rank for rank, block in enumerate(blocks)}, []
    for first in blocks:
        ranks, pending = [], [first]
        while pending:
            if (block := pending.pop()) in left:
                ranks.append(left.pop(block))
                pending += block.preds
        if ranks:
            found.append([blocks[rank] for rank in sorted(ranks)])
    return found


def _waits_last(components: list[list[Block]], spinning: set[Block]) -> list[list[Block]]:
    """Still in topological order. Of two branches, one that spins may be waiting for the other."""
    waits: dict[Block, int] = {}  # the most loops that spin on a way to the block
    for component in components:
        before = max((waits.get(pred, 0) for block in component for pred in block.preds), default=0)
        waits |= dict.fromkeys(component, before + (not spinning.isdisjoint(component)))
    return sorted(components, key=lambda component: waits[component[0]])


def _on_edge(source: Block, target: Block) -> Instr:
    between = Block()
    between.instrs.append(Instr("sub_group.barrier", "void", ()))
    between.jump(target)
    source.succs = [between if succ is target else succ for succ in source.succs]
    for phi in target.phis:
        phi.incoming[between] = phi.incoming.pop(source)
    return between.instrs[0]
