"""Keeps private variables in SSA values instead of memory."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Set
from itertools import pairwise

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import MemoryObject, Space, accessed_type
from clq.compiler.ir.values import Block, Const, Function, Instr, Phi, Value, const, operands_of, size_of

MAX_PROMOTED_BYTES = 4096
_ADDRESS_ONLY = ("pointer.key", "object.space")


class _Cell:
    """A run of an object's bytes that no access splits."""

    def __init__(self, start: int, type: str) -> None:
        self.start, self.type = start, type
        self.stored_in: dict[Block, None] = {}
        self.history: list[Value] = [const(type, 0)]  # an uninitialized variable is zero


def mem2reg(kernel: Kernel) -> bool:
    """Takes the private objects that are accessed only at constant places inside them.

    Assumes that each use of an object's address mentions it, so that no other access can reach it. No
    check is lost, since all these accesses are inside. Memory that was never stored to reads as zero.
    """
    found = _promotable(kernel.function)
    return _promote(kernel.function, [found[each] for each in found if kernel.fuel.take("promotes", each)])


def promote_slots(function: Function, slots: Set[Value]) -> None:
    """For the slots of `pass_through_memory`, which no other pass may see."""
    function.reorder()
    _promote(function, [accesses for target, accesses in _promotable(function).items() if target in slots])


def _promote(function: Function, objects: list[list[Instr]]) -> bool:
    covered: dict[Instr, list[list[_Cell]]] = {}
    for accesses in objects:
        covered |= _cut_into_cells(accesses)
    if covered:
        dominators = Dominators(function)
        _rename(dominators, covered, _place_phis(function, dominators, covered))
        function.resolve()
    return bool(covered)


def _promotable(function: Function) -> dict[Value, list[Instr]]:
    accesses: dict[Value, list[Instr]] = defaultdict(list)
    stuck: set[Value] = set()
    for block in function.blocks:
        stuck.update(block.operands)
        for phi in block.phis:
            stuck.update(operands_of(phi))
        for instr in block.instrs:
            if instr.op in ("load", "store"):
                target, offset = instr.args[:2]
                if not isinstance(target, MemoryObject) or target.space is not Space.PRIVATE:
                    continue
                if (
                    isinstance(offset, Const)
                    and not target.is_lent
                    and offset.value + access_bytes(instr) <= (target.size or 0) <= MAX_PROMOTED_BYTES
                ):
                    accesses[target].append(instr)
                else:
                    stuck.add(target)
            elif instr.op not in _ADDRESS_ONLY:
                stuck.update(instr.args)
    return {target: found for target, found in accesses.items() if target not in stuck}


def _elements(access: Instr) -> range:
    offset = access.args[1]
    assert isinstance(offset, Const)
    return range(offset.value, offset.value + access_bytes(access), size_of(accessed_type(access)))


def _cut_into_cells(accesses: list[Instr]) -> dict[Instr, list[list[_Cell]]]:
    """For each element of each access, the cells that it covers."""
    spans = {access: _elements(access) for access in accesses}
    types = {
        (start, start + span.step): accessed_type(access) for access, span in spans.items() for start in span
    }
    cuts = sorted({edge for edges in types for edge in edges})
    cells = [_Cell(start, types.get((start, end), f"i{8 * (end - start)}")) for start, end in pairwise(cuts)]
    covering = {edges: cells[bisect_left(cuts, edges[0]) : bisect_left(cuts, edges[1])] for edges in types}
    return {access: [covering[start, start + span.step] for start in span] for access, span in spans.items()}


def _place_phis(
    function: Function, dominators: Dominators, covered: dict[Instr, list[list[_Cell]]]
) -> dict[Block, dict[_Cell, Phi]]:
    cells: dict[_Cell, None] = {}
    loaded_in: dict[_Cell, set[Block]] = defaultdict(set)
    for block in function.blocks:
        for instr in block.instrs:
            for element in covered.get(instr, ()):
                for cell in element:
                    if instr.op == "store":
                        cell.stored_in[block] = None
                    elif block not in cell.stored_in:
                        cells[cell] = None
                        loaded_in[cell].add(block)
    frontiers = dominators.frontiers()
    phis: dict[Block, dict[_Cell, Phi]] = defaultdict(dict)
    for cell in cells:
        pending = list(cell.stored_in)
        scope = _scope(dominators, pending, loaded_in[cell])
        for block in pending:
            for join in frontiers[block]:
                in_scope = scope is None or (join is not scope and dominators.dominates(scope, join))
                if in_scope and cell not in phis[join]:
                    phis[join][cell] = Phi(cell.type)
                    pending.append(join)
    return phis


def _scope(dominators: Dominators, stores: list[Block], loads: Iterable[Block]) -> Block | None:
    """The block that initializes a cell, outside whose dominance the cell is dead."""
    if stores and all(block is not stores[0] and dominators.dominates(stores[0], block) for block in loads):
        return stores[0]
    return None


def _rename(
    dominators: Dominators, covered: dict[Instr, list[list[_Cell]]], phis: dict[Block, dict[_Cell, Phi]]
) -> None:
    assigned: list[_Cell] = []  # in order, to undo on leaving a subtree
    marks: dict[Block, int] = {}
    loaded: dict[Value, list[Value]] = {}

    def assign(cell: _Cell, value: Value) -> None:
        cell.history.append(value)
        assigned.append(cell)

    for block in dominators.preorder:
        while len(assigned) > marks.get(dominators.parent[block], 0):
            assigned.pop().history.pop()
        for cell, phi in phis[block].items():
            block.phis.append(phi)
            assign(cell, phi)
        build, instrs, block.instrs = Builder(block, share=False), block.instrs, []
        for instr in instrs:
            if instr.op == "part" and instr.args[0] in loaded:
                instr.replacement = loaded[instr.args[0]][instr.attr]
            elif instr not in covered:
                block.instrs.append(instr)
            elif instr.op == "load":
                loaded[instr] = [_assemble(build, element, instr.type) for element in covered[instr]]
                instr.replacement = loaded[instr][0]
            else:
                for element, value in zip(covered[instr], instr.args[2:], strict=True):
                    for cell in element:
                        assign(cell, _piece(build, value.resolved(), cell, element))
        marks[block] = len(assigned)
        for succ in block.succs:
            for cell, phi in phis[succ].items():
                phi.incoming[block] = cell.history[-1]


def _assemble(build: Builder, cells: list[_Cell], type: str) -> Value:
    if len(cells) == 1:
        return build.cast("bitcast", cells[0].history[-1], type)
    integer = f"i{8 * size_of(type)}"
    whole: Value = const(integer, 0)
    for cell in cells:
        piece = build.resize(build.cast("bitcast", cell.history[-1], f"i{8 * size_of(cell.type)}"), integer)
        whole = build.binary("or", whole, build.binary("shl", piece, 8 * (cell.start - cells[0].start)))
    return build.cast("bitcast", whole, type)


def _piece(build: Builder, value: Value, cell: _Cell, cells: list[_Cell]) -> Value:
    if len(cells) > 1:
        whole = build.cast("bitcast", value, f"i{8 * size_of(value.type)}")
        shifted = build.binary("lshr", whole, 8 * (cell.start - cells[0].start))
        value = build.resize(shifted, f"i{8 * size_of(cell.type)}")
    return build.cast("bitcast", value, cell.type)
