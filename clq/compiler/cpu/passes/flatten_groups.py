"""Numbers a group's work-items in one row, for sub-groups that may run on from one row into the next."""

from clq.compiler import abi
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.geometry import local_size
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.rewrite import rewrite
from clq.compiler.ir.values import Instr, Value


def crosses_rows(kernel: Kernel) -> bool:
    """Whether a sub-group may have work-items of two rows."""
    columns, rows, layers = (kernel.words.get(abi.LOCAL_SIZE + 8 * axis) for axis in range(3))
    if rows == layers == 1:
        return False
    last = columns if kernel.signature.uniform_groups else kernel.words.get(abi.GLOBAL_SIZE)
    return not all(count and count % kernel.signature.sub_group_size == 0 for count in (columns, last))


def flatten_groups(kernel: Kernel) -> bool:
    """Computes the local and global ids from those of the sub-group. Assumes fewer than 2^31 in a group."""
    signature = kernel.signature

    def rule(build: Builder, instr: Instr) -> list[Value] | None:
        if instr.op not in ("local_id", "global_index"):
            return None
        first = build.binary("mul", build.emit("sub_group_id", "i64", (), 0), signature.sub_group_size)
        rest = build.resize(build.binary("add", first, build.emit("sub_group_local_id", "i64", (), 0)), "i32")
        for axis in range(min(instr.attr + 1, 2)):
            size = build.resize(local_size(build, axis, is_uniform=signature.uniform_groups), "i32")
            rest = build.binary("urem" if axis == instr.attr else "udiv", rest, size)
        position = build.resize(rest, "i64")
        if instr.op == "local_id":
            return [position]
        group = build.emit("group_id", "i64", (), instr.attr)
        start = build.binary("mul", group, build.launch(abi.LOCAL_SIZE + 8 * instr.attr))
        return [build.binary("add", start, position)]

    changes = [rewrite(function, kernel.words, rule) for function in kernel.bodies()]
    return any(changes)
