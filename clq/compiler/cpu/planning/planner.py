"""Chooses a kernel's `Plan`."""

from collections import Counter
from math import prod

from attrs import evolve

from clq.compiler.abi import LOCAL_SIZE
from clq.compiler.cpu.analysis.convergence import meeting_places
from clq.compiler.cpu.analysis.divergence import Analysis, X
from clq.compiler.cpu.analysis.locality import lane_axis, sizes_start
from clq.compiler.cpu.analysis.spin_loops import may_spin
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.storage import private_bytes
from clq.compiler.cpu.passes.flatten_groups import crosses_rows
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.planning.interleave import Interleaver
from clq.compiler.cpu.planning.prefetch import find_prefetches
from clq.compiler.cpu.planning.serial import serial_loops
from clq.compiler.cpu.planning.streaming import streamed_outputs
from clq.compiler.cpu.planning.widths import choose_width, quick_width
from clq.compiler.cpu.target import is_x86
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP, MemoryObject, target_of

MAX_WIDE_PRIVATE_BYTES = 64 << 10
MAX_WIDE_INSTRUCTIONS = 200_000
_HUGE_SIZE, _CHECK_SIZE, _BRANCH_SIZE = 6000, 16, 4  # instructions
_SLOW_GATHER_COST = 3
_MAX_SCALARIZED_GATHERS, _MAX_UNROLLED_ATOMICS = 48, 8


def why_not_wide(kernel: Kernel, analysis: Analysis) -> str | None:
    analyses = [analysis, *analysis.of_subroutines]
    if not all(each.loops.reducible for each in analyses):
        return "a goto or switch enters a loop in its middle"
    if private_bytes(kernel) > MAX_WIDE_PRIVATE_BYTES:
        return f"it has more than {MAX_WIDE_PRIVATE_BYTES >> 10} KiB of private memory"
    if kernel.size() > MAX_WIDE_INSTRUCTIONS:
        return f"it has more than {MAX_WIDE_INSTRUCTIONS} instructions"
    if any(may_spin(each, loop) for each in analyses for loop in each.loops.all()):
        return "a loop may spin until another work-item acts"
    return None


def is_huge(kernel: Kernel, copies: int = 1) -> bool:
    accesses = sum(instr.op in ACCESSES and instr.attr.checked for instr in kernel.instructions())
    branches = sum(len(block.succs) == 2 for function in kernel.bodies() for block in function.blocks)
    return copies * (kernel.size() + _CHECK_SIZE * accesses) + _BRANCH_SIZE * branches > _HUGE_SIZE


def scalar_plan(analysis: Analysis, *, thorough: bool) -> Plan:
    plan = Plan(grouped=analysis.kernel.is_grouped(), is_quick=not thorough)
    if analysis.kernel.has_sub_groups():
        return evolve(plan, flat=True, meeting_places=meeting_places(analysis))
    waits = any(instr.op == "wait" for instr in analysis.function.instructions())
    if waits and private_bytes(analysis.kernel) <= MAX_WIDE_PRIVATE_BYTES:  # Each needs arrays of its own.
        return evolve(plan, grouped=True, yields=True)
    return plan


