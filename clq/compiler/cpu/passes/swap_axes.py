"""Swaps x and z where memory runs along z, as in `a[x][y][z]`, since lanes and tasks follow only x and y."""

from clq.compiler import abi
from clq.compiler.cpu.analysis.locality import non_contiguous_accesses, sizes_start
from clq.compiler.ir.kernel import IDS, Kernel

_MIN_ROW = 4  # work-items
_SIZES = abi.GLOBAL_SIZE, abi.LOCAL_SIZE


def swap_xz(kernel: Kernel) -> bool:
    """Renames the axes of every id, and of the known sizes. Only the order of work-items changes.

    Assumes that all sizes are known, so that no code reads one from the launch block, which is not swapped.
    """
    if not (_may_swap(kernel) and _gains(kernel) and kernel.fuel.take("swaps the axes")):
        return False
    kernel.xz_swapped, words = True, kernel.words
    for start in _SIZES:
        words[start], words[start + 16] = words[start + 16], words[start]
    for instr in kernel.function.instructions():
        if instr.op in IDS:
            instr.attr = 2 - instr.attr
    return True


def _may_swap(kernel: Kernel) -> bool:
    # With unequal offsets a fault would name the wrong work-item. Atomics may wait for earlier groups.
    offsets = {kernel.words.get(abi.GLOBAL_OFFSET + 8 * axis) for axis in (0, 2)}
    is_known = all(map(kernel.known_sizes, _SIZES)) and None not in offsets and len(offsets) == 1
    minds_order = kernel.has_sub_groups() or (kernel.is_grouped() and kernel.uses("atomic"))
    return is_known and not kernel.subroutines and not minds_order


def _gains(kernel: Kernel) -> bool:
    sizes = kernel.known_sizes(sizes_start(kernel))
    if sizes is None or sizes[2] < _MIN_ROW:
        return False
    others = [non_contiguous_accesses(kernel, axis) for axis in (0, 1) if sizes[axis] >= _MIN_ROW]
    return all(2 * non_contiguous_accesses(kernel, 2) < count for count in others)
