"""Unrolls the loops with a constant trip count whose counter picks addresses, lanes or branches.

That lets private arrays become registers and makes strides constant. Other loops are left to LLVM.
"""

from clq.compiler.analysis.ranges import step_of
from clq.compiler.analysis.slopes import strides_over_pages
from clq.compiler.analysis.uses import first_access
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.fold import evaluate
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import TRUE, Block, Const, Instr, Value
from clq.compiler.passes.cloning import copy_iteration, pass_through_memory
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.mem2reg import promote_slots

_BUDGET = 480  # instructions, of one unrolled loop
_PRIVATE_BUDGET = 1400  # of one that indexes a small private array
_SMALL_ARRAY = 160  # bytes
_QUICK_BUDGET = 120  # of such a one in a quick build
_KERNEL_BUDGET = 6000
_MAX_STREAMS = 9  # copies that each read far from the others


def unroll(kernel: Kernel, *, thorough: bool = True) -> bool:
    """One round, over loops that do not nest in each other. Unless `thorough`, only those that stay short.

    The copies keep their exits and the loop stays behind them, so a wrong trip count would cost only size.
    Assumes reducible control flow.
    """
    function = kernel.function
    loop_simplify(function)
    loops = Loops(function)
    room = _KERNEL_BUDGET - function.size()
    chosen: dict[Loop, int] = {}
    busy: set[Loop] = set()
    for loop in reversed(loops.all()) if loops.reducible else ():
        most = room if thorough else min(room, _quick_budget(loop))
        if busy.intersection(loop.children):
            busy.add(loop)
        elif (copies := _copies(loop, loops, most)) and kernel.fuel.take(
            f"makes {copies} copies of the loop round", first_access(loop)
        ):
            room -= (copies - 1) * loop.size()
            chosen[loop] = copies
            busy.add(loop)
    if chosen:
        slots = pass_through_memory(function, loops, chosen)
        for loop, copies in chosen.items():
            _peel(loop, copies, loop.preheader, may_exit=True)  # the loop itself is then never reached
        promote_slots(function, slots)
    return bool(chosen)


def _quick_budget(loop: Loop) -> int:
    """Generated code has many short loops over registers, which in memory cost more to build and to run."""
    accesses = (instr for block in loop.blocks for instr in block.instrs if instr.op in ACCESSES)
    return _QUICK_BUDGET * any(map(_is_in_small_array, accesses))


def _is_in_small_array(access: Instr) -> bool:
    target = target_of(access)
    return target.space is Space.PRIVATE and (target.size or 0) <= _SMALL_ARRAY


def _copies(loop: Loop, loops: Loops, room: int) -> int:
    """How often the header runs, or 0 if that is unknown or the loop is better left."""
    known: dict[Value, Value] = {phi: phi.incoming[loop.preheader] for phi in loop.header.phis}
    budget = min(_budget(loop, {phi for phi, value in known.items() if isinstance(value, Const)}), room)
    if 0 < budget <= _BUDGET and not (loop.parent or loop.children) and strides_over_pages(loop):
        budget = min(budget, _MAX_STREAMS * loop.size())
    (latch,) = loop.latches
    always = [block for block in loop.blocks if loops.dominators.dominates(block, latch)]
    for copies in range(1, budget // loop.size() + 2):
        for block in always:
            for instr in block.instrs:
                args = [known.get(arg, arg) for arg in instr.args]
                known[instr] = (args and evaluate(instr.op, instr.type, args, instr.attr)) or instr
            condition = known.get(block.operands[0]) if len(block.succs) == 2 else None
            if isinstance(condition, Const) and block.succs[condition is not TRUE] not in loop.members:
                return copies
        known = {phi: known.get(phi.incoming[latch], phi.incoming[latch]) for phi in loop.header.phis}
    return 0


def _budget(loop: Loop, counters: set[Value]) -> int:
    budget = 0
    for block in loop.blocks:
        counters.update(
            phi for phi in block.phis if block is not loop.header and counters & set(phi.incoming.values())
        )
        for instr in block.instrs:
            if instr.op in ACCESSES and instr.args[1] in counters:
                if _is_in_small_array(instr):
                    budget = _PRIVATE_BUDGET
                budget = max(budget, _BUDGET)
            elif instr.op == "sub_group.shuffle" and instr.args[1] in counters:
                budget = max(budget, _BUDGET)
            elif instr.op not in ACCESSES and counters.intersection(instr.args):
                counters.add(instr)
    # A loop round others gains only if barriers cut it up anyway, or if they may be unrolled next.
    has_barrier = any(instr.op == "barrier" for block in loop.blocks for instr in block.instrs)
    are_counted = budget == _PRIVATE_BUDGET and all(len(child.exits()) == 1 for child in loop.children)
    return budget if has_barrier or are_counted or not loop.children else 0


def unroll_partly(loop: Loop, copies: int) -> None:
    """For `while (counter < end)` on numbers that are not negative. The old loop does what is left.

    Assumes that the header is the only exit, that `end` is invariant, and that the steps of all the copies
    together are a positive number of the counter's type.
    """
    header, before, main, first = loop.header, loop.preheader, Block(), Block()
    counter, end = header.operands[0].args
    build = Builder(main, share=False)
    phis = {phi: build.phi(phi.type, {before: phi.incoming.pop(before)}) for phi in header.phis}
    (last_step,) = (
        build.binary("mul", step_of(phi, loop) or phi, copies - 1) for phi in phis if phi is counter
    )
    main_counter = next(new for phi, new in phis.items() if phi is counter)
    before.jump(main)
    main.branch(build.compare("slt", main_counter, build.binary("sub", end, last_step)), first, header)
    for phi, new in phis.items():
        phi.incoming[main] = phi.incoming[first] = new
    last = _peel(loop, copies, first, may_exit=False)
    last.jump(main)
    for phi, new in phis.items():
        new.incoming[last] = phi.incoming.pop(last)


def _peel(loop: Loop, copies: int, before: Block, *, may_exit: bool) -> Block:
    """Puts copies between `before` and the loop, and returns their last block."""
    header, (latch,) = loop.header, loop.latches
    for _ in range(copies):
        values: dict[Value, Value] = {phi: phi.incoming.pop(before) for phi in header.phis}
        blocks = copy_iteration(loop, values)
        if not may_exit:
            blocks[header].jump(blocks[header].succs[0])
        before.jump(blocks[header])
        before = blocks[latch]
        for phi in header.phis:
            phi.incoming[before] = values.get(phi.incoming[latch], phi.incoming[latch])
    return before
