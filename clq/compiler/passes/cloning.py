"""Copies of a loop's blocks."""

from collections.abc import Iterable

from clq.compiler.analysis.uses import live_outs
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import NOWHERE
from clq.compiler.ir.memory import Access, MemoryObject, Space
from clq.compiler.ir.values import Block, Function, Instr, Phi, Value, const, size_of


def copy_iteration(loop: Loop, values: dict[Value, Value]) -> dict[Block, Block]:
    """`values` stand for the header's phis, and gain the rest. The copy jumps back to the old header."""
    blocks = {block: Block() for block in loop.blocks}
    phis = {phi: Phi(phi.type) for block in loop.blocks[1:] for phi in block.phis}
    values.update(phis.items())
    for block, copy in blocks.items():
        copy.phis = [phis[phi] for phi in block.phis if block is not loop.header]
        for instr in block.instrs:
            copy.instrs.append(
                Instr(instr.op, instr.type, [values.get(arg, arg) for arg in instr.args], instr.attr)
            )
            values[instr] = copy.instrs[-1]
        copy.likely = block.likely
        copy.operands = [values.get(value, value) for value in block.operands]
        copy.succs = [succ if succ is loop.header else blocks.get(succ, succ) for succ in block.succs]
    for phi, copied in phis.items():
        copied.incoming = {blocks[pred]: values.get(value, value) for pred, value in phi.incoming.items()}
    return blocks


def pass_through_memory(function: Function, loops: Loops, chosen: Iterable[Loop]) -> set[Value]:
    """Each copy of a loop will define its values anew. Promoting the slots returned finds the right one.

    Assumes that the loops do not nest, and normal form, in which no block that one leaves to has a phi.
    """
    access, zero = Access(NOWHERE, checked=False, proven=True), const("i64", 0)
    escaping = live_outs(function, loops)
    slots: dict[Value, tuple[MemoryObject, Loop]] = {}
    for loop in chosen:
        for value, home in escaping[loop].items():
            slots[value] = MemoryObject(Space.PRIVATE, "", size_of(value.type)), loop
            home.instrs.append(Instr("store", "void", (slots[value][0], zero, value), access))

    def reloaded(value: Value, block: Block) -> Value:
        if value not in slots or block in slots[value][1].members:
            return value
        block.instrs.append(Instr("load", value.type, (slots[value][0], zero), access))
        return block.instrs[-1]

    for block in function.blocks if slots else ():
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            instr.args = [reloaded(arg, block) for arg in instr.args]
            block.instrs.append(instr)
        block.operands = [reloaded(value, block) for value in block.operands]
        for phi in (phi for succ in block.succs for phi in succ.phis):
            phi.incoming[block] = reloaded(phi.incoming[block], block)
    return {slot for slot, _ in slots.values()}
