"""Likely mistakes that show in a kernel's code, and cost nothing to find. None may be a false alarm."""

from collections.abc import Iterator
from itertools import islice

from clq.compiler import abi
from clq.compiler.analysis.control import Control
from clq.compiler.findings import Mistake
from clq.compiler.guards import Guard, Step
from clq.compiler.ir.fold import COMMUTATIVE, NEGATED, SWAPPED
from clq.compiler.ir.kernel import IDS, Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_THREADS, target_of
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.sub_groups import SUB_GROUP_IDS, SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Const, Instr, Phi, Value, is_integer, operands_of

_UPDATES = frozenset({"add", "sub", "mul", "xor", "fadd", "fsub", "fmul", "llvm.fma"})
_CONVERSIONS = frozenset({"sext", "zext", "trunc", "fpext", "fptrunc"})
_IN_GUARDS = frozenset(
    {"launch", "global_index", "icmp", "select", "sext", "zext", "trunc", "shl", "lshr", "ashr"}
    | {"sub", "udiv", "sdiv", "urem", "srem", *COMMUTATIVE}
)
_MAX_SOURCES = 64


def find_mistakes(kernel: Kernel) -> Iterator[Mistake]:
    """Not in a kernel whose work-items may tell themselves apart, or take turns, by other means than ids."""
    stores, asked, measured = [], set(), set()
    for instr in kernel.instructions():
        if instr.op in ACCESSES:
            if instr.attr.ordered:
                return
            if instr.op == "store" and target_of(instr).space in SHARED_BY_THREADS:
                stores.append(instr)
        elif instr.op in SUB_GROUP_IDS or instr.op in SUB_GROUP_OPS or instr.op == "fence":
            return
        elif instr.op in IDS:
            asked.add(instr.attr)
        elif instr.op == "launch" and instr.attr < abi.WORK_DIM:
            measured.add(instr.attr // 8 % 3)
    for axis in range(3) if stores and asked else ():
        if axis not in asked | measured:
            what = (
                f"but the kernel asks for no id in dimension {axis}, so work-items that differ only there"
                f" all do the same. Use get_global_id({axis}), or a range of one dimension with all of them"
            )
            yield Mistake(stores[0].attr.place, (axis,), what)
    if stores and not kernel.options.sanitize:  # which finds the race itself
        yield from _shared_updates(kernel, set(filter(_updates_one_place, stores)))


def _shared_updates(kernel: Kernel, stores: set[Instr]) -> Iterator[Mistake]:
    waits = any(each.op == "load" and each.attr.volatile for each in kernel.instructions() if stores)
    if not stores or waits or not (control := Control(kernel.function)).always_ends:
        return
    governors = control.governors()
    for block in kernel.function.blocks:
        for store in filter(stores.__contains__, block.instrs):
            if (guards := _range_guards(block, governors)) is not None:
                what = (
                    f"and its work-items all update the same element of {target_of(store).description},"
                    " so updates get lost. Use an atomic function, or a reduction"
                )
                yield Mistake(store.attr.place, (0, 1, 2), what, guards)


def _sources(value: Value) -> list[Value]:
    """What it is computed from, or nothing if that is much."""
    found = [value]
    for each in islice(found, _MAX_SOURCES):
        found += (
            operand for operand in operands_of(each) if operand not in found and each.op not in ACCESSES
        )
    return found if len(found) <= _MAX_SOURCES else []


def _is_uniform(value: Value) -> bool:
    sources = _sources(value)
    return bool(sources) and all(
        isinstance(each, Const) or (each.op and is_pure(each.op) and each.op not in IDS) for each in sources
    )


def _updates_one_place(store: Instr) -> bool:
    def unconverted(value: Value) -> Value:
        return value.args[0] if value.op in _CONVERSIONS else value

    update = unconverted(store.args[2])
    olds = map(unconverted, update.args if update.op in _UPDATES else ())
    is_update = any(old.op == "load" and tuple(old.args) == tuple(store.args[:2]) for old in olds)
    return is_update and _is_uniform(store.args[1])


def _range_guards(
    block: Block, governors: dict[Block, list[tuple[Block, Block]]]
) -> tuple[Guard, ...] | None:
    """The tests that lead to it, if all are such as `i < n`. Only a launch shows how many pass them."""
    blocks, guards = [block], []
    for each in blocks:
        for branch, succ in governors[each]:
            holds = succ is branch.succs[0]
            if len(blocks) > _MAX_SOURCES or not _is_range_test(branch.operands[0], holds):
                return None
            if not (steps := _steps(branch)):
                return None
            guards.append(Guard(steps, holds))
            blocks += [branch] if branch not in blocks else []
    return tuple(guards)


def _steps(branch: Block) -> tuple[Step, ...]:
    """Those of a range test, in the first turn of its loop. Empty if data decide it."""
    steps: list[Step] = []
    positions: dict[Value, int | None] = {}

    def add(value: Value) -> int | None:
        if isinstance(value, Phi):
            starts = [each for each in value.incoming.values() if value not in _sources(each)]
            return position(starts[0]) if value in branch.phis and len(starts) == 1 else None
        if not is_integer(value.type):
            return None
        if isinstance(value, Const):
            steps.append(Step("const", value.type, (), value.value))
            return len(steps) - 1
        args = [at for at in map(position, value.args) if at is not None]
        if value.op not in _IN_GUARDS or len(args) < len(value.args):
            return None
        steps.append(Step(value.op, value.type, tuple(args), value.attr))
        return len(steps) - 1

    def position(value: Value) -> int | None:
        if value not in positions:
            positions[value] = None
            positions[value] = add(value)
        return positions[value]

    return () if position(branch.operands[0]) is None else tuple(steps)


def _is_range_test(condition: Value, holds: bool) -> bool:
    if condition.op != "icmp":
        return False
    test, (index, bound) = condition.attr if holds else NEGATED[condition.attr], condition.args
    if test[1] == "g":
        test, index, bound = SWAPPED[test], bound, index
    is_bound = bound.signed > 1 if isinstance(bound, Const) else _is_uniform(bound)
    sources = _sources(index)
    is_index = any(each.op == "global_index" for each in sources) and all(
        each.op != "load" for each in sources
    )
    return test[1:] == "lt" and is_bound and is_index
