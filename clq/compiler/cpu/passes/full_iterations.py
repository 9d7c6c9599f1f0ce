"""Helps loops such as `for (i = id; i < n; i += size)`, which lanes leave at most an iteration apart.

A loop that loses lanes pays for masks and blends in every iteration. So a copy that loses none runs first.
"""

from clq.compiler.analysis.slopes import Slopes
from clq.compiler.cpu.analysis.locality import along
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.sub_groups import is_convergent
from clq.compiler.ir.values import Block, Phi, Value
from clq.compiler.passes.cloning import copy_iteration
from clq.compiler.passes.loop_simplify import loop_simplify

_MAX_SIZE = 200  # in a longer loop the masks do not matter
_BUDGET = 600  # instructions of all copies


def peel_full_iterations(kernel: Kernel) -> bool:
    """The copy runs while all lanes stay, and the old loop goes on from there. Assumes loops in normal form.

    The exits must come first in the loop, and be pure, since they run twice where the two meet.
    """
    loops = Loops(kernel.function)
    candidates = [(loop, tests) for loop in loops.all() if loops.reducible and (tests := _exit_tests(loop))]
    if not candidates:
        return False
    across, room = along(kernel, 0), _BUDGET
    for loop, tests in candidates:
        if (
            _is_staggered(tests, across)
            and loop.size() <= room
            and kernel.fuel.take("copies the loop on", loop.header.operands[0])
        ):
            room -= loop.size()
            _add_copy(loop, tests)
    kernel.function.reorder()
    loop_simplify(kernel.function)
    return room < _BUDGET


def _exit_tests(loop: Loop) -> list[Block]:
    """The blocks that leave a loop which is simple enough, or none."""
    # Where it has two versions, the one with checks seldom runs.
    is_rare = any(pred.likely and pred.succs[-1] is loop.preheader for pred in loop.preheader.preds)
    if is_rare or loop.children or loop.size() > _MAX_SIZE or is_convergent(loop.blocks):
        return []
    tests = [source for source, _ in loop.exits()]
    are_first = tests == loop.blocks[: len(tests)] and loop.latches[0] not in tests
    are_pure = all(is_pure(instr.op) for block in tests for instr in block.instrs)
    return tests if are_first and are_pure and all(each.operands[0].op == "icmp" for each in tests) else []


def _is_staggered(tests: list[Block], across: Slopes) -> bool:
    sides = [[across[each] for each in block.operands[0].args] for block in tests]
    return all(None not in pair for pair in sides) and any(a != b for a, b in sides)


def _add_copy(loop: Loop, tests: list[Block]) -> None:
    header, (latch,), before = loop.header, loop.latches, loop.preheader
    phis = {phi: Phi(phi.type, {before: phi.incoming.pop(before)}) for phi in header.phis}
    values: dict[Value, Value] = dict(phis.items())
    blocks, leaving = copy_iteration(loop, values), Block()
    blocks[header].phis = list(phis.values())
    for test in tests:
        copy, stays_if_true = blocks[test], test.succs[0] in loop.members
        build, condition = Builder(copy, share=False), copy.operands[0]
        stays = build.emit("unanimous", "i1", (condition if stays_if_true else build.negate(condition),))
        copy.branch(stays, copy.succs[not stays_if_true], leaving)
    before.jump(blocks[header])
    blocks[latch].jump(blocks[header])
    leaving.jump(header)
    for phi, new in phis.items():
        new.incoming[blocks[latch]] = values.get(phi.incoming[latch], phi.incoming[latch])
        phi.incoming[leaving] = new
