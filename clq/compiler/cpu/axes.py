"""Finds the axis along which neighbouring work-items touch neighbouring memory, for the lanes to follow."""

from clq.compiler import abi
from clq.compiler.analysis.slopes import Slopes, slopes
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import IDS, Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import Function, Instr

_LOOP_WEIGHT = 16
_MIN_ROW = 4  # work-items


def sizes_start(kernel: Kernel) -> int:
    """Where the launch block has the sizes that chunks must cover."""
    return abi.LOCAL_SIZE if kernel.is_grouped() else abi.GLOBAL_SIZE


def weighted(function: Function, loops: Loops) -> dict[Instr, int]:
    """A guess at how often each instruction runs."""
    weights = dict.fromkeys(function.blocks, 1)
    for loop in loops.all():
        weights |= {block: weights[block] * _LOOP_WEIGHT for block in loop.blocks}
    return {instr: weight for block, weight in weights.items() for instr in block.instrs}


def along(kernel: Kernel, axis: int) -> Slopes:
    return slopes(
        kernel.function.blocks, lambda value: value.op in ("global_index", "local_id") and value.attr == axis
    )


def is_far_apart(access: Instr, across: Slopes) -> bool:
    slope = across[access.args[1]]
    return target_of(access).space is not Space.PRIVATE and (
        slope is None or abs(slope) > 4 * access_bytes(access)
    )


def _far_accesses(kernel: Kernel, axis: int) -> int:
    weights, across = weighted(kernel.function, Loops(kernel.function)), along(kernel, axis)
    return sum(
        weight for instr, weight in weights.items() if instr.op in ACCESSES and is_far_apart(instr, across)
    )


def lane_axis(kernel: Kernel, width: int) -> int:
    """x or y."""
    is_tall = kernel.words.get(sizes_start(kernel) + 8, 0) >= width
    return int(is_tall and 2 * _far_accesses(kernel, 1) < _far_accesses(kernel, 0))


def turn_to_rows(kernel: Kernel) -> None:
    """Swaps x and z if memory runs along z, as in `a[x][y][z]`, since lanes and tasks cannot."""
    words, sizes = kernel.words, kernel.known_sizes(sizes_start(kernel))
    starts = abi.GLOBAL_SIZE, abi.LOCAL_SIZE
    offsets = {words.get(abi.GLOBAL_OFFSET + 8 * axis) for axis in (0, 2)}
    # With unequal offsets a fault would name the wrong work-item. Atomics may wait for earlier groups.
    may_turn = all(map(kernel.known_sizes, starts)) and None not in offsets and len(offsets) == 1
    if (
        not may_turn
        or sizes is None
        or sizes[2] < _MIN_ROW
        or (kernel.is_grouped() and kernel.uses("atomic"))
    ):
        return
    flat = [_far_accesses(kernel, axis) for axis in (0, 1) if sizes[axis] >= _MIN_ROW]
    if all(2 * _far_accesses(kernel, 2) < far for far in flat):
        kernel.is_turned = True
        for start in starts:
            words[start], words[start + 16] = words[start + 16], words[start]
        for instr in kernel.function.instructions():
            if instr.op in IDS:
                instr.attr = 2 - instr.attr
