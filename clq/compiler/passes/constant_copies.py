"""Reads a private table that only ever holds a copy of constant memory from that memory."""

from collections import Counter
from collections.abc import Sequence

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import MemoryObject, Space
from clq.compiler.ir.values import Instr, Value, const


def forward_constant_copies(kernel: Kernel) -> bool:
    """For a table that is written once, as a whole, and whose address is used only to read it.

    Assumes that a read before the copy may give anything, as one of an uninitialized variable may.
    """
    changed = False
    instrs = list(kernel.function.instructions())
    writes = Counter(arg for instr in instrs if instr.op != "load" for arg in _not_read(instr))
    writes.update(
        value for block in kernel.function.blocks for phi in block.phis for value in phi.incoming.values()
    )
    for instr in instrs:
        if instr.op == "copy":
            target, start, source, source_start, length = instr.args
            source = source.resolved()
            if not (isinstance(target, MemoryObject) and isinstance(source, MemoryObject)):
                continue
            zero = const("i64", 0)
            whole = (
                start is source_start is zero
                and target.size == source.size
                and length is const("i64", source.size or 0)
            )
            unchanging = source.space in (Space.CONSTANT, Space.BY_VALUE)
            is_table = target.space is Space.PRIVATE and writes[target] == 1
            if whole and unchanging and is_table and kernel.fuel.take("drops", target):
                changed = True
                target.replacement, instr.replacement = source, zero
                if source.description.partition("'")[2] == target.description.partition("'")[2]:
                    source.description = target.description  # clang made it for this variable
    kernel.function.resolve()
    return changed


def _not_read(instr: Instr) -> Sequence[Value]:
    return instr.args[:1] if instr.op == "copy" else instr.args
