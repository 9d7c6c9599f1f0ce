"""Finds the axis along which neighbouring work-items touch neighbouring memory, for the lanes to follow."""

from clq.compiler import abi
from clq.compiler.analysis.slopes import Slopes, slopes
from clq.compiler.ir.cfg import Loops
from clq.compiler.ir.kernel import OWN_IDS, Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import Function, Instr

_LOOP_WEIGHT = 16
_CACHED_BYTES = 1 << 20  # a smaller buffer is likely in the core's own cache


def sizes_start(kernel: Kernel) -> int:
    """Where the launch block has the sizes that chunks must cover."""
    return abi.LOCAL_SIZE if kernel.is_grouped() else abi.GLOBAL_SIZE


def has_many_rows(kernel: Kernel) -> bool:
    """For a range of unknown height. One that has always had one row would be known to."""
    return (
        not kernel.is_grouped()
        and abi.GLOBAL_SIZE + 8 not in kernel.words
        and kernel.words.get(abi.WORK_DIM, 1) > 1
    )


def frequencies(function: Function, loops: Loops) -> dict[Instr, int]:
    """A guess at how often each instruction runs."""
    weights = dict.fromkeys(function.blocks, 1)
    for loop in loops.all():
        weights |= {block: weights[block] * _LOOP_WEIGHT for block in loop.blocks}
    return {instr: weight for block, weight in weights.items() for instr in block.instrs}


def along(kernel: Kernel, axis: int) -> Slopes:
    return slopes(kernel.function.blocks, lambda value: value.op in OWN_IDS and value.attr == axis)


def is_non_contiguous(access: Instr, across: Slopes) -> bool:
    slope = across[access.args[1]]
    return target_of(access).space is not Space.PRIVATE and (
        slope is None or abs(slope) > 4 * access_bytes(access)
    )


def non_contiguous_accesses(kernel: Kernel, axis: int) -> int:
    weights, across = frequencies(kernel.function, Loops(kernel.function)), along(kernel, axis)
    return sum(
        weight
        for instr, weight in weights.items()
        if instr.op in ACCESSES and is_non_contiguous(instr, across)
    )


def lane_axis(kernel: Kernel, width: int) -> int:
    """x or y."""
    is_tall = kernel.words.get(sizes_start(kernel) + 8, 0) >= width or has_many_rows(kernel)
    is_tall &= not kernel.has_sub_groups()
    return int(is_tall and 2 * non_contiguous_accesses(kernel, 1) < non_contiguous_accesses(kernel, 0))


def is_in_large_buffer(kernel: Kernel, instr: Instr) -> bool:
    """Whether it is a load or a store that may well miss the cache."""
    if instr.op not in ("load", "store") or (target := target_of(instr)).space is not Space.BUFFER:
        return False
    return kernel.words.get(target.position + 8, _CACHED_BYTES) >= _CACHED_BYTES
