"""Puts control flow in the normal form that the later passes expect."""

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.values import Block, Function


def loop_simplify(function: Function) -> None:
    """Each loop gets one preheader and one latch, and each side of a branch a block of its own.

    It only adds empty blocks, so it assumes nothing. A cycle with two entries is no loop, and stays as it is.
    """
    function.reorder()
    for loop in Loops(function).all():
        outside = [pred for pred in loop.header.preds if pred not in loop.members]
        for preds in outside, loop.latches:
            if len(preds) > 1:
                _funnel(preds, loop.header)
    function.reorder()
    for block in function.blocks:
        for succ in block.succs if len(block.succs) > 1 else ():
            if len(succ.preds) > 1 or succ.phis:
                _funnel([block], succ)
    function.reorder()


def _funnel(preds: list[Block], target: Block) -> None:
    build = Builder(Block())
    build.block.jump(target)
    for phi in target.phis:
        phi.incoming[build.block] = build.merge({pred: phi.incoming.pop(pred) for pred in preds})
    for pred in preds:
        pred.succs = [build.block if succ is target else succ for succ in pred.succs]
