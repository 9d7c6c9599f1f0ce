"""How many packs run interleaved. More hide latency and share loads, but cost registers and build time."""

from math import prod

from attrs import evolve

from clq.compiler.abi import GLOBAL_SIZE
from clq.compiler.analysis.slopes import strides_over_pages
from clq.compiler.cpu.analysis.divergence import Analysis, X, Y, instructions_in
from clq.compiler.cpu.analysis.locality import along, has_many_rows, is_non_contiguous
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.target import has_avx2_only, has_feature, is_x86
from clq.compiler.ir.cfg import Loop
from clq.compiler.ir.kernel import access_bytes
from clq.compiler.ir.values import Value, is_integer, size_of

# Instructions times packs. LLVM takes about a tenth of a millisecond for each.
_BUDGET = 1600
_WHOLE_GROUP_BUDGET = 4000
_CHAIN_BUDGET = 7000
_AVX2_CHAIN_BUDGET = 4096  # what a Zen 3 keeps decoded; past that, more packs are slower
_MIN_OVERLAP = 8  # operations that keep four vector units busy, at two cycles each
_MAX_PACKS = 16
_TASKS_PER_CORE = 2  # a chunk runs on one thread, so a short range must not be a single one


class Interleaver:
    """Chooses the packs of a chunk, from the kernel's size, its registers and its pattern of accesses."""

    def __init__(self, analysis: Analysis, plan: Plan, target: CpuTarget, extra_size: int) -> None:
        self._analysis, self._plan, self._tasks = analysis, plan, _TASKS_PER_CORE * target.cores
        self._registers = 16 if is_x86(target) and not has_feature(target, "avx512f") else 32
        # AVX2's packs are half as wide as AVX-512's, so the same group takes twice as many.
        self._group_scale = 2 if has_avx2_only(target) else 1
        self._chain_budget = _AVX2_CHAIN_BUDGET if has_avx2_only(target) else _CHAIN_BUDGET
        self._kernel = kernel = analysis.kernel
        self._innermost = [loop for loop in analysis.loops.all() if not loop.children]
        self._carried = max(map(self._registers_carried, self._innermost), default=0)
        calls = (instr for instr in kernel.function.instructions() if instr.op == "call")
        self._size = (
            kernel.function.size() + extra_size + sum(kernel.functions[call.attr].size() for call in calls)
        )
        self._axis = int(plan.lanes[0] == 1 < plan.lanes[1])  # along which the lanes go

    def _registers_carried(self, loop: Loop) -> int:
        analysis = self._analysis
        varying = (
            phi for phi in loop.header.phis if analysis.axes[phi] and not analysis.keeps_stride(phi, loop)
        )
        return sum(max(1, size_of(phi.type) // 4) for phi in varying)

    def fits_whole_group(self, count: int) -> bool:
        if self._plan.serial_loops or any(map(self._analysis.diverges, self._innermost)):
            return count == 1
        scale = self._group_scale
        is_small = count <= scale * _MAX_PACKS and count * self._size <= scale * _WHOLE_GROUP_BUDGET
        return count == 1 or (is_small and count * self._carried <= self._registers * 3 // 4)

    def interleave(self, needed: tuple[int | None, int | None]) -> Plan:
        """`needed` is how many packs cover the group or the range, along x and y."""
        lengthwise, crosswise = needed[self._axis], needed[1 - self._axis]
        if crosswise is None:
            crosswise = _MAX_PACKS if has_many_rows(self._kernel) else 1
        affordable = max(_BUDGET // self._size, min(self._chain_budget // self._size, self._chains_wanted()))
        most = max(1, min(affordable, self._registers * 5 // 8 // max(self._carried, 1)))
        if not self._plan.grouped and (sizes := self._kernel.known_sizes(GLOBAL_SIZE)):
            most = max(1, min(most, prod(sizes) // (self._plan.width * self._tasks)))
        shares = crosswise > 1 and self._rows_share_loads()
        if shares:
            rows = _count(crosswise, min(most, self._registers // 4))
            columns = _count(lengthwise, min(most // rows, 4))
        elif crosswise > 1 and self._transposes():
            rows, columns = _count(crosswise, min(most, self._plan.width)), 1
        else:
            wanted = min(most, self._wanted())
            columns = _count(lengthwise, wanted)
            rows = _count(crosswise, wanted // columns)
        return evolve(
            self._plan,
            packs=(rows, columns) if self._axis else (columns, rows),
            column_major=not self._plan.grouped and shares != self._axis,
            versions_full_chunks=self._size * rows * columns <= _BUDGET // 2
            and not self._kernel.uses("barrier"),
        )

    def _chains_wanted(self) -> int:
        """Long code that is one chain of dependent operations, as a hash is, leaves the units idle."""
        if len(self._innermost) != 1 or self._kernel.uses("barrier", "call"):
            return 1
        (loop,) = self._innermost
        depths: dict[Value, int] = dict.fromkeys(loop.header.phis, 0)
        for instr in instructions_in(loop.blocks):
            if before := [depths[arg] for arg in instr.args if arg in depths]:
                depths[instr] = max(before) + bool(self._analysis.axes[instr])
        count = sum(bool(self._analysis.axes[value]) for value in depths)
        return -(-_MIN_OVERLAP * max(depths.values(), default=0) // max(count, 1))

    def _rows_share_loads(self) -> bool:
        """As in a matrix product."""
        analysis = self._analysis
        uniform_loops = instructions_in(
            block for loop in self._innermost if not analysis.diverges(loop) for block in loop.blocks
        )
        return any(
            instr.op == "load" and analysis.axes[instr.args[1]] == (X, Y)[self._axis]
            for instr in uniform_loops
        )

    def _transposes(self) -> bool:
        """Whether an access is far apart along the lanes but side by side across them."""
        lengthwise, crosswise = along(self._kernel, self._axis), along(self._kernel, 1 - self._axis)
        return any(
            is_non_contiguous(instr, lengthwise) and crosswise[instr.args[1]] == access_bytes(instr)
            for instr in self._kernel.function.instructions()
            if instr.op in ("load", "store")
        )

    def _wanted(self) -> int:
        if not self._innermost and self._kernel.uses("barrier"):
            return 8  # Each chunk pays for each barrier, even if it has nothing to do before it.
        if not self._innermost:
            return 4 if self._size < 64 else 2
        lengthwise = along(self._kernel, self._axis)
        looped = instructions_in(block for loop in self._innermost for block in loop.blocks)
        loads = [instr for instr in looped if instr.op == "load"]
        if any(lengthwise[load.args[1]] and is_non_contiguous(load, lengthwise) for load in loads):
            return 1  # each lane is a stream of its own, and the prefetcher follows only a few dozen
        if any(map(strides_over_pages, self._innermost)):
            return _MAX_PACKS  # so that each step asks for many cache lines at once
        # Integer operations have little latency to hide, and more lanes wait longer for the slowest.
        is_integer_only = not loads and all(
            is_integer(instr.type) or instr.type == "void" for instr in looped
        )
        return 2 if is_integer_only and any(map(self._analysis.diverges, self._innermost)) else 4


def _count(needed: int | None, most: int) -> int:
    """Packs along an axis that `needed` of them cover: a divisor, unless that gives up too many."""
    power_of_two = 1 << most.bit_length() - 1
    if needed is None:
        return power_of_two
    divisor = max(count for count in range(1, most + 1) if needed % count == 0)
    return divisor if 2 * divisor >= most or needed < 4 * most else power_of_two
