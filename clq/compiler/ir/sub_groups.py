"""Sub-groups: runs of work-items of a group, by their linear id, that execute in step.

Their operations are convergent: each acts among the lanes that reach it together. So no pass may move one, or
copy it where the lanes of a sub-group could take different copies.

Floats are combined in one order in every build. A reduction pairs lane i with i + n/2, then with i + n/4 and
so on. A scan is Sklansky's: in blocks of 2, 4, 8... lanes, the upper half takes in the total of the lower.
"""

from collections.abc import Iterable

from clq.compiler.ir.values import Block, Const, bits, const

SUB_GROUP_IDS = frozenset({"sub_group_id", "sub_group_local_id"})
SCANS = frozenset({"sub_group.scan", "sub_group.exclusive_scan"})
SUB_GROUP_OPS = SCANS | {"sub_group.reduce", "sub_group.ballot", "sub_group.shuffle", "sub_group.barrier"}
COMBINERS = (
    "add",
    "mul",
    "and",
    "or",
    "xor",
    "llvm.smin",
    "llvm.smax",
    "llvm.umin",
    "llvm.umax",
    "fadd",
    "fmul",
)

_ONES = {"half": 0x3C00, "float": 0x3F800000, "double": 0x3FF0 << 48}


def identity(op: str, type: str) -> Const:
    """What a lane that is off counts as, for one of COMBINERS. Only -0.0 leaves every float as it is."""
    sign = 1 << bits(type) - 1
    values = {"mul": 1, "and": -1, "llvm.umin": -1, "llvm.smin": sign - 1, "llvm.smax": sign, "fadd": sign}
    return const(type, _ONES[type] if op == "fmul" else values.get(op, 0))


def distances(size: int) -> list[int]:
    """1, 2, 4... below `size`."""
    return [1 << step for step in range(size.bit_length() - 1)]


def is_convergent(blocks: Iterable[Block]) -> bool:
    """Whether it matters which work-items run these blocks together."""
    return any(
        instr.op == "barrier" or instr.op in SUB_GROUP_OPS for block in blocks for instr in block.instrs
    )
