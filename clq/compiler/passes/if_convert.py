"""Turns branches round a few cheap operations into selects."""

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.operations import OPERATIONS, is_pure
from clq.compiler.ir.values import Block

_MAX_ARM = 4
_COSTLY = frozenset({"call", "fdiv", "llvm.sqrt"})


def if_convert(kernel: Kernel) -> bool:
    """Assumes that a pure operation which cannot trap may run where its branch would not have.

    What was proven under the branch may not hold there, but the select then takes the other value.
    """
    function, changed = kernel.function, False
    for block in reversed(function.blocks):
        if len(block.succs) != 2 or block.likely is not None:
            continue
        # Each side is the block itself, if it goes straight to the join, or a cheap arm.
        yes, no = (succ if _is_cheap_arm(succ) else block for succ in block.succs)
        joins = {
            succ if side is block else side.succs[0]
            for side, succ in zip((yes, no), block.succs, strict=True)
        }
        if len(joins) == 1 and kernel.fuel.take("removes the branch on", block.operands[0]):
            (join,) = joins
            block.instrs += [instr for side in (yes, no) if side is not block for instr in side.instrs]
            build = Builder(block, share=False)
            for phi in join.phis:
                phi.incoming[block] = build.select(
                    block.operands[0], phi.incoming.pop(yes), phi.incoming.pop(no)
                )
            block.jump(join)
            changed = True
    if changed:
        function.reorder()
    return changed


def _is_cheap_arm(block: Block) -> bool:
    simple = len(block.preds) == len(block.succs) == 1 and not block.phis and len(block.instrs) <= _MAX_ARM
    return simple and all(_may_speculate(instr.op) for instr in block.instrs)


def _may_speculate(op: str) -> bool:
    return is_pure(op) and not OPERATIONS[op].may_trap and op not in _COSTLY
