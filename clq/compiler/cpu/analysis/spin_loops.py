"""Finds the loops in which work-items contend, or wait for each other.

OpenCL promises no progress to a work-item that waits, but real kernels take locks. These are heuristics:
a loop that they miss may hang, as it would on a GPU, and gives no wrong result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from clq.compiler.cpu.analysis.divergence import Analysis, instructions_in
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.memory import Space, target_of
from clq.compiler.ir.values import Const, Instr, Value, operands_of


def is_cas_loop(loop: Loop) -> bool:
    """Whether it retries a compare-and-swap, so that lanes would only defeat each other."""
    instrs = [] if loop.children else instructions_in(loop.blocks)
    return any(map(_is_cas, instrs)) and all(instr.op != "barrier" for instr in instrs)


def may_spin(analysis: Analysis, loop: Loop) -> bool:
    """Whether it may spin until another work-item acts, which one in the same vector never would."""
    instrs = instructions_in(loop.blocks)
    signals = list(_signals(instrs))
    if not signals or any(instr.op == "barrier" for instr in instrs) or analysis.ranges.trips(loop):
        return False
    always = (block for block in loop.blocks if analysis.dominators.dominates(block, loop.latches[0]))
    if any(map(_expects_last_read, filter(_is_cas, instructions_in(always)))):
        return False  # lock-free: it retries until it succeeds, and waits for no one
    dependent = _dependents(signals, loop)
    return any(dependent.intersection(block.operands) for block in loop.blocks)


def _is_cas(instr: Instr) -> bool:
    return instr.op == "atomic" and instr.attr.operation == "cmpxchg"


def _location(access: Value) -> tuple[Value, Value]:
    return access.args[0], access.args[1]


def _signals(instrs: list[Instr]) -> Iterator[Instr]:
    """The accesses that may see what another work-item has done."""
    atomics = Counter(_location(instr) for instr in instrs if instr.op == "atomic")
    for instr in instrs:
        if instr.op == "load" and not instr.attr.is_plain and target_of(instr).space is not Space.PRIVATE:
            yield instr
        elif instr.op == "atomic":
            adds_nothing = isinstance(operand := instr.args[2], Const) and operand.value == 0
            # A counter only hands out tickets, unless the loop gives them back, as with a semaphore.
            if instr.attr.operation not in ("add", "sub") or adds_nothing or atomics[_location(instr)] > 1:
                yield instr


def _dependents(sources: list[Instr], loop: Loop) -> set[Value]:
    """What the loop computes from these values, through private arrays too."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in (value for block in loop.blocks for value in block.values()):
        for operand in operands_of(value):
            users[operand].append(value)
        if value.op == "store" and target_of(value).space is Space.PRIVATE:
            users[value].append(target_of(value))  # which its loads use
    found: set[Value] = set()
    pending: list[Value] = [*sources]
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found


def _expects_last_read(cas: Instr) -> bool:
    seen: set[Value] = set()
    pending = [cas.args[2]]
    while pending:
        value = pending.pop()
        if value.op in ("load", "atomic") and _location(value) == _location(cas):
            return True
        if value.op in ("phi", "select", "bitcast") and value not in seen:
            seen.add(value)
            pending += operands_of(value)
    return False
