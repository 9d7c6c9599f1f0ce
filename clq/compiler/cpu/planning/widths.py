"""How many work-items a vector has, which is not always as many as fit in a register."""

from math import prod

from clq.compiler.abi import LOCAL_SIZE
from clq.compiler.cpu.analysis.divergence import DATA, Analysis, instructions_in
from clq.compiler.cpu.analysis.locality import along, frequencies, is_non_contiguous, sizes_start
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.storage import private_bytes
from clq.compiler.cpu.target import has_avx2_only
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, Space, accessed_type, target_of
from clq.compiler.ir.values import Block, Instr, size_of

STREAMED_BYTES = 24 << 20
# The widest vectors lower the clock and close a port, which only arithmetic on them makes up for.
_SERIAL_WIDTH, _MEMORY_WIDTH = 4, 8
_MAX_OUTSIDE_LOOPS = 120  # instructions
_GATHER_COST = 12  # in instructions
_LONG_VECTOR = 8  # elements
_PREFETCHED_STREAMS = 32
_LONGS_PER_REGISTER, _LONG_LOOP = 4, 1000  # with AVX2; instructions
_AVX2_WIDTH, _SHORT_KERNEL = 8, 200  # instructions


def quick_width(kernel: Kernel, target: CpuTarget) -> int:
    """Quick code is mostly checks and bookkeeping for each vector, which two of AVX2's registers share."""
    if not has_avx2_only(target) or target.width != _AVX2_WIDTH or kernel.has_sub_groups():
        return target.width
    group = kernel.known_sizes(LOCAL_SIZE)
    is_idle = group is not None and prod(group[:2]) <= target.width
    return target.width if is_idle or kernel.size() > _SHORT_KERNEL else 2 * target.width


def choose_width(analysis: Analysis, serial: frozenset[Block], target: CpuTarget) -> int:
    """Of a specialized build. `serial` are the headers of the loops that run a lane at a time."""
    most = target.width
    if _has_few_neighbours(analysis.kernel) or _only_indexes(analysis) or _has_own_vectors(analysis):
        return 1
    if sizes := analysis.kernel.known_sizes(sizes_start(analysis.kernel)):
        most = min(most, max(_SERIAL_WIDTH, 1 << (prod(sizes[:2]) - 1).bit_length()))  # Others would idle.
    if serial and _is_mostly_serial(analysis, serial):
        # Interleaved private arrays would only slow the scalar loops down.
        has_arrays = private_bytes(analysis.kernel) and not analysis.kernel.uses("barrier")
        return 1 if has_arrays else min(most, _SERIAL_WIDTH)
    if has_avx2_only(target) and _hashes_longs(analysis):
        return min(most, _LONGS_PER_REGISTER)
    if _only_streams(analysis) or _mostly_gathers(analysis) or _rows(analysis) * most > _PREFETCHED_STREAMS:
        return min(most, _MEMORY_WIDTH)
    return most


def _has_few_neighbours(kernel: Kernel) -> bool:
    """Whether the launch is so narrow that its work-items are better spread over threads than over lanes."""
    sizes = kernel.known_sizes(sizes_start(kernel))
    return sizes is not None and prod(sizes) <= 2


def _accesses(analysis: Analysis) -> list[Instr]:
    return [instr for instr in analysis.function.instructions() if instr.op in ACCESSES]


def _is_straight(analysis: Analysis) -> bool:
    """Whether it has no loop, barrier or call, and no branch that would be mispredicted."""
    conditions = (value for block in analysis.function.blocks for value in block.operands)
    return not (
        analysis.loops.by_header
        or analysis.kernel.uses("barrier", "call")
        or any(analysis.axes[condition] & DATA for condition in conditions)
    )


def _only_indexes(analysis: Analysis) -> bool:
    """Whether it only looks up bytes or shorts, or counts, which is all done a lane at a time."""
    accesses = _accesses(analysis)
    narrow = (each for each in accesses if access_bytes(each) < 4 or each.op == "atomic")
    lookups = sum(map(analysis.is_indirect, narrow))
    is_light = 3 * lookups >= len(accesses) and analysis.function.size() <= 2 * _GATHER_COST * lookups
    return is_light and _is_straight(analysis)


def _has_own_vectors(analysis: Analysis) -> bool:
    """Whether it does little to long vectors such as float16, which lanes would only transpose, and back."""
    accesses = _accesses(analysis)
    elements = sum(each.attr.count for each in accesses)
    return (
        len({(each.attr.count, size_of(accessed_type(each))) for each in accesses}) == 1
        and accesses[0].attr.count >= _LONG_VECTOR
        and analysis.function.size() <= 4 * elements
        and _is_straight(analysis)
    )


def _is_mostly_serial(analysis: Analysis, serial: frozenset[Block]) -> bool:
    loops = analysis.loops.all()
    outside = analysis.function.size() - sum(loop.size() for loop in loops if not loop.parent)
    return outside <= _MAX_OUTSIDE_LOOPS and all(loop.header in serial for loop in loops if not loop.children)


def _mostly_gathers(analysis: Analysis) -> bool:
    weights = frequencies(analysis.function, analysis.loops)
    loads = (instr for instr in weights if instr.op == "load" and analysis.is_indirect(instr))
    cost = _GATHER_COST * sum(weights[load] for load in loads)
    return cost >= sum(weights.values()) and not analysis.kernel.uses("call")


def _hashes_longs(analysis: Analysis) -> bool:
    """Whether a long loop mostly mixes 64-bit integers, which would spill if each took two registers."""
    looped = [each for each in instructions_in(analysis.loops.innermost) if analysis.axes[each]]
    longs = sum(each.type == "i64" for each in looped)
    return longs >= _LONG_LOOP and 4 * longs >= 3 * len(looped)


def _rows(analysis: Analysis) -> int:
    """Through how many buffers each work-item walks on its own."""
    x, y = (along(analysis.kernel, axis) for axis in range(2))
    looped = (instr for instr in instructions_in(analysis.loops.innermost) if instr.op in ACCESSES)
    rows = (
        each for each in looped if x[each.args[1]] and y[each.args[1]] == 0 and is_non_contiguous(each, x)
    )
    return sum(target.space is Space.BUFFER for target in set(map(target_of, rows)))


def _only_streams(analysis: Analysis) -> bool:
    """Whether it does little to each element of buffers that no cache holds."""
    kernel, across, accesses = analysis.kernel, along(analysis.kernel, 0), _accesses(analysis)
    buffers = {target_of(access) for access in accesses if target_of(access).space is Space.BUFFER}
    is_large = sum(kernel.words.get(each.position + 8, 0) for each in buffers) >= 2 * STREAMED_BYTES
    is_light = not analysis.loops.by_header and kernel.function.size() <= sum(map(access_bytes, accesses)) * 2
    return (
        is_large
        and is_light
        and not kernel.is_grouped()
        and not any(is_non_contiguous(access, across) for access in accesses if access.attr.count == 1)
    )
