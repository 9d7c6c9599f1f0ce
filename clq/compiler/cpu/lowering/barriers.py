"""Cuts the code of a chunk at its barriers, so that the chunks of a group can take turns.

Each chunk is a coroutine. At a barrier it saves its live values, and says which barrier it is. When all have
run, each resumes from there.

Assumes that no pass has copied a barrier under a condition on which chunks may differ, and that nothing on
the stack is a chunk's own across one: its private arrays are in its chunk memory.
"""

from clq.compiler.analysis.uses import defining_blocks
from clq.compiler.cpu.analysis.liveness import live_in
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.storage import Storage
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import (
    Block,
    Function,
    Instr,
    Value,
    const,
    element_type,
    is_vector,
    lane_count,
    size_of,
)
from clq.compiler.passes.simplify import remove_dead_code

# A state is 0 at the kernel's start and end. Else its top half numbers the barrier, and the rest is its site.
STATE = "i64"
_SLOT = Raw(1)


def cut_at_barriers(build: CodeBuilder, storage: Storage, start: Block, state: Value) -> Value:
    """The code from `start` to the builder's block runs from `state` to the next, which is returned.

    The builder moves on to where it has stopped.
    """
    body = Function("")
    start.hand_over_exit(body.entry)
    body.entry.instrs, start.instrs = start.instrs, []
    body.reorder()
    remove_dead_code(body)
    resumes = _split(body)
    homes = defining_blocks(body)
    live_at: dict[Block, list[Value]] = {resume: [] for resume in resumes}
    for value, blocks in live_in(body, homes):
        for resume in filter(resumes.__contains__, blocks):
            live_at[resume].append(value)
    needed = {value for values in live_at.values() for value in values}
    saved = [value for value in homes if value in needed]
    variables = {value: build.stack(_bytes(value.type)) for value in saved}
    slots = {value: storage.reserve_in_chunk(_bytes(value.type)) for value in saved}
    for block in body.blocks:
        _use_variables(block, variables, homes)
    stopped, last = Block(), build.block
    states: dict[Block, Value] = {last: const(STATE, 0)}
    entries = [(0, body.entry)]
    last.jump(stopped)
    for number, (resume, (before, site)) in enumerate(resumes.items(), 1):
        region = _region_before(before, resumes)
        saving = Builder(before)
        for value in live_at[resume]:
            if homes[value] in region:  # else its slot has it from an earlier barrier
                _move(
                    saving, value.type, variables[value], saving.advance(storage.chunk_memory, slots[value])
                )
        before.jump(stopped)
        states[before] = const(STATE, number << 32 | site)
        entries.append((number << 32 | site, resume))
    for resume in resumes:
        restoring, wanted = Builder(Block()), _read_after(resume)
        for value in (value for value in live_at[resume] if variables[value] in wanted):
            _move(
                restoring, value.type, restoring.advance(storage.chunk_memory, slots[value]), variables[value]
            )
        resume.instrs[:0] = restoring.block.instrs
    _dispatch(start, state, entries)
    build.block = stopped
    return build.phi(STATE, states)


def _bytes(type: str) -> int:
    return size_of(element_type(type).replace("ptr", "i64")) * (lane_count(type) if is_vector(type) else 1)


def _move(build: Builder, type: str, source: Value, target: Value) -> None:
    build.emit("write", "void", (build.emit("read", type, (source,), _SLOT), target), _SLOT)


def _split(body: Function) -> dict[Block, tuple[Block, int]]:
    """Makes each barrier an edge. For the block after each: the block before it, and its site."""
    resumes = {}
    for block in body.blocks:
        ending = Block()
        block.hand_over_exit(ending)
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr.op == "barrier":
                block.jump(Block())
                resumes[block.succs[0]] = block, instr.attr
                block = block.succs[0]
            else:
                block.instrs.append(instr)
        ending.hand_over_exit(block)
    body.reorder()
    return resumes


def _use_variables(block: Block, variables: dict[Value, Value], homes: dict[Value, Block]) -> None:
    """These values will have several definitions. LLVM makes SSA of the variables again."""
    instrs, block.instrs = block.instrs, []
    defined = [value for value in (*block.phis, *instrs) if value in variables]
    reads: dict[Value, Instr] = {}  # one for the block, so that a guard visibly tests what it guards

    def current(value: Value) -> Value:
        if value not in variables or homes[value] is block:
            return value
        if value not in reads:
            reads[value] = Instr("read", value.type, (variables[value],), _SLOT)
            block.instrs.append(reads[value])
        return reads[value]

    for instr in instrs:
        instr.args = list(map(current, instr.args))
        block.instrs.append(instr)
    block.operands = list(map(current, block.operands))
    for phi in (phi for succ in block.succs for phi in succ.phis):
        phi.incoming[block] = current(phi.incoming[block])
    block.instrs += [Instr("write", "void", (value, variables[value]), _SLOT) for value in defined]


def _region_before(block: Block, resumes: dict[Block, tuple[Block, int]]) -> set[Block]:
    """The blocks that may have run since the last barrier."""
    region, pending = set(), [block]
    while pending:
        block = pending.pop()
        if block not in region:
            region.add(block)
            pending += [] if block in resumes else block.preds
    return region


def _read_after(resume: Block) -> set[Value]:
    """The addresses that may be read up to the next barrier, once all are cut. That includes its saves."""
    region, pending = set(), [resume]
    while pending:
        block = pending.pop()
        if block not in region:
            region.add(block)
            pending += block.succs
    return {instr.args[0] for block in region for instr in block.instrs if instr.op == "read"}


def _dispatch(block: Block, state: Value, entries: list[tuple[int, Block]]) -> None:
    if len(entries) == 1:
        block.jump(entries[0][1])
        return
    middle, low, high = len(entries) // 2, Block(), Block()
    block.branch(Builder(block).compare("ult", state, entries[middle][0]), low, high)
    _dispatch(low, state, entries[:middle])
    _dispatch(high, state, entries[middle:])
