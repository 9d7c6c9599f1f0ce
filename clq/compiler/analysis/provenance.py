"""Which integers are one object's pointer plus a plain number.

A *plain* number owes nothing to any pointer's top bits. A pointer's integer keeps its object when a
plain number is added, subtracted or or-ed in, or low bits are masked off. After anything else only its
top bits can tell.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from clq.compiler.abi import split_pointer
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import OFFSET_BITS
from clq.compiler.ir.values import Const, Function, Value, bits, operands_of

# The object, the type in which its pointer was packed, and whether that was in an initial value.
Origin = tuple[Value, str, bool]

_LOW_BITS = 1 << min(OFFSET_BITS.values()) - 1  # below any object's number
_NO_ADDRESS = frozenset(
    {"icmp", "pointer.object", "pointer.offset", "pointer.key", "load", "printf", "invoke"}
)


def origins(kernel: Kernel, function: Function) -> dict[Value, Origin]:
    """Assumes that a pointer is in memory only if the kernel stores it, or if it is in `kernel.escaped`."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for block in function.blocks:
        for value in block.values():
            for operand in operands_of(value):
                users[operand].append(value)
    found: dict[Value, Origin | None] = dict(_roots(kernel, list(users)))
    # What another function passes, returns or stores may be a pointer's integer.
    foreign = [*function.params, *(value for value in users if value.op == "result")]
    in_memory = bool(kernel.escaped or kernel.subroutines)
    tainted = _tainted(function, [*found, *foreign], users, in_memory=in_memory)
    # Optimistic, so that a pointer may go round a loop: absent is "not seen yet", and None "unknown".
    carriers = {value: _carriers(value, tainted) for value in tainted if value not in found}
    for value, operands in carriers.items():
        if not operands or not tainted.issuperset(operands):
            found[value] = None
    pending = list(found)
    while pending:
        source = pending.pop()
        for user in users[source]:
            if source in carriers.get(user, ()):
                origin = found[source]
                if origin and (bits(user.type) < bits(origin[1]) or found.get(user, origin) != origin):
                    origin = None
                if user not in found or found[user] != origin:
                    found[user] = origin
                    pending.append(user)
    return {value: origin for value, origin in found.items() if origin and origin[1] == value.type}


def _roots(kernel: Kernel, values: list[Value]) -> Iterator[tuple[Value, Origin]]:
    numbered = {target.number: target for target in kernel.escaped if target.number}
    for value in values:
        if value.op == "pointer.pack":
            yield value, (value.args[0], value.type, False)
        elif isinstance(value, Const) and (target := numbered.get(split_pointer(value.value)[0])):
            yield value, (target, value.type, True)  # a folded load of a constant pointer


def _tainted(
    function: Function, roots: list[Value], users: dict[Value, list[Value]], *, in_memory: bool
) -> set[Value]:
    """The values that are not plain."""
    loads: list[Value] = [instr for instr in function.instructions() if instr.op in ("load", "atomic")]
    found: set[Value] = set()
    pending = roots + loads if in_memory else roots
    while pending:
        value = pending.pop()
        if value in found:
            continue
        found.add(value)
        for user in users[value]:
            if user.op in ("store", "atomic"):
                if value in user.args[2:] and not in_memory:
                    in_memory = True
                    pending += loads
            elif user.op not in _NO_ADDRESS and not _keeps_low_bits(user):
                pending.append(user)
    return found


def _keeps_low_bits(value: Value) -> bool:
    """As `address % 16` does."""
    last = value.args[-1] if value.op in ("and", "urem") else None
    return isinstance(last, Const) and last.value < _LOW_BITS


def _carriers(value: Value, tainted: set[Value]) -> Sequence[Value]:
    """The operands whose object a value has, if they all have the same."""
    op, args = value.op, value.args
    if op in ("phi", "select", "zext", "trunc"):
        return args[1:] if op == "select" else operands_of(value)
    if op in ("add", "or", "sub") and args[1] not in tainted:
        return args[:1]
    if op in ("add", "or") and args[0] not in tainted:
        return args[1:]
    if op == "and" and isinstance(mask := args[1], Const) and -_LOW_BITS <= mask.signed < 0:
        return args[:1]
    return ()
