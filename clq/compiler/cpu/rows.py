"""Helps kernels in which each work-item walks along its own row of memory.

Across work-items such an access is a gather. Either the lanes go along y instead, or the loop is
unrolled until each work-item reads a whole cache line, and the lines are transposed.
"""

from clq.compiler.ir.cfg import Loop, Loops
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import Const, Instr
from clq.compiler.passes.loops import normalize
from clq.compiler.passes.ranges import Ranges, step_of
from clq.compiler.passes.slopes import Slopes, slopes
from clq.compiler.passes.unroll import unroll_partly

_LOOP_WEIGHT = 16
_LINE = 64
_BUDGET = 400  # instructions of the unrolled loop


def along(kernel: Kernel, axis: int) -> Slopes:
    return slopes(
        kernel.function, lambda value: value.op in ("global_index", "local_id") and value.attr == axis
    )


def is_far_apart(access: Instr, across: Slopes) -> bool:
    slope = across[access.args[1]]
    return target_of(access).space is not Space.PRIVATE and (
        slope is None or abs(slope) > 4 * access_bytes(access)
    )


def lane_axis(kernel: Kernel, start: int, width: int) -> int:
    """Along which neighbouring work-items touch neighbouring memory. `start` is that of the sizes."""
    if kernel.words.get(start + 8, 0) < width:
        return 0
    loops = Loops(kernel.function)
    weights = dict.fromkeys(kernel.function.blocks, 1)
    for loop in loops.all():
        weights |= {block: weights[block] * _LOOP_WEIGHT for block in loop.blocks}
    accesses = [
        (instr, weight) for block, weight in weights.items() for instr in block.instrs if instr.op in ACCESSES
    ]
    x, y = (
        sum(weight for instr, weight in accesses if is_far_apart(instr, across))
        for across in (along(kernel, 0), along(kernel, 1))
    )
    return int(2 * y < x)


def unroll_row_walks(kernel: Kernel, axis: int, width: int) -> bool:
    function = kernel.function
    normalize(function)
    loops = Loops(function)
    candidates = [loop for loop in loops.all() if len(loop.blocks) == 2 and 2 * loop.size() <= _BUDGET]
    if not loops.reducible or not candidates:
        return False
    across, ranges = along(kernel, axis), Ranges(kernel, loops)
    chosen = {
        loop: copies for loop in candidates if (copies := _copies(kernel, loop, across, ranges, width)) > 2
    }
    for loop, copies in chosen.items():
        unroll_partly(loop, copies)
    function.reorder()
    return bool(chosen)


def _copies(kernel: Kernel, loop: Loop, across: Slopes, ranges: Ranges, width: int) -> int:
    header, body = loop.blocks
    test = header.operands[0] if header.succs[0] is body and len(body.succs) == 1 else None
    if (
        test is None
        or test.op != "icmp"
        or test.attr not in ("slt", "ult")
        or test.args[0] not in header.phis
    ):
        return 0
    counter, end = test.args
    step = next(step_of(phi, loop) for phi in header.phis if phi is counter)
    is_steady = end not in {*header.values(), *body.values()} and ranges.of(end, header)[0] >= 0
    if (
        not isinstance(step, Const)
        or not 0 < step.signed <= _LINE
        or not is_steady
        or ranges.of(counter, header)[0] < 0
    ):
        return 0
    onward = slopes(kernel.function, lambda value: value is counter)
    strides = [
        (onward[instr.args[1]] or 0) * step.signed
        for instr in body.instrs
        if instr.op in ("load", "store") and across[instr.args[1]] and is_far_apart(instr, across)
    ]
    stride = min((each for each in strides if 0 < each < _LINE), default=_LINE)
    return (
        1 << min(_LINE // stride, width, _BUDGET // loop.size(), ranges.trips(loop) or width).bit_length() - 1
    )
