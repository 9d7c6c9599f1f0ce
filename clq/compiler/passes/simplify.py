"""Folds, shares equal computations, drops dead code and tidies the control flow."""

from clq.compiler import abi
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.fuel import Fuel
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import MemoryObject, Space
from clq.compiler.ir.operations import has_effects, is_pure
from clq.compiler.ir.values import (
    TRUE,
    Block,
    Const,
    Function,
    Instr,
    Phi,
    Value,
    const,
    operands_of,
    size_of,
)


def simplify(kernel: Kernel) -> bool:
    """Constant propagation, value numbering along the dominator tree, dead code, and jump threading.

    Assumes that a pure operation depends on nothing but its operands, and that constants and by-value
    arguments never change. No other access is shared or moved, and one that could report stays.
    """
    function, fuel = kernel.function, kernel.fuel
    before, changed = (fuel.used, function.size()), True
    while changed:
        function.reorder()
        changed = _fold_blocks(kernel)
        function.resolve()
        function.reorder()
        changed |= _drop_trivial_phis(function, fuel)
        remove_dead_code(function, fuel)
        _merge_blocks(function)
        changed |= _thread_jumps(function, fuel)
    return before != (fuel.used, function.size())


def _fold_blocks(kernel: Kernel) -> bool:
    """Returns whether a branch was decided."""
    function, fuel = kernel.function, kernel.fuel
    dominators = Dominators(function)
    build = kernel.builder(function.entry, share=True)
    marks: dict[Block, int] = {}
    taken: dict[Block, list[Block]] = {}  # of the blocks that are still reached
    decided = False
    for block in dominators.preorder:
        preds = [pred for pred in block.preds if block in taken.get(pred, ()) or pred not in marks]
        marks[block] = marks.get(dominators.parent[block], 0)
        if block is not function.entry and all(dominators.dominates(block, pred) for pred in preds):
            continue
        build.forget_since(marks[block])
        # A loop with two entries may be dead though neither dominates the other. There `x` would become
        # `x + 1`, so phis stay until an edge from an earlier block is known to be taken.
        for phi in block.phis if any(pred in taken for pred in preds) else ():
            _replace_if_trivial(phi, [phi.incoming[pred] for pred in preds], fuel)
        build.block, instrs, block.instrs = block, block.instrs, []
        for instr in instrs:
            _fold(build, instr, fuel)
        marks[block] = len(build.known)
        condition = block.operands[0].resolved() if len(block.succs) == 2 else None
        if isinstance(condition, Const) and fuel.take("decides a branch"):
            block.jump(block.succs[condition is not TRUE])
            decided = True
        taken[block] = block.succs
    return decided


def _fold(build: Builder, instr: Instr, fuel: Fuel) -> None:
    args = instr.args = [arg.resolved() if arg.replacement else arg for arg in instr.args]
    if not is_pure(instr.op):
        simpler = _constant_memory(build, instr)
    else:
        simpler = build.simplify(instr.op, instr.type, args, instr.attr) or _recombined_id(build, instr)
        simpler = simpler or build.known.setdefault(
            (build.epoch, instr.op, instr.type, instr.attr, *args), instr
        )
    if simpler is None or simpler is instr or not fuel.take("replaces", instr):
        build.block.instrs.append(instr)
    else:
        instr.replacement = simpler


def _constant_memory(build: Builder, instr: Instr) -> Value | None:
    """What a load at a constant place in a constant or a by-value argument gives."""
    load, lane = (instr.args[0], instr.attr) if instr.op == "part" else (instr, 0)
    if load.op != "load" or (load is instr and load.attr.count > 1):
        return None
    target, offset = load.args
    size = size_of(load.type)
    if not (isinstance(target, MemoryObject) and isinstance(offset, Const)):
        return None
    if offset.value + size * load.attr.count > (target.size or 0):
        return None
    start = offset.value + lane * size
    if target.space is Space.CONSTANT:
        return const(load.type, int.from_bytes(target.data[start : start + size], "little"))
    return build.launch(target.position + start, load.type) if target.space is Space.BY_VALUE else None


