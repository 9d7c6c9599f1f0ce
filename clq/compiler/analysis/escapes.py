"""Whether a kernel's pointers must mean something outside its launch.

Most kernels that make integers of pointers only test their alignment, or keep them in private memory. Any
numbering of the objects will do for those, and their launches need no table.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from clq.compiler import abi
from clq.compiler.analysis.fields import field_offset
from clq.compiler.analysis.points_to import PointsTo, across_calls
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_THREADS, MemoryObject, Space
from clq.compiler.ir.values import Const, Value, operands_of

UNPACKS = ("pointer.object", "pointer.offset")
_ALIGNMENT = 128  # on which all numberings agree
_CELL_BYTES = 4
# Their results say nothing of their operands' top bits.
_OPAQUE = frozenset({"icmp", "pointer.pack", "pointer.key", "invoke", "result", *UNPACKS})
# These keep an address an address, whatever its numbering. A parameter has no operation.
_CARRIERS = frozenset(
    {"add", "sub", "or", "and", "phi", "select", "zext", "trunc", "part", "load", "atomic", "result", ""}
)
_COMPARING = frozenset({"sub", "xor", "icmp"})
_OUTSIDE = "outside"  # stands for all memory that outlasts the launch


def pointers_escape(kernel: Kernel) -> bool:
    """Whether a pointer may come from outside the launch, go there, or be compared with what is there."""
    instrs = list(kernel.instructions())
    packs = [each for each in instrs if each.op == "pointer.pack" and each.type == "i64"]
    unpacked = [each.args[0] for each in instrs if each.op in UNPACKS and each.args[0].type == "i64"]
    if not packs and not unpacked:
        return False
    flows = _flows(kernel)
    inputs = [_OUTSIDE, *filter(_is_input, [*flows, *instrs, *unpacked])]
    incoming = _reached(inputs, flows, lambda user: False)
    addresses = _reached(packs, flows, _is_distance)
    if _OUTSIDE in addresses or not incoming.isdisjoint(unpacked):
        return True
    if any(each.op not in _CARRIERS for each in addresses - set(packs) if isinstance(each, Value)):
        return True  # as in a hash of a pointer
    others = incoming - addresses
    return any(
        each.op in _COMPARING and not addresses.isdisjoint(each.args) and not others.isdisjoint(each.args)
        for each in instrs
    )


def _flows(kernel: Kernel) -> dict[Hashable, list[Hashable]]:
    """Where the bits of each value, and of each cell of memory, may go."""
    points_to = PointsTo(kernel)
    flows: dict[Hashable, list[Hashable]] = defaultdict(list)
    for value, sources in across_calls(kernel).items():
        for source in sources:
            flows[source].append(value)
    for value in (value for each in kernel.bodies() for block in each.blocks for value in block.values()):
        if value.op in ACCESSES:
            for target in points_to.of(value.args[0]):
                read, written = _cells(value, target)
                for cell in read if value.op != "store" else ():
                    flows[cell].append(value)
                for operand in value.args[2:]:
                    flows[operand] += written
        elif value.op not in _OPAQUE and not _keeps_alignment(value):
            for operand in value.args[1:] if value.op == "select" else operands_of(value):
                flows[operand].append(value)
    return flows


def _cells(access: Value, target: MemoryObject) -> tuple[list[Hashable], list[Hashable]]:
    """What the access may read, and what it may write. The members of a struct are kept apart."""
    if target.space in SHARED_BY_THREADS or target.space is Space.BY_VALUE:
        return [_OUTSIDE], [_OUTSIDE]
    size, somewhere, anything = target.element_size, (target, "at an unknown place"), (target, "at any place")
    start = field_offset(access.args[1], size)
    if start is None:
        return [anything], [anything, somewhere]
    cells = {(target, (start + at) % size // _CELL_BYTES) for at in range(access_bytes(access))}
    return [somewhere, *cells], [anything, *cells]


def _is_input(node: Hashable) -> bool:
    """A scalar argument, or an address that the host has written into the source."""
    if isinstance(node, Const):
        return node.type == "i64" and 1 << 16 <= node.value < 1 << abi.POINTER_OFFSET_BITS
    return isinstance(node, Value) and node.op == "launch" and node.attr >= abi.HEADER.size


def _keeps_alignment(value: Value) -> bool:
    last = value.args[-1] if value.op in ("and", "urem") else None
    if not isinstance(last, Const):
        return False
    return last.value < _ALIGNMENT if value.op == "and" else last.value > 0 and _ALIGNMENT % last.value == 0


def _is_distance(user: Hashable) -> bool:
    return isinstance(user, Value) and user.op == "sub" and user.args[1].op == "pointer.pack"


def _reached(
    roots: Iterable[Hashable],
    flows: dict[Hashable, list[Hashable]],
    stops: Callable[[Hashable], bool],
) -> set[Hashable]:
    found = set(roots)
    pending = list(found)
    for source in pending:
        new = {user for user in flows.get(source, ()) if user not in found and not stops(user)}
        found |= new
        pending += new
    return found
