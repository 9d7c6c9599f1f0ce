"""Which objects a pointer may have.

A pointer that came from memory or from an integer may have any object whose address has *escaped*: the
kernel packs it, or it may be in memory when the kernel starts.
"""

from collections.abc import Iterator

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import NULL, MemoryObject
from clq.compiler.ir.values import Function, Value, operands_of


def mentioned(function: Function) -> Iterator[MemoryObject]:
    for block in function.blocks:
        for value in block.values():
            yield from (operand for operand in operands_of(value) if isinstance(operand, MemoryObject))


def escaped_at_start(kernel: Kernel) -> list[MemoryObject]:
    """What initial values point to, and what an earlier kernel may have left in the program's variables.

    Assumes that no load is folded yet, since a constant that held an address is then no longer mentioned.
    """
    found = dict.fromkeys([*kernel.variables, *kernel.constants])
    holders = list(dict.fromkeys([*mentioned(kernel.function), *found]))
    for holder in holders:
        new = [target for target in dict.fromkeys(holder.refers_to) if target not in found]
        found |= dict.fromkeys(new)
        holders += new
    return [target for target in found if target is not NULL]


class PointsTo:
    """Assumes that only phis and selects pass an object on, and that any other comes from an integer."""

    def __init__(self, kernel: Kernel, function: Function) -> None:
        packs = (instr for instr in function.instructions() if instr.op == "pointer.pack")
        self._traced: dict[Value, list[Value]] = {}
        escaped = _objects([*self._sources([pack.args[0] for pack in packs]), *kernel.escaped])
        self.escaped = [each for each in escaped if not kernel.is_named(each)]
        self._known: dict[Value, list[MemoryObject]] = {}

    def of(self, selector: Value) -> list[MemoryObject]:
        """The objects that a value may be. The last stands for every value but the others."""
        if selector not in self._known:
            sources = self._traced[selector] = self._sources([selector])
            is_unknown = not all(isinstance(source, MemoryObject) for source in sources)
            found = _objects([*sources, *self.escaped] if is_unknown else sources)
            self._known[selector] = [*found, NULL] if is_unknown or NULL in sources else found
        return self._known[selector]

    def is_unknown(self, selector: Value) -> bool:
        """Whether it may come from an integer."""
        self.of(selector)
        return not all(isinstance(source, MemoryObject) for source in self._traced[selector])

    def _sources(self, selectors: list[Value]) -> list[Value]:
        """The values that reach these through phis and selects."""
        pending, found = list(dict.fromkeys(selectors)), []
        seen = set(pending)
        for value in pending:
            if value.op in ("phi", "select"):
                # Earlier answers cut the walk short, or a chain of selects would take quadratic time.
                inputs = dict.fromkeys(self._traced.get(value) or value.args[1:] or operands_of(value))
                pending += [operand for operand in inputs if operand not in seen]
                seen.update(inputs)
            else:
                found.append(value)
        return found


def _objects(values: list[Value]) -> list[MemoryObject]:
    return [each for each in dict.fromkeys(values) if isinstance(each, MemoryObject) and each is not NULL]
