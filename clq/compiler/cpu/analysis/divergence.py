"""Divergence analysis, and what else the widener and the planner need to know of a function."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from math import inf

from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.analysis.spin_loops import Spins
from clq.compiler.analysis.uses import live_outs
from clq.compiler.cpu.analysis.liveness import live_in
from clq.compiler.ir.arithmetic import DIVISIONS
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import OWN_IDS, Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.values import Block, Instr, Phi, Value, operands_of

X, Y, DATA = 1, 2, 4  # DATA: it comes from memory, at a place that differs by work-item
# What is not pure, and yet is cheap under an empty mask.
_MASKED_COSTS = {"load": 3, "store": 3, "part": 0, "result": 0, "unanimous": 1}
_SLOW_COSTS = {"call": inf, **dict.fromkeys((*DIVISIONS, "fdiv", "llvm.sqrt"), 8)}


def instructions_in(blocks: Iterable[Block]) -> list[Instr]:
    return [instr for block in blocks for instr in block.instrs]


class Analysis:
    """The analyses of one function, each run when first needed. Assumes loops in normal form.

    `axes` and what rests on it only guide choices: the widener finds for itself which values are uniform.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.function = kernel, kernel.function
        self.loops = Loops(self.function)
        self.dominators = self.loops.dominators

    @cached_property
    def of_subroutines(self) -> list["Analysis"]:
        return list(map(Analysis, list(self.kernel.views())[1:]))

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.kernel, self.loops)

    @cached_property
    def spins(self) -> Spins:
        return Spins(self.kernel, self.loops, lambda: self.ranges)

    @cached_property
    def live_outs(self) -> dict[Loop, dict[Value, Block]]:
        return live_outs(self.function, self.loops)

    @cached_property
    def exit_values(self) -> dict[Block, list[Value]]:
        """For the target of each edge that leaves loops, their values that are still needed there."""
        found: dict[Block, dict[Value, None]] = defaultdict(dict)
        homes: dict[Value, Block] = {}
        targets: dict[Value, list[set[Block]]] = defaultdict(list)
        for loop in self.loops.all():
            exits = {target for _, target in loop.exits()}
            for value, home in self.live_outs[loop].items():
                if len(exits) == 1:
                    found[next(iter(exits))][value] = None
                else:
                    homes[value] = home
                    targets[value].append(exits)
        for value, live in live_in(self.function, homes) if homes else ():
            for exits in targets[value]:
                for target in exits & live:
                    found[target][value] = None
        return defaultdict(list, {target: list(values) for target, values in found.items()})

    def loops_left(self, source: Block, target: Block) -> list[Loop]:
        left, loop = [], self.loops.innermost.get(source)
        while loop and target not in loop.members:
            left.append(loop)
            loop = loop.parent
        return left

    @cached_property
    def tree(self) -> dict[Block | Loop, list[Block]]:
        """The dominator tree, in which what follows a loop is a child of the loop as a whole."""
        children: dict[Block | Loop, list[Block]] = defaultdict(list)
        for block in self.function.blocks[1:]:
            parent = self.dominators.parent[block]
            left = self.loops_left(parent, block)
            children[left[-1] if left else parent].append(block)
        return children

    @cached_property
    def outflows(self) -> dict[Block, int]:
        """To how many blocks control may go from each block's subtree of `tree`."""
        counts: dict[Block, int] = {}
        targets: dict[Block, set[Block]] = {}
        for block in reversed(self.function.blocks):
            loop = self.loops.by_header.get(block)
            children = self.tree[block] + (self.tree[loop] if loop else [])
            # Into the largest set, so that a long chain costs no copying.
            *others, found = sorted([set(block.succs), *map(targets.pop, children)], key=len)
            found.update(*others)
            found.difference_update([block, *children])
            targets[block], counts[block] = found, len(found)
        return counts

    @cached_property
    def case_numbers(self) -> dict[Block, int]:
        """For a block that only tests a further case of a switch, how many tests come before it."""
        numbers: dict[Block, int] = {}
        for block in self.function.blocks:
            if len(block.preds) == 1 and block.instrs == block.operands and (tested := _switched_on(block)):
                (pred,) = block.preds
                if tested is _switched_on(pred):
                    numbers[block] = numbers.get(pred, 0) + 1
        return numbers

    @cached_property
    def needs_a_lane(self) -> set[Block]:
        """The blocks whose subtree of `tree` must not run under an empty mask: a loop, barrier or call."""
        found = set(self.loops.by_header)
        for block in reversed(self.function.blocks):
            has_own = any(instr.op in ("barrier", "invoke") for instr in block.instrs)
            if has_own or not found.isdisjoint(self.tree[block]):
                found.add(block)
        return found

    @cached_property
    def costs(self) -> dict[Block, float]:
        """Of each block with all that it dominates; infinite if that is always worth a test to skip it."""
        costs: dict[Block, float] = {}
        for block in reversed(self.function.blocks):
            own = sum(_cost(instr.op) for instr in block.instrs)
            below = sum(costs[child] for child in self.dominators.children[block])
            costs[block] = inf if block in self.loops.by_header else own + below
        return costs

    @cached_property
    def axes(self) -> dict[Value, int]:
        """The ids that flow into each value. Some branches are left out, so this only guides choices."""
        users: dict[Value, list[Value]] = defaultdict(list)
        pending = [(param, X | Y) for param in self.function.params]
        for block in self.function.blocks:
            for condition in self._selecting(block):
                users[condition] += block.phis
            for value in block.values():
                for operand in operands_of(value) if value.op != "unanimous" else ():
                    users[operand].append(value)
                if own := _own_axes(value):
                    pending.append((value, own))
        axes: dict[Value, int] = defaultdict(int)
        while pending:
            value, found = pending.pop()
            found |= axes[value] | (DATA if value.op == "load" else 0)
            if found != axes[value]:
                axes[value] = found
                pending += [(user, found) for user in users[value]]
        return axes

    def _selecting(self, join: Block) -> list[Value]:
        """The nearest conditions that choose among the inputs of a block's phis."""
        if not join.phis or join in self.loops.by_header:
            return []
        sides = (pred for pred in join.preds if len(pred.preds) == 1)
        return [condition for block in (join, *sides) for condition in self.dominators.parent[block].operands]

    def is_indirect(self, instr: Instr) -> bool:
        """Whether it is an access at an address that each work-item has from memory."""
        return instr.op in ACCESSES and bool(self.axes[instr.args[1]] & DATA)

    def keeps_stride(self, phi: Phi, loop: Loop) -> bool:
        step = step_of(phi, loop)
        return step is not None and not self.axes[step] & X

    def diverges(self, loop: Loop) -> bool:
        return any(self.axes[source.operands[0]] for source, _ in loop.exits())


def _switched_on(block: Block) -> Value | None:
    test = block.operands[0] if len(block.succs) == 2 else None
    return test.args[0] if test and test.op == "icmp" and test.attr == "eq" else None


def _cost(op: str) -> float:
    return _SLOW_COSTS.get(op, 1) if is_pure(op) else _MASKED_COSTS.get(op, inf)


def _own_axes(value: Value) -> int:
    if value.op in OWN_IDS:
        return (X, Y, 0)[int(value.attr)]
    is_private = value.op in ACCESSES and target_of(value).space is Space.PRIVATE
    return X | Y if is_private or value.op in ("atomic", "result") else 0
