"""Turns integers back into pointers of a known object."""

from clq.compiler.analysis.provenance import origins
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import OFFSET_BITS, MemoryObject
from clq.compiler.ir.rewrite import rewrite
from clq.compiler.ir.values import Instr, Value, const

_UNPACKS = ("pointer.object", "pointer.offset")


def trace_integers(kernel: Kernel) -> bool:
    """Plain arithmetic on one pointer's integer stays with its object, however far it goes.

    Assumes that a plain number is never the distance between two objects. An access that is meant to
    reach another object in that way is reported as outside the first.
    """
    if not kernel.uses(*_UNPACKS):
        return False
    known = origins(kernel, kernel.function)

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op not in _UNPACKS or (packed := instr.args[0]) not in known:
            return None
        target, type, is_initial = known[packed]
        if instr.op == "pointer.object":
            return [target]
        if is_initial:  # which has no program's tag
            assert isinstance(target, MemoryObject)
            return [
                build.resize(
                    build.binary("sub", packed, target.number << OFFSET_BITS[type]), "i64", signed=True
                )
            ]
        start = build.emit("pointer.pack", type, (target, const("i64", 0)))
        # Appended as it is, since folding would turn the difference of two pointers into that of their keys.
        return [build.resize(build.append("sub", type, (packed, start)), "i64", signed=True)]

    return rewrite(kernel.function, kernel.words, rule)
