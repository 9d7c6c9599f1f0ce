"""Marks the loops in which work-items wait for each other, so that a back end can let the others run."""

from attrs import evolve

from clq.compiler.analysis.spin_loops import Spins
from clq.compiler.ir.memory import Awaited
from clq.compiler.ir.values import Instr


def mark_waits(spins: Spins) -> None:
    """Locks alone need none, since whoever holds one is running. Beside a wait, its holder may not be."""
    kernel, loops = spins.kernel, spins.loops.all()
    waits = {loop: wait for loop in loops if (wait := spins.wait(loop))}
    if all(wait.awaited is Awaited.LOCK for wait in waits.values()) and not (
        kernel.whole and (waits or any(map(spins.look, loops))) and kernel.whole.uses("wait")
    ):
        return
    for loop in loops:
        if wait := waits.get(loop) or spins.look(loop):
            loop.latches[0].instrs.append(Instr("wait", "void", (), wait))
    for loop, wait in waits.items():
        for target in dict.fromkeys(target for _, target in loop.exits()):
            target.instrs.insert(0, Instr("wait", "void", (), evolve(wait, awaited=Awaited.NOTHING)))
