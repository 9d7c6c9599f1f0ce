"""Keeps a promoted pointer variable as an object and an offset, not as the integer that memory held."""

from collections.abc import Sequence

from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import NULL, OBJECT
from clq.compiler.ir.values import Const, Function, Instr, Phi, Value, const


def split_pointer_phis(kernel: Kernel) -> bool:
    """Otherwise each `p++` in a loop would have to find out again which object `p` points into.

    Assumes that packing is a pure function of the two halves, and that the integer 0 is the null pointer.
    """
    function = kernel.function
    phis = _phis_of_pointers(function)
    if not phis or not kernel.fuel.take(f"splits {len(phis)} phis"):
        return False
    halves = {phi: (Phi(OBJECT), Phi("i64")) for phi in phis}
    for block in function.blocks:
        for phi in [phi for phi in block.phis if phi in halves]:
            target, offset = halves[phi]
            for pred, value in phi.incoming.items():
                parts = halves[value] if isinstance(value, Phi) else _halves(value)
                target.incoming[pred], offset.incoming[pred] = parts
            block.phis += [target, offset]
            phi.replacement = packed = Instr("pointer.pack", phi.type, (target, offset))
            block.instrs.insert(0, packed)
    function.resolve()
    return True


def _phis_of_pointers(function: Function) -> set[Phi]:
    """Those that a pointer reaches, and nothing but pointers."""
    phis = [phi for block in function.blocks for phi in block.phis]
    users: dict[Value, list[Phi]] = {}
    for phi in phis:
        for value in phi.incoming.values():
            users.setdefault(value, []).append(phi)

    def reached_from(pending: list[Value]) -> set[Phi]:
        reached: set[Phi] = set()
        for value in pending:
            new = [user for user in users.get(value, ()) if user not in reached]
            reached.update(new)
            pending += new
        return reached

    of_pointers = reached_from([value for value in users if value.op == "pointer.pack"])
    others = [value for value in users if value.op != "pointer.pack" and value not in of_pointers]
    return of_pointers - reached_from([value for value in others if not _is_null(value)])


def _halves(value: Value) -> Sequence[Value]:
    if value.op == "pointer.pack":
        return value.args
    return NULL, value if value.op == "unset" else const("i64", 0)


def _is_null(value: Value) -> bool:
    return (value.op, value.type) == ("unset", "i64") or (isinstance(value, Const) and value.value == 0)
