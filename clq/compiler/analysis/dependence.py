"""What depends on what within one loop: through values, through memory and through branches."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from clq.compiler.ir.cfg import Dominators, Loop
from clq.compiler.ir.memory import ACCESSES, target_of
from clq.compiler.ir.values import Block, Const, Value, operands_of

_EXIT = "exit"


class Dependence:
    """May find too much. Its nodes are values, cells of memory, and blocks for their branches."""

    def __init__(self, loop: Loop, dominators: Dominators) -> None:
        self.values = [value for block in loop.blocks for value in block.values()]
        self._data: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._control: dict[Hashable, list[Hashable]] = defaultdict(list)
        accesses = [value for value in self.values if value.op in ACCESSES]
        self._indexed = {target_of(each) for each in accesses if not isinstance(each.args[1], Const)}
        for value in self.values:
            for operand in operands_of(value):
                self._data[operand].append(value)
        for access in accesses:
            if access.op != "store":
                self._data[self.cell(access)].append(access)
            if access.op != "load":
                self._data[access].append(self.cell(access))
        for block in loop.blocks:
            self._add_control(block, loop, dominators)

    def cell(self, access: Value) -> Hashable:
        target = target_of(access)
        return (target, None if target in self._indexed else access.args[1])

    def _add_control(self, block: Block, loop: Loop, dominators: Dominators) -> None:
        """A branch governs what follows it, up to a block that every trip passes."""
        for condition in block.operands:
            self._control[condition].append(block)
        for succ in block.succs:
            if succ not in loop.members:
                self._control[block].append(_EXIT)
            elif succ is not loop.header:
                self._control[block] += succ.phis
                if not dominators.dominates(succ, loop.latches[0]):
                    writes = (instr for instr in succ.instrs if instr.op in ("store", "atomic"))
                    self._control[block] += [succ, *writes]

    def from_data(self, source: Hashable) -> set[Hashable]:
        """What is computed from it. That includes itself only if a trip hands it on to the next."""
        return self._reached(self._data.get(source, ()), (self._data,), lambda _: False)

    def decide_exit(
        self, sources: Iterable[Hashable], stops: Callable[[Hashable], bool] = lambda _: False
    ) -> bool:
        return _EXIT in self._reached(sources, (self._data, self._control), stops)

    @staticmethod
    def _reached(
        sources: Iterable[Hashable],
        graphs: tuple[dict[Hashable, list[Hashable]], ...],
        stops: Callable[[Hashable], bool],
    ) -> set[Hashable]:
        found: set[Hashable] = set()
        pending = list(sources)
        while pending:
            if (node := pending.pop()) not in found and not stops(node):
                found.add(node)
                pending += (user for graph in graphs for user in graph.get(node, ()))
        return found
