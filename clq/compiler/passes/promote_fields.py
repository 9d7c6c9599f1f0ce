"""Argument promotion: the fields of a private struct that subroutines only read become their parameters.

Programs often keep their pointers and indices in one struct, and pass its address down. In memory those
would lose their objects, and all that is known of them across lanes.
"""

from collections import defaultdict

from attrs import Factory, define

from clq.compiler.analysis.points_to import PointsTo, mentioned
from clq.compiler.ir.kernel import NOWHERE, Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, OBJECT, Access, MemoryObject, Space
from clq.compiler.ir.values import Const, Function, Instr, Value, const, size_of
from clq.compiler.passes.mem2reg import MAX_PROMOTED_BYTES

_MAX_PARAMETERS = 128  # of a subroutine, with those that it gains
_INSIDE = Access(NOWHERE, checked=False, proven=True)

Field = tuple[int, str]  # offset and type


@define
class _Edits:
    """For one function. Each object that it promotes has a copy there, which `mem2reg` then takes."""

    entry: list[Instr] = Factory(list)
    before: dict[Instr, list[Instr]] = Factory(lambda: defaultdict(list))
    dropped: set[Instr] = Factory(set)


def promote_fields(kernel: Kernel) -> bool:
    """For an object whose address is in no memory, and whose accesses have no other and a constant place.

    Assumes that bytes which only the object's own function writes do not change while it waits for a call.
    """
    owners = {each: function for function in kernel.bodies() for each in mentioned(function)}
    sites: dict[str, list[tuple[Function, Instr]]] = defaultdict(list)
    for function in kernel.bodies():
        for instr in function.instructions():
            if instr.op == "invoke":
                sites[instr.attr].append((function, instr))
    edits: dict[Function, _Edits] = defaultdict(_Edits)
    for target, accesses in _candidates(kernel).items():
        promotion = _Promotion(target, owners[target], accesses, sites)
        if promotion.is_possible() and kernel.fuel.take("passes the fields of", target):
            promotion.apply(edits)
    for function, edit in edits.items():
        for block in function.blocks:
            block.instrs = [
                each
                for instr in block.instrs
                for each in (*edit.before.get(instr, ()), instr)
                if each not in edit.dropped
            ]
        function.entry.instrs[:0] = edit.entry
    return bool(edits)


def _candidates(kernel: Kernel) -> dict[MemoryObject, list[tuple[Function, Instr]]]:
    points_to = PointsTo(kernel)
    found: dict[MemoryObject, list[tuple[Function, Instr]]] = defaultdict(list)
    stuck, chosen = set(points_to.escaped), set[Value]()
    for function in kernel.bodies():
        for instr in function.instructions():
            if instr.op in ("load", "store") and len(targets := points_to.of(instr.args[0])) == 1:
                (target,), offset = targets, instr.args[1]
                size = (target.size or 0) if target.space is Space.PRIVATE else 0
                if (
                    isinstance(offset, Const)
                    and offset.value + access_bytes(instr) <= size <= MAX_PROMOTED_BYTES
                ):
                    found[target].append((function, instr))
                    continue
            if instr.op in ACCESSES:
                chosen.add(instr.args[0])
            elif instr.op in ("copy", "fill", "printf"):
                chosen.update(arg for arg in instr.args if arg.type == OBJECT)
    stuck.update(target for selector in chosen for target in points_to.of(selector))
    return {target: accesses for target, accesses in found.items() if target not in stuck}


def _bytes(access: Instr) -> range:
    offset = access.args[1]
    assert isinstance(offset, Const)
    return range(offset.value, offset.value + access_bytes(access))


class _Promotion:
    def __init__(
        self,
        target: MemoryObject,
        owner: Function,
        accesses: list[tuple[Function, Instr]],
        sites: dict[str, list[tuple[Function, Instr]]],
    ) -> None:
        self._target, self._owner, self._sites = target, owner, sites
        stores = [(function, each) for function, each in accesses if each.op == "store"]
        self._own_stores = [store for function, store in stores if function is owner]
        changing = {at for function, store in stores if function is not owner for at in _bytes(store)}
        self._loads: list[tuple[Function, Instr]] = []
        self._still_read: set[int] = set()
        self._needs: dict[Function, set[Field]] = defaultdict(set)
        for function, load in accesses:
            if load.op == "load" and changing.isdisjoint(_bytes(load)):
                self._loads.append((function, load))
                if function is not owner:
                    self._needs[function] |= {(at, load.type) for at in _bytes(load)[:: size_of(load.type)]}
            elif load.op == "load":
                self._still_read.update(_bytes(load))

    def is_possible(self) -> bool:
        """Finds what each function must pass on. A dangling pointer may lead past the owner."""
        needs = self._needs
        pending = list(needs)
        while pending:
            callee = pending.pop()
            if callee.name not in self._sites or len(callee.params) + len(needs[callee]) > _MAX_PARAMETERS:
                return False
            for caller, _ in self._sites[callee.name]:
                if caller is not self._owner and not needs[caller] >= needs[callee]:
                    needs[caller] |= needs[callee]
                    pending.append(caller)
        return bool(needs)

    def apply(self, edits: dict[Function, _Edits]) -> None:
        target = self._target
        copies = {
            function: MemoryObject(Space.PRIVATE, target.description, target.size, target.element_size)
            for function in (self._owner, *self._needs)
        }
        for function, load in self._loads:
            load.args = [copies[function], load.args[1]]
        edit = edits[self._owner]
        for store in self._own_stores:
            edit.before[store].append(
                Instr("store", "void", [copies[self._owner], *store.args[1:]], store.attr)
            )
            if self._still_read.isdisjoint(_bytes(store)):
                edit.dropped.add(store)
        for callee, fields in self._needs.items():
            for at, type in sorted(fields):
                offset, param = const("i64", at), Value(type)
                callee.params.append(param)
                edits[callee].entry.append(Instr("store", "void", (copies[callee], offset, param), _INSIDE))
                for caller, call in self._sites[callee.name]:
                    load = Instr("load", type, (copies[caller], offset), _INSIDE)
                    edits[caller].before[call].append(load)
                    call.args = [*call.args, load]
