"""Chooses a kernel's `Plan`."""

from collections import Counter

from attrs import evolve

from clq.compiler import abi
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.rows import lane_axis, unroll_row_walks
from clq.compiler.cpu.storage import private_bytes
from clq.compiler.cpu.target import gathers_quickly, has_feature, is_x86
from clq.compiler.cpu.wide.analysis import DATA, Analysis, X, Y, instructions_in
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP, MemoryObject, Space, target_of
from clq.compiler.ir.values import Value, size_of

MAX_WIDE_PRIVATE_BYTES = 64 << 10
MAX_WIDE_INSTRUCTIONS = 200_000
# Instructions times packs. LLVM takes about a tenth of a millisecond for each.
_INTERLEAVED_BUDGET = 1600
_WHOLE_GROUP_BUDGET = 4000
_HUGE_SIZE, _CHECK_SIZE = 2400, 16
_MAX_PACKS = 16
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


def reshape_loops(kernel: Kernel, width: int) -> bool:
    return unroll_row_walks(kernel, lane_axis(kernel, _sizes_start(kernel), width), width)


def _sizes_start(kernel: Kernel) -> int:
    """Where the launch block has the sizes that chunks must cover."""
    return abi.LOCAL_SIZE if is_grouped(kernel) else abi.GLOBAL_SIZE


def choose_plan(kernel: Kernel, analysis: Analysis, target: CpuTarget, *, thorough: bool) -> Plan:
    serial = frozenset(loop.header for loop in analysis.loops.all() if _is_better_by_lane(analysis, loop))
    plan = Plan((target.width, 1), grouped=is_grouped(kernel), serial_loops=serial)
    if not thorough:
        return evolve(plan, is_huge=is_huge(kernel))
    start = _sizes_start(kernel)
    columns, rows, layers = (kernel.words.get(start + 8 * axis) for axis in range(3))
    across = target.width
    if lane_axis(kernel, start, target.width):
        across = 1
    elif columns and columns < across and rows != 1:
        across = 1 << (columns - 1).bit_length()
    gathers = sum(
        instr.op == "load" and analysis.axes[instr.args[1]] > X | Y
        for instr in kernel.function.instructions()
    )
    plan = evolve(
        plan,
        lanes=(across, target.width // across),
        is_quick=False,
        gather_cost=plan.gather_cost if gathers_quickly(target) or gathers > _MAX_GATHERS_BY_LANE else 3,
        streamed=_large_outputs(kernel) if is_x86(target) else frozenset(),
    )
    # How many packs cover the group or the range.
    along_x, along_y = (
        size and -(-size // lanes) for size, lanes in zip((columns, rows), plan.lanes, strict=True)
    )
    registers = 16 if is_x86(target) and not has_feature(target, "avx512f") else 32
    load = _Load(kernel, analysis, registers, gathers * target.width * (plan.gather_cost > 1))
    if (
        along_x
        and along_y
        and layers == 1
        and kernel.uses("barrier")
        and load.fits_whole(along_x * along_y, plan)
    ):
        return evolve(
            plan, packs=(along_x, along_y), whole_group=True, broadcast=_broadcast(kernel, analysis)
        )
    return plan if serial else load.interleave(plan, along_x, along_y)


class _Load:
    """What a kernel asks of the registers and of the compiler, for each pack."""

    def __init__(self, kernel: Kernel, analysis: Analysis, registers: int, extra_size: int) -> None:
        self._kernel, self._analysis, self._registers = kernel, analysis, registers
        self._hot = [loop for loop in analysis.loops.all() if not loop.children]
        self._carried = max((_registers_carried(analysis, loop) for loop in self._hot), default=0)
        self._size = kernel.function.size() + extra_size

    def fits_whole(self, count: int, plan: Plan) -> bool:
        fits = count <= _MAX_PACKS and count * self._size <= _WHOLE_GROUP_BUDGET
        fits &= count * self._carried <= self._registers * 3 // 4
        return count == 1 or (
            fits and not plan.serial_loops and not any(map(self._analysis.diverges, self._hot))
        )

    def interleave(self, plan: Plan, along_x: int | None, along_y: int | None) -> Plan:
        analysis, kernel = self._analysis, self._kernel
        calls = (instr for instr in kernel.function.instructions() if instr.op == "call")
        size = self._size + sum(kernel.functions[call.attr].size() for call in calls)
        most = max(1, min(_INTERLEAVED_BUDGET // size, self._registers * 5 // 8 // max(self._carried, 1)))
        # Pack counts along the lanes, and across them.
        swapped = plan.lanes[0] == 1 < plan.lanes[1]
        lengthwise, crosswise = (along_y, along_x) if swapped else (along_x, along_y)
        steady = [block for loop in self._hot if not analysis.diverges(loop) for block in loop.blocks]
        loads = [instr for instr in instructions_in(steady) if instr.op == "load"]
        shares = (crosswise or 1) > 1 and any(
            analysis.axes[load.args[1]] == (X, Y)[swapped] for load in loads
        )
        if shares:  # rows of work-items read the same elements, as in a matrix product
            rows = _count(crosswise, min(most, self._registers // 4))
            columns = _count(lengthwise, min(most // rows, 4))
        else:
            wanted = min(most, 4 if self._hot or size < 64 else 2)
            columns = _count(lengthwise, wanted)
            rows = _count(crosswise or 1, wanted // columns)
        return evolve(
            plan,
            packs=(rows, columns) if swapped else (columns, rows),
            down_columns=not plan.grouped and shares != swapped,
            copies_for_edges=size * rows * columns <= _INTERLEAVED_BUDGET // 2 and not kernel.uses("barrier"),
        )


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


def _count(needed: int | None, most: int) -> int:
    """Packs along an axis that `needed` of them cover: a divisor, unless that gives up too many."""
    if needed is None:
        return 1 << most.bit_length() - 1
    divisor = max(count for count in range(1, most + 1) if needed % count == 0)
    return divisor if 2 * divisor >= most or needed < 4 * most else 1 << most.bit_length() - 1


def _registers_carried(analysis: Analysis, loop: Loop) -> int:
    varying = (phi for phi in loop.header.phis if analysis.axes[phi] and not analysis.keeps_stride(phi, loop))
    return sum(max(1, size_of(phi.type) // 4) for phi in varying)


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