def _recombined_id(build: Builder, instr: Instr) -> Value | None:
    """group id * local size + local id is the global index, which leaves the groups free to merge."""
    if instr.op != "add":
        return None
    for local, product in instr.args, instr.args[::-1]:
        if local.op == "trunc":
            local = local.args[0]
        if local.op == "local_id" and product.op == "mul":
            factors = [factor.args[0] if factor.op == "trunc" else factor for factor in product.args]
            size = build.launch(abi.LOCAL_SIZE + 8 * local.attr)
            for group, other in factors, factors[::-1]:
                is_size = other is size or other is build.resize(size, instr.type)
                if (group.op, group.attr) == ("group_id", local.attr) and is_size:
                    return build.resize(build.emit("global_index", "i64", (), local.attr), instr.type)
    return None


def _replace_if_trivial(phi: Phi, incoming: list[Value], fuel: Fuel) -> bool:
    distinct = {value.resolved() for value in incoming} - {phi}
    if len(distinct) == 1 and fuel.take("replaces", phi):
        phi.replacement = distinct.pop()
    return phi.replacement is not None


def _drop_trivial_phis(function: Function, fuel: Fuel) -> bool:
    phis = [phi for block in function.blocks for phi in block.phis]
    count = len(phis)
    while True:
        left = [
            phi for phi in reversed(phis) if not _replace_if_trivial(phi, list(phi.incoming.values()), fuel)
        ]
        if len(left) == len(phis):
            break
        phis = left
    if len(phis) < count:
        function.resolve()
    return len(phis) < count


def _must_stay(instr: Instr) -> bool:
    if instr.op == "load":  # a read outside is reported even if its value is never used
        return bool(instr.attr.checked or not instr.attr.is_plain)
    return has_effects(instr.op)


def remove_dead_code(function: Function, fuel: Fuel | None = None) -> None:
    pending: list[Value] = [instr for instr in function.instructions() if _must_stay(instr)]
    pending += [value for block in function.blocks for value in block.operands]
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += value.args or operands_of(value)
    if all(live.issuperset(block.instrs) and live.issuperset(block.phis) for block in function.blocks):
        return
    dead_loads = (instr for instr in function.instructions() if instr.op == "load" and instr not in live)
    if fuel and (load := next(dead_loads, None)) and not fuel.take("drops dead code, with", load):
        return
    for block in function.blocks:
        block.phis = [phi for phi in block.phis if phi in live]
        block.instrs = [instr for instr in block.instrs if instr in live]


def _merge_blocks(function: Function) -> None:
    for block in function.blocks:
        while len(block.succs) == 1 and len((succ := block.succs[0]).preds) == 1 and not succ.phis:
            block.instrs += succ.instrs
            succ.hand_over_exit(block)
    function.reorder()


def _thread_jumps(function: Function, fuel: Fuel) -> bool:
    """`while (a && b)` branches on a phi of false and b. Make each edge go where it will end.

    Only past a block that defines nothing else and heads no loop, so that no loop gains an entry.
    """
    uses: dict[Value, int] = {}
    candidates = [
        block
        for block in function.blocks
        if len(block.succs) == 2 and not block.instrs and block.phis == block.operands
    ]
    for block in function.blocks if candidates else ():
        for used in (block.operands, *map(operands_of, block.values())):
            for value in used:
                if value.op == "phi":
                    uses[value] = uses.get(value, 0) + 1
    changed = False
    rank = {block: index for index, block in enumerate(function.blocks)}
    for block in candidates:
        (phi,) = block.phis
        if uses[phi] > 1 or any(rank.get(pred, 0) >= rank[block] for pred in phi.incoming):
            continue
        for pred, value in list(phi.incoming.items()):
            if isinstance(value, Const) and fuel.take("threads a jump past", phi):
                shortcut = Block()
                shortcut.jump(target := block.succs[value is not TRUE])
                for other in target.phis:
                    other.incoming[shortcut] = other.incoming[block]
                pred.succs = [shortcut if succ is block else succ for succ in pred.succs]
                del phi.incoming[pred]
                changed = True
    return changed
