"""Chooses a kernel's `Plan`."""

from collections import Counter
from math import prod

from attrs import evolve

from clq.compiler import abi
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.interleave import Interleaver
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.rows import along, is_far_apart, lane_axis, unroll_row_walks
from clq.compiler.cpu.storage import private_bytes
from clq.compiler.cpu.target import gathers_quickly, has_feature, is_x86
from clq.compiler.cpu.wide.analysis import DATA, Analysis, X, instructions_in
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP, MemoryObject, Space, target_of
from clq.compiler.ir.values import Block, Value

MAX_WIDE_PRIVATE_BYTES = 64 << 10
MAX_WIDE_INSTRUCTIONS = 200_000
_HUGE_SIZE, _CHECK_SIZE = 2400, 16
_SLOW_GATHER_COST = 3
# The widest vectors lower the clock and close a port, which only arithmetic on them makes up for.
_SERIAL_WIDTH, _STREAMING_WIDTH = 4, 8
_LITTLE = 120  # instructions
_MAX_GATHERS_BY_LANE = 48
_STREAMED_BYTES = 24 << 20


def why_not_wide(kernel: Kernel, analysis: Analysis) -> str | None:
    if not analysis.loops.reducible:
        return "a goto or switch enters a loop in its middle"
    if private_bytes(kernel) > MAX_WIDE_PRIVATE_BYTES:
        return f"it has more than {MAX_WIDE_PRIVATE_BYTES >> 10} KiB of private memory"
    if kernel.function.size() > MAX_WIDE_INSTRUCTIONS:
        return f"it has more than {MAX_WIDE_INSTRUCTIONS} instructions"
    if any(map(analysis.may_wait, analysis.loops.all())):
        return "a loop may spin until another work-item acts"
    return None


def is_huge(kernel: Kernel) -> bool:
    accesses = sum(instr.op in ACCESSES and instr.attr.checked for instr in kernel.function.instructions())
    return kernel.function.size() + _CHECK_SIZE * accesses > _HUGE_SIZE


def is_grouped(kernel: Kernel) -> bool:
    shares = any(target.space in SHARED_BY_GROUP for target in kernel.objects())
    return shares or kernel.uses("barrier", "local_id", "group_id")


def has_few_neighbours(kernel: Kernel) -> bool:
    """Whether the launch is so narrow that its work-items are better spread over threads than over lanes."""
    sizes = kernel.known_sizes(_sizes_start(kernel))
    return sizes is not None and prod(sizes) <= 2


def reshape_loops(kernel: Kernel, width: int) -> bool:
    return unroll_row_walks(kernel, lane_axis(kernel, _sizes_start(kernel), width), width)


def _sizes_start(kernel: Kernel) -> int:
    """Where the launch block has the sizes that chunks must cover."""
    return abi.LOCAL_SIZE if is_grouped(kernel) else abi.GLOBAL_SIZE


def choose_plan(analysis: Analysis, target: CpuTarget, *, thorough: bool) -> Plan:
    kernel = analysis.kernel
    serial = frozenset(loop.header for loop in analysis.loops.all() if _is_better_by_lane(analysis, loop))
    plan = Plan((target.width, 1), grouped=is_grouped(kernel), serial_loops=serial)
    if not thorough:
        return evolve(plan, is_huge=is_huge(kernel))
    if serial and _is_mostly_serial(analysis, serial):
        target = evolve(target, width=min(target.width, _SERIAL_WIDTH))
    elif not plan.grouped and _only_streams(analysis):
        target = evolve(target, width=min(target.width, _STREAMING_WIDTH))
    loads = (instr for instr in kernel.function.instructions() if instr.op == "load")
    gathers = sum(bool(analysis.axes[load.args[1]] & DATA) for load in loads)
    by_lane = not gathers_quickly(target) and gathers <= _MAX_GATHERS_BY_LANE
    columns, rows, layers = (kernel.words.get(_sizes_start(kernel) + 8 * axis) for axis in range(3))
    plan = evolve(
        plan,
        lanes=_lanes(kernel, target.width, columns, rows),
        is_quick=False,
        gather_cost=_SLOW_GATHER_COST if by_lane else plan.gather_cost,
        streamed=_large_outputs(kernel) if is_x86(target) else frozenset(),
    )
    registers = 16 if is_x86(target) and not has_feature(target, "avx512f") else 32
    interleaver = Interleaver(analysis, plan, registers, gathers * target.width * by_lane)
    x, y = (size and -(-size // lanes) for size, lanes in zip((columns, rows), plan.lanes, strict=True))
    if x and y and layers == 1 and kernel.uses("barrier") and interleaver.fits_whole_group(x * y):
        return evolve(plan, packs=(x, y), whole_group=True, broadcast=_broadcast(kernel, analysis))
    return plan if serial else interleaver.interleave((x, y))


def _is_mostly_serial(analysis: Analysis, serial: frozenset[Block]) -> bool:
    loops = analysis.loops.all()
    outside = analysis.function.size() - sum(loop.size() for loop in loops if not loop.parent)
    return outside <= _LITTLE and all(loop.header in serial for loop in loops if not loop.children)


def _only_streams(analysis: Analysis) -> bool:
    """Whether it does little to each element of buffers that no cache holds."""
    kernel, across = analysis.kernel, along(analysis.kernel, 0)
    accesses = [instr for instr in kernel.function.instructions() if instr.op in ACCESSES]
    buffers = {target_of(access) for access in accesses if target_of(access).space is Space.BUFFER}
    is_large = sum(kernel.words.get(each.position + 8, 0) for each in buffers) >= 2 * _STREAMED_BYTES
    is_light = not analysis.loops.by_header and kernel.function.size() <= sum(map(access_bytes, accesses)) * 2
    return (
        is_large
        and is_light
        and not any(is_far_apart(access, across) for access in accesses if access.attr.count == 1)
    )


def _lanes(kernel: Kernel, width: int, columns: int | None, rows: int | None) -> tuple[int, int]:
    if lane_axis(kernel, _sizes_start(kernel), width):
        return 1, width
    across = min(width, 1 << (columns - 1).bit_length()) if columns and rows != 1 else width
    return across, width // across


def _large_outputs(kernel: Kernel) -> frozenset[Value]:
    read = {instr.args[0] for instr in kernel.function.instructions() if instr.op in ("load", "atomic")}
    return frozenset(
        target
        for target in kernel.written() - read
        if target.space is Space.BUFFER and kernel.words.get(target.position + 8, 0) >= _STREAMED_BYTES
    )


def _broadcast(kernel: Kernel, analysis: Analysis) -> tuple[MemoryObject, ...]:
    """The __local arrays of which many elements are read by all lanes at once."""
    loads = (instr for instr in kernel.function.instructions() if instr.op == "load")
    counts = Counter(target_of(load) for load in loads if not analysis.axes[load.args[1]] & X)
    return tuple(target for target, count in counts.items() if count >= 4 and target.space in SHARED_BY_GROUP)


def _is_better_by_lane(analysis: Analysis, loop: Loop) -> bool:
    """A loop whose length is each work-item's own data, and that does little but gather, only idles lanes."""
    if not loop.exits():
        return False
    if analysis.retries(loop):
        return True
    instrs = instructions_in(loop.blocks)
    ends_by_data = any(analysis.axes[source.operands[0]] & DATA for source, _ in loop.exits())
    if not ends_by_data or any(instr.op in ("barrier", "call") for instr in instrs):
        return False
    gathers = sum(
        instr.attr.count for instr in instrs if instr.op in ACCESSES and analysis.axes[instr.args[1]] & DATA
    )
    return gathers * 8 >= len(instrs)
