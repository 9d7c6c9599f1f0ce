"""Makes every loop that may run long look at the launch's stop flag."""

from clq.compiler.analysis.ranges import Ranges
from clq.compiler.analysis.spin_loops import Spins
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.values import Instr
from clq.compiler.lowering.waits import mark_waits
from clq.compiler.passes.loop_simplify import loop_simplify

MAX_UNPOLLED = 50_000  # instructions of one work-item


def insert_polls(kernel: Kernel) -> bool:
    """Every cycle gets a poll, but for a loop whose trips are bounded, with those of the loops inside it.

    Nested calls may run long without any loop, so a subroutine that calls others polls when it starts. One
    that does not is short, but for its own polled loops.

    Assumes that the pure functions, which are the library's, end soon.
    """
    function = kernel.function
    loop_simplify(function)
    loops = Loops(function)
    rank = loops.dominators.rank
    polled = [block for block in function.blocks if any(rank[succ] <= rank[block] for succ in block.succs)]
    if polled and loops.reducible:
        ranges = Ranges(kernel, loops)
        polled, work = [], dict[Loop, int]()
        for loop in reversed(loops.all()):
            once, trips = loop.size() + sum(work[child] for child in loop.children), ranges.trips(loop)
            is_short = trips is not None and trips * once <= MAX_UNPOLLED
            if any(instr.op == "short" for instr in loop.header.instrs):
                trips, is_short = MAX_UNPOLLED // once, True
            is_short &= not any(instr.op == "invoke" for block in loop.blocks for instr in block.instrs)
            work[loop] = (trips or 1) * once if is_short else once
            polled += [] if is_short else loop.latches
        mark_waits(Spins(kernel, loops, lambda: ranges))
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if instr.op != "short"]
    for block in polled:
        block.instrs.append(Instr("poll", "void", ()))
    if nests := kernel.whole is not None and kernel.uses("invoke"):
        function.entry.instrs.insert(0, Instr("poll", "void", ()))
    return bool(polled) or nests
