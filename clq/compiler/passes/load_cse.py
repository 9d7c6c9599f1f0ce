"""Reads a place only once if the kernel cannot change it. LLVM cannot tell that two gathers are equal."""

from collections.abc import Hashable

from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import target_of
from clq.compiler.ir.values import Block, Instr


def load_cse(kernel: Kernel) -> bool:
    """A later load loses its uses, but keeps its check: each place in the source reports for itself.

    Assumes that nothing else writes an object while a kernel reads it plainly, and that `may_change` finds
    every object that the kernel itself may write. Barriers and atomics then change nothing here.
    """
    function, written = kernel.function, kernel.written()
    invariant = {each for each in kernel.objects() if not kernel.may_change(each, written)}
    dominators = Dominators(function)
    earlier: dict[Hashable, tuple[Block, Instr]] = {}
    changed = False
    for block in dominators.preorder:
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            block.instrs.append(instr)
            if _is_plain_load(instr) and target_of(instr) in invariant:
                key = (instr.type, *instr.args)
                if (
                    key in earlier
                    and dominators.dominates(earlier[key][0], block)
                    and kernel.fuel.take("reuses an earlier value for", instr)
                ):
                    block.instrs.append(Instr("load", instr.type, instr.args, instr.attr))
                    instr.replacement, changed = earlier[key][1], True
                else:
                    earlier[key] = block, instr
    function.resolve()
    return changed


def _is_plain_load(instr: Instr) -> bool:
    return instr.op == "load" and instr.attr.count == 1 and instr.attr.is_plain
