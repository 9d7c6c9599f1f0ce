"""Loop-invariant code motion."""

from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, MemoryObject, target_of
from clq.compiler.ir.operations import has_effects, is_pure
from clq.compiler.ir.values import Instr
from clq.compiler.passes.loop_simplify import loop_simplify


def licm(kernel: Kernel) -> bool:
    """Limited to the loop's header, which runs whenever its preheader does, so that nothing is speculated.

    Assumes that another work-item's store becomes visible only at a barrier, a fence, or an access that is
    atomic or volatile. No load leaves a loop that has any of those.
    """
    loop_simplify(kernel.function)
    changed = False
    for loop in Loops(kernel.function).all():
        inside = {value for block in loop.blocks for value in block.values()}
        written, staying = _written(loop), []
        for instr in loop.header.instrs:
            # A load's parts go where it goes.
            if inside.isdisjoint(instr.args) and (
                instr.op == "part"
                or (_is_movable(kernel, instr, written) and kernel.fuel.take("hoists", instr))
            ):
                inside.remove(instr)
                loop.preheader.instrs.append(instr)
                changed = True
            else:
                staying.append(instr)
        loop.header.instrs = staying
    return changed


def _written(loop: Loop) -> set[MemoryObject] | None:
    """What the loop stores to, or None if it may synchronize with another work-item."""
    found = set()
    for instr in (instr for block in loop.blocks for instr in block.instrs):
        if not instr.attr.is_plain if instr.op in ACCESSES else has_effects(instr.op):
            return None
        if instr.op == "store":
            found.add(target_of(instr))
    return found


def _is_movable(kernel: Kernel, instr: Instr, written: set[MemoryObject] | None) -> bool:
    if instr.op != "load":
        return is_pure(instr.op)
    return written is not None and not kernel.may_change(target_of(instr), written)
