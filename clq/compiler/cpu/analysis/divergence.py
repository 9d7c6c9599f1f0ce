"""What the widener and the planner need to know about a function's shape."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from math import inf
from operator import or_

from clq.compiler.analysis.ranges import Ranges, step_of
from clq.compiler.analysis.uses import live_outs
from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import Block, Const, Instr, Phi, Value, operands_of

X, Y, DATA = 1, 2, 4  # DATA: it comes from memory, at a place that differs by work-item
_NEEDS_A_LANE = ("barrier", "poll", "fence", "atomic", "call")
_COSTS = {"load": 3, "store": 3, "fdiv": 8, "llvm.sqrt": 8, "part": 0} | dict.fromkeys(
    ("udiv", "sdiv", "urem", "srem"), 8
)


def instructions_in(blocks: Iterable[Block]) -> list[Instr]:
    return [instr for block in blocks for instr in block.instrs]


class Analysis:
    """Needs loops in normal form."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.function = kernel, kernel.function
        self.loops = Loops(self.function)
        self.dominators = self.loops.dominators

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.kernel, self.loops)

    @cached_property
    def live_outs(self) -> dict[Loop, dict[Value, Block]]:
        return live_outs(self.function, self.loops)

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
    def costs(self) -> dict[Block, float]:
        """Of each block with all that it dominates; infinite if it must not run with no lane on."""
        costs: dict[Block, float] = {}
        for block in reversed(self.function.blocks):
            own = sum(inf if instr.op in _NEEDS_A_LANE else _COSTS.get(instr.op, 1) for instr in block.instrs)
            below = sum(costs[child] for child in self.dominators.children[block])
            costs[block] = inf if block in self.loops.by_header else own + below
        return costs

    @cached_property
    def axes(self) -> dict[Value, int]:
        """The ids that flow into each value. Some branches are left out, so this only guides choices."""
        axes: dict[Value, int] = defaultdict(int, dict.fromkeys(self.function.params, X | Y))
        changed = True
        while changed:
            changed = False
            for block in self.function.blocks:
                for value in block.values():
                    found = _own_axes(value)
                    for operand in operands_of(value):
                        found |= axes[operand]
                    if isinstance(value, Phi) and block not in self.loops.by_header:
                        found |= self._chosen_by(block, axes)
                    found |= DATA if found and value.op == "load" else 0
                    changed |= found != axes[value] and bool(self.loops.by_header)
                    axes[value] = found
        return axes

    def _chosen_by(self, join: Block, axes: dict[Value, int]) -> int:
        sides = (pred for pred in join.preds if len(pred.preds) == 1)
        forks = (self.dominators.parent[block] for block in (join, *sides))
        return reduce(or_, (axes[condition] for fork in forks for condition in fork.operands), 0)

    def keeps_stride(self, phi: Phi, loop: Loop) -> bool:
        step = step_of(phi, loop)
        return step is not None and not self.axes[step] & X

    def diverges(self, loop: Loop) -> bool:
        return any(self.axes[source.operands[0]] for source, _ in loop.exits())

    def retries(self, loop: Loop) -> bool:
        """Whether it is a compare-and-swap loop, in which lanes would only defeat each other."""
        instrs = instructions_in(loop.blocks)
        swaps = any(instr.op == "atomic" and instr.attr.operation == "cmpxchg" for instr in instrs)
        return swaps and not loop.children and all(instr.op != "barrier" for instr in instrs)

    def may_wait(self, loop: Loop) -> bool:
        """Whether it may spin until another work-item acts, which one in the same vector never would."""
        instrs = instructions_in(loop.blocks)
        signals = [instr for instr in instrs if _may_be_signal(instr, instrs)]
        if not signals or any(instr.op == "barrier" for instr in instrs) or self.ranges.trips(loop):
            return False
        always = (block for block in loop.blocks if self.dominators.dominates(block, loop.latches[0]))
        atomics = (instr for instr in instructions_in(always) if instr.op == "atomic")
        swaps = (instr for instr in atomics if instr.attr.operation == "cmpxchg")
        if any(_was_read_there(swap.args[2], swap, set()) for swap in swaps):
            return False  # it retries until it succeeds, and waits for no one
        tainted: set[Value] = set(signals)
        for value in [value for block in loop.blocks for value in block.values()] * 2:
            if tainted.intersection(operands_of(value)):
                tainted.add(value)
        return any(tainted.intersection(block.operands) for block in loop.blocks)


def _own_axes(value: Value) -> int:
    if value.op in ("global_index", "local_id"):
        return (X, Y, 0)[int(value.attr)]
    is_own = value.op == "atomic" or (value.op in ACCESSES and target_of(value).space is Space.PRIVATE)
    return X | Y if is_own else 0


def _may_be_signal(instr: Instr, others: list[Instr]) -> bool:
    if instr.op == "load":
        return bool(instr.attr.volatile or instr.attr.ordered) and target_of(instr).space is not Space.PRIVATE
    if instr.op != "atomic":
        return False
    adds_nothing = isinstance(operand := instr.args[2], Const) and operand.value == 0
    if instr.attr.operation not in ("add", "sub") or adds_nothing:
        return True
    # A counter only hands out tickets, unless the loop gives them back, as with a semaphore.
    return sum(other.op == "atomic" and _same_place(other, instr) for other in others) > 1


def _same_place(a: Value, b: Value) -> bool:
    return a.args[0] is b.args[0] and a.args[1] is b.args[1]


def _was_read_there(value: Value, swap: Instr, seen: set[Value]) -> bool:
    """Whether a compare-and-swap expects just what its place last held."""
    if value.op in ("load", "atomic"):
        return _same_place(value, swap)
    if value in seen or value.op not in ("phi", "select", "bitcast"):
        return False
    seen.add(value)
    return any(_was_read_there(each, swap, seen) for each in operands_of(value))
