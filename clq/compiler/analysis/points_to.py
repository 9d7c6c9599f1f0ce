"""Which objects a pointer may have.

A pointer that came from memory or from an integer may have any object whose address has *escaped*: the
kernel packs it, or it may be in memory when the kernel starts.
"""

from collections.abc import Iterator
from itertools import chain

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import NULL, MemoryObject
from clq.compiler.ir.values import Function, Value, operands_of


def mentioned(function: Function) -> Iterator[MemoryObject]:
    for block in function.blocks:
        for operands in (*map(operands_of, block.values()), block.operands):
            yield from (operand for operand in operands if isinstance(operand, MemoryObject))


def across_calls(kernel: Kernel) -> dict[Value, list[Value]]:
    """For each parameter of a subroutine its arguments, and for each `result` what is returned for it."""
    found: dict[Value, list[Value]] = {}
    returned = {
        name: [block.operands for block in callee.blocks if not block.succs]
        for name, callee in kernel.subroutines.items()
    }
    for instr in kernel.instructions() if returned else ():
        if instr.op == "invoke":
            for param, arg in zip(kernel.subroutines[instr.attr].params, instr.args, strict=True):
                found.setdefault(param, []).append(arg)
        elif instr.op == "result":
            found[instr] = [values[instr.attr] for values in returned[instr.args[0].attr]]
    return found


def escaped_at_start(kernel: Kernel) -> list[MemoryObject]:
    """What initial values point to, and what an earlier kernel may have left in the program's variables.

    Assumes that no load is folded yet, since a constant that held an address is then no longer mentioned.
    """
    found = dict.fromkeys([*kernel.variables, *kernel.constants])
    holders = list(dict.fromkeys([*chain(*map(mentioned, kernel.bodies())), *found]))
    for holder in holders:
        new = [target for target in dict.fromkeys(holder.refers_to) if target not in found]
        found |= dict.fromkeys(new)
        holders += new
    return [target for target in found if target is not NULL]


class PointsTo:
    """For all functions of a kernel, and for all calls of a subroutine together.

    Assumes that only phis, selects and calls pass an object on, and that any other comes from an integer.
    """

    def __init__(self, kernel: Kernel) -> None:
        packs = (instr for instr in kernel.instructions() if instr.op == "pointer.pack")
        self._passed = across_calls(kernel)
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
            self._known[selector] = [*found, NULL] if is_unknown or NULL in sources or not found else found
        return self._known[selector]

    def is_unknown(self, selector: Value) -> bool:
        """Whether it may come from an integer."""
        self.of(selector)
        return not all(isinstance(source, MemoryObject) for source in self._traced[selector])

    def _sources(self, selectors: list[Value]) -> list[Value]:
        """The values that reach these through phis, selects and calls."""
        pending, found = list(dict.fromkeys(selectors)), []
        seen = set(pending)
        for value in pending:
            if value.op in ("phi", "select") or value in self._passed:
                # Earlier answers cut the walk short, or a chain of selects would take quadratic time.
                direct = self._passed.get(value, value.args[1:] or operands_of(value))
                inputs = dict.fromkeys(self._traced.get(value) or direct)
                pending += [operand for operand in inputs if operand not in seen]
                seen.update(inputs)
            else:
                found.append(value)
        return found


def _objects(values: list[Value]) -> list[MemoryObject]:
    return [each for each in dict.fromkeys(values) if isinstance(each, MemoryObject) and each is not NULL]
