"""Loop-invariant code motion."""

from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import target_of
from clq.compiler.ir.operations import has_effects, is_pure
from clq.compiler.ir.values import Instr, Value
from clq.compiler.passes.loop_simplify import loop_simplify


def licm(kernel: Kernel) -> None:
    """Only from the header, which surely runs."""
    loop_simplify(kernel.function)
    for loop in Loops(kernel.function).all():
        inside = {value for block in loop.blocks for value in block.values()}
        effects = [value for value in inside if has_effects(value.op)]
        for instr in list(loop.header.instrs):
            is_steady = is_pure(instr.op) or instr.op == "part" or _is_unchanged(kernel, instr, effects)
            if is_steady and inside.isdisjoint(instr.args):
                inside.remove(instr)
                loop.header.instrs.remove(instr)
                loop.preheader.instrs.append(instr)


def _is_unchanged(kernel: Kernel, load: Instr, effects: list[Value]) -> bool:
    if (
        load.op != "load"
        or load.attr.volatile
        or load.attr.ordered
        or any(each.op != "store" for each in effects)
    ):
        return False
    return not any(kernel.may_overlap(target_of(load), target_of(store)) for store in effects)
