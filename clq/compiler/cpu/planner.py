"""Chooses a kernel's `Plan`."""

from attrs import evolve

from clq.compiler import abi
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.storage import private_bytes
from clq.compiler.cpu.target import has_feature, is_x86
from clq.compiler.cpu.wide.analysis import DATA, Analysis, X, instructions_in
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP
from clq.compiler.ir.values import size_of

MAX_WIDE_PRIVATE_BYTES = 64 << 10
# Instructions times packs. LLVM takes about a tenth of a millisecond for each.
_INTERLEAVED_BUDGET = 1600
_WHOLE_GROUP_BUDGET = 4000
_MAX_PACKS = 16


def why_not_wide(kernel: Kernel, analysis: Analysis) -> str | None:
    if not analysis.loops.reducible:
        return "a goto or switch enters a loop in its middle"
    if private_bytes(kernel) > MAX_WIDE_PRIVATE_BYTES:
        return f"it has more than {MAX_WIDE_PRIVATE_BYTES >> 10} KiB of private memory"
    if any(map(analysis.may_wait, analysis.loops.all())):
        return "a loop may spin until another work-item acts"
    return None


def is_grouped(kernel: Kernel) -> bool:
    shares = any(target.space in SHARED_BY_GROUP for target in kernel.objects())
    return shares or kernel.uses("barrier", "local_id", "group_id")


def choose_plan(kernel: Kernel, analysis: Analysis, target: CpuTarget, *, thorough: bool) -> Plan:
    grouped, width = is_grouped(kernel), target.width
    serial = frozenset(loop.header for loop in analysis.loops.all() if _is_better_by_lane(analysis, loop))
    plan = Plan((width, 1), grouped=grouped, serial_loops=serial)
    if not thorough:
        return plan
    start = abi.LOCAL_SIZE if grouped else abi.GLOBAL_SIZE
    columns, rows, layers = (kernel.words.get(start + 8 * axis) for axis in range(3))
    if columns and columns < width and rows != 1:
        across = 1 << (columns - 1).bit_length()
        plan = evolve(plan, lanes=(across, width // across))
    # How many packs cover the group or the range.
    along_x, along_y = (
        extent and -(-extent // lanes) for extent, lanes in zip((columns, rows), plan.lanes, strict=True)
    )
    size = kernel.function.size()
    registers = 16 if is_x86(target) and not has_feature(target, "avx512f") else 32
    hot = [loop for loop in analysis.loops.all() if not loop.children]
    carried = max((_registers_carried(analysis, loop) for loop in hot), default=0)
    if along_x and along_y and layers == 1 and kernel.uses("barrier"):
        count = along_x * along_y
        fits = (
            count <= _MAX_PACKS
            and count * size <= _WHOLE_GROUP_BUDGET
            and count * carried <= registers * 3 // 4
        )
        if count == 1 or (fits and not serial and not any(map(analysis.diverges, hot))):
            return evolve(plan, packs=(along_x, along_y), whole_group=True)
    if serial:
        return plan
    most = max(1, min(_INTERLEAVED_BUDGET // _size_with_calls(kernel), registers * 5 // 8 // max(carried, 1)))
    loads = [
        instr
        for loop in hot
        if not analysis.diverges(loop)
        for instr in instructions_in(loop.blocks)
        if instr.op == "load"
    ]
    if along_y and along_y > 1 and any(analysis.axes[load.args[1]] == X for load in loads):
        # Rows of work-items read the same elements, as in a matrix product.
        down = _count(along_y, min(most, 8 if registers > 16 else 4))
        plan = evolve(plan, packs=(_count(along_x, min(most // down, 4)), down), down_columns=not grouped)
    else:
        wanted = min(most, 4 if hot or size < 64 else 2)
        across = _count(along_x, wanted)
        plan = evolve(plan, packs=(across, _count(along_y or 1, wanted // across)))
    is_small = size * plan.pack_count <= _INTERLEAVED_BUDGET // 2
    return evolve(plan, copies_for_edges=is_small and not kernel.uses("barrier"))


def _count(needed: int | None, most: int) -> int:
    """Packs along an axis that `needed` of them cover: a divisor, unless that gives up too many."""
    if needed is None:
        return 1 << most.bit_length() - 1
    divisor = max(count for count in range(1, most + 1) if needed % count == 0)
    return divisor if 2 * divisor >= most or needed < 4 * most else 1 << most.bit_length() - 1


def _size_with_calls(kernel: Kernel) -> int:
    calls = (instr for instr in kernel.function.instructions() if instr.op == "call")
    return kernel.function.size() + sum(kernel.functions[call.attr].size() for call in calls)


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
    if not analysis.diverges(loop) or any(instr.op in ("barrier", "call") for instr in instrs):
        return False
    gathers = sum(
        instr.attr.count for instr in instrs if instr.op in ACCESSES and analysis.axes[instr.args[1]] & DATA
    )
    return gathers * 8 >= len(instrs)