def choose_plan(analysis: Analysis, target: CpuTarget, *, thorough: bool) -> Plan:
    kernel = analysis.kernel
    serial = frozenset().union(*map(serial_loops, (analysis, *analysis.of_subroutines)))
    width = target.width if thorough else quick_width(kernel, target)
    plan = Plan((width, 1), grouped=kernel.is_grouped(), serial_loops=serial)
    indirect = frozenset(filter(analysis.is_indirect, kernel.function.instructions()))
    plan = evolve(plan, indirect=indirect, prefetches=find_prefetches(analysis))
    if kernel.has_sub_groups():
        plan = _for_sub_groups(kernel, plan)
    elif not thorough and plan.grouped and (group := kernel.known_sizes(LOCAL_SIZE)):
        plan = evolve(plan, lanes=_lanes(kernel, plan.width, *group[:2]))
    if not thorough:
        return evolve(plan, is_huge=is_huge(kernel, plan.pack_count))
    if kernel.has_sub_groups():
        return _tuned(analysis, plan, target)[0]
    if kernel.subroutines:  # the cost models see one function, and more packs would multiply long code
        return _plan_with_subroutines(kernel, plan)
    target = evolve(target, width=choose_width(analysis, serial, target))
    if target.width == 1:
        return Plan(grouped=plan.grouped, is_quick=False)
    columns, rows, layers = (kernel.words.get(sizes_start(kernel) + 8 * axis) for axis in range(3))
    plan, extra_size = _tuned(
        analysis, evolve(plan, lanes=_lanes(kernel, target.width, columns, rows)), target
    )
    interleaver = Interleaver(analysis, plan, target, extra_size)
    x, y = (size and -(-size // lanes) for size, lanes in zip((columns, rows), plan.lanes, strict=True))
    if x and y and layers == 1 and kernel.uses("barrier") and interleaver.fits_whole_group(x * y):
        return evolve(plan, packs=(x, y), whole_group=True, broadcast=_broadcast(kernel, analysis))
    return plan if serial else interleaver.interleave((x, y))


def _tuned(analysis: Analysis, plan: Plan, target: CpuTarget) -> tuple[Plan, int]:
    """With a specialized build's choices for accesses, and the instructions that those add to a pack."""
    kernel = analysis.kernel
    gathers = sum(instr.op != "atomic" for instr in plan.indirect)
    atomics = sum(instr.op == "atomic" for instr in kernel.function.instructions())
    scalarizes = not target.fast_gathers and gathers * plan.pack_count <= _MAX_SCALARIZED_GATHERS
    plan = evolve(
        plan,
        is_quick=False,
        unrolls_atomics=atomics * plan.pack_count <= _MAX_UNROLLED_ATOMICS,
        gather_cost=_SLOW_GATHER_COST if scalarizes else plan.gather_cost,
        streamed=streamed_outputs(analysis) if is_x86(target) else frozenset(),
    )
    return plan, (gathers * scalarizes + 4 * atomics) * plan.width


def _for_sub_groups(kernel: Kernel, plan: Plan) -> Plan:
    """A chunk is one sub-group, so that its work-items are in step and what they share is a scalar."""
    size, group = kernel.signature.sub_group_size, kernel.known_sizes(LOCAL_SIZE)
    width, is_whole = min(plan.width, size), group is not None and prod(group) <= size
    return evolve(
        plan, lanes=(width, 1), packs=(size // width, 1), flat=crosses_rows(kernel), whole_group=is_whole
    )


def _plan_with_subroutines(kernel: Kernel, plan: Plan) -> Plan:
    columns, rows, layers = (kernel.words.get(sizes_start(kernel) + 8 * axis) for axis in range(3))
    if (columns, rows, layers) == (1, 1, 1):
        return Plan(grouped=plan.grouped, is_quick=False)
    return evolve(plan, lanes=_lanes(kernel, plan.width, columns, rows), is_quick=False)


def _lanes(kernel: Kernel, width: int, columns: int | None, rows: int | None) -> tuple[int, int]:
    if lane_axis(kernel, width):
        return 1, width
    across = min(width, 1 << (columns - 1).bit_length()) if columns and rows != 1 else width
    return across, width // across


def _broadcast(kernel: Kernel, analysis: Analysis) -> tuple[MemoryObject, ...]:
    """The __local arrays of which many elements are read by all lanes at once."""
    loads = (instr for instr in kernel.function.instructions() if instr.op == "load")
    counts = Counter(target_of(load) for load in loads if not analysis.axes[load.args[1]] & X)
    return tuple(target for target, count in counts.items() if count >= 4 and target.space in SHARED_BY_GROUP)
