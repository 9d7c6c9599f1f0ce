"""Helps loops such as `for (i = lane; i < n; i += size)`, which lanes leave at most an iteration apart.

A loop that loses lanes pays for masks and blends in every iteration. So a copy that loses none runs first.
"""

from clq.compiler.cpu.analysis.locality import along
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import Instr, Phi, Value
from clq.compiler.passes.cloning import copy_iteration
from clq.compiler.passes.loop_simplify import loop_simplify

_MAX_SIZE = 200  # in a longer loop the masks do not matter
_BUDGET = 600  # instructions of all copies


def peel_full_iterations(kernel: Kernel) -> bool:
    """The copy runs while all lanes stay, and the old loop goes on from there. Assumes loops in normal form.

    The header must be the only exit, and pure, since it runs twice where the two meet.
    """
    loops = Loops(kernel.function)
    candidates = [loop for loop in loops.all() if loops.reducible and _is_simple(loop)]
    if not candidates:
        return False
    across, room = along(kernel, 0), _BUDGET
    for loop in candidates:
        counter, end = (across[each] for each in loop.header.operands[0].args)
        is_staggered = None not in (counter, end) and counter != end
        if (
            is_staggered
            and loop.size() <= room
            and kernel.fuel.take("copies the loop on", loop.header.operands[0])
        ):
            room -= loop.size()
            _add_copy(loop)
    kernel.function.reorder()
    loop_simplify(kernel.function)
    return room < _BUDGET


def _is_simple(loop: Loop) -> bool:
    header = loop.header
    if loop.children or loop.size() > _MAX_SIZE or loop.exits() != [(header, header.succs[-1])]:
        return False
    # Where it has two versions, the one with checks seldom runs.
    is_rare = any(pred.likely and pred.succs[-1] is loop.preheader for pred in loop.preheader.preds)
    is_counted = header.operands[0].op == "icmp" and all(is_pure(instr.op) for instr in header.instrs)
    return is_counted and not is_rare and not is_convergent(loop.blocks)


def _add_copy(loop: Loop) -> None:
    header, (latch,), before = loop.header, loop.latches, loop.preheader
    phis = {phi: Phi(phi.type, {before: phi.incoming.pop(before)}) for phi in header.phis}
    values: dict[Value, Value] = dict(phis.items())
    blocks = copy_iteration(loop, values)
    first = blocks[header]
    first.phis = list(phis.values())
    first.instrs.append(Instr("unanimous", "i1", first.operands))
    first.branch(first.instrs[-1], first.succs[0], header)
    before.jump(first)
    blocks[latch].jump(first)
    for phi, copy in phis.items():
        copy.incoming[blocks[latch]] = values.get(phi.incoming[latch], phi.incoming[latch])
        phi.incoming[first] = copy
