"""Proves that all work-groups of a launch use their local memory alike, so that checking one is enough."""

from collections import defaultdict
from collections.abc import Callable

from clq.compiler.analysis.control import Control
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP, SHARED_BY_THREADS, target_of
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.values import Block, Value, operands_of


def groups_are_alike(kernel: Kernel, is_used: Callable[[Value], bool]) -> bool:
    """Whether neither data nor a group's id decides which accesses and barriers a work-item makes, or where.

    Assumes that the groups have one size.
    """
    function = kernel.function
    events = [each for each in function.instructions() if _is_event(each)]
    if not any(each.op in ACCESSES for each in events) or len(events) < sum(
        map(_is_event, kernel.instructions())
    ):
        return False
    # The group that is checked runs alone, so it must not wait for another.
    if any(each.op == "fence" or _may_poll(each, is_used) for each in kernel.instructions()):
        return False
    control = Control(function)
    if not control.always_ends:
        return False
    users: dict[Value, list[Value | Block]] = defaultdict(list)
    pending: list[Value | Block] = []
    for block in function.blocks:
        for operand in block.operands:
            users[operand].append(block)
        for value in block.values():
            for operand in operands_of(value):
                users[operand].append(value)
        pending += (instr for instr in block.instrs if _varies(instr))
    varying: set[Value | Block] = set()  # A block stands for its branch.
    governed: set[Block] = set()
    while pending:
        if (each := pending.pop()) in varying:
            continue
        varying.add(each)
        if isinstance(each, Value):
            pending += users[each]
        elif len(each.succs) == 2:
            join = control.join[each]
            pending += join.phis if join else ()
            for block in {block for succ in each.succs for block in control.governed(each, succ)} - governed:
                governed.add(block)
                pending += [block, *block.values()]
    if any(_is_event(instr) for block in governed for instr in block.instrs):
        return False
    return not any(each.args[1] in varying for each in events if each.op in ACCESSES)


def _is_event(instr: Value) -> bool:
    return target_of(instr).space in SHARED_BY_GROUP if instr.op in ACCESSES else instr.op.endswith("barrier")


def _may_poll(instr: Value, is_used: Callable[[Value], bool]) -> bool:
    if instr.op not in ACCESSES or instr.attr.is_plain or target_of(instr).trusted:
        return False
    return target_of(instr).space in SHARED_BY_THREADS and is_used(instr)


def _varies(instr: Value) -> bool:
    return instr.op in ("group_id", "global_index") or not is_pure(instr.op)
