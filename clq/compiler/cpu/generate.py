"""Generates a kernel's machine code for the CPU."""

from collections.abc import Callable, Iterator
from functools import partial

from attrs import evolve

from clq.compiler import library
from clq.compiler.abi import Facts
from clq.compiler.cpu import llvm
from clq.compiler.cpu.analysis.divergence import Analysis, instructions_in
from clq.compiler.cpu.code import CpuCode, CpuTarget
from clq.compiler.cpu.llvm import Effort
from clq.compiler.cpu.lowering.machine import Chunk, ScalarMachine
from clq.compiler.cpu.lowering.module import CpuModule
from clq.compiler.cpu.lowering.storage import aligned, private_bytes
from clq.compiler.cpu.passes.pipeline import improve_locality, suit_lanes
from clq.compiler.cpu.planning.planner import choose_plan, is_huge, scalar_plan, why_not_wide
from clq.compiler.cpu.target import fuses, host_target
from clq.compiler.cpu.wide.budget import OverBudget
from clq.compiler.cpu.wide.widener import Widener
from clq.compiler.faults import MAX_PRIVATE_BYTES, Action, Site
from clq.compiler.ir.kernel import PRECONDITION, Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.values import Block, Function
from clq.compiler.lowering.scalar import ScalarLowering
from clq.compiler.passes.pipeline import prepare
from clq.compiler.request import CodegenRequest
from clq.compiler.runner import check_llvm

_FRAME_BYTES = 32 << 10  # of stack that a kernel touches besides its arrays, roughly
_LONG_WIDE_LINES, _BRANCH_LINES = 6000, 6


def generate(request: CodegenRequest, target: CpuTarget, facts: Facts | None = None) -> CpuCode:
    """Without `facts`, a quick build that serves any launch. With them, the best code for such launches."""
    text, effort, code = lower(request, target, facts)
    return evolve(code, object_file=llvm.machine_code(text, target, effort))


def assembly(request: CodegenRequest, target: CpuTarget, facts: Facts | None = None) -> str:
    text, effort, _ = lower(request, target, facts)
    return llvm.machine_code(text, target, effort, as_text=True).decode()


def warm_up() -> None:
    library.load_catalog()
    llvm.machine_code("", host_target(), Effort.QUICK)


def lower(
    request: CodegenRequest, target: CpuTarget, facts: Facts | None = None
) -> tuple[str, Effort, CpuCode]:
    """The kernel as LLVM text, the effort that it is worth, and its `CpuCode` without an object file."""
    thorough, words = facts is not None, dict(facts.words if facts else ())
    disjoint = bool(facts and facts.disjoint)
    for_lanes = partial(improve_locality, width=target.width) if thorough and target.width > 1 else None
    example = dict(facts.example) if facts and facts.admitted else None
    kernel = prepare(
        request,
        words,
        fused=fuses(target),
        thorough=thorough,
        disjoint=disjoint,
        example=example,
        reshape=for_lanes,
    )
    suit_lanes(kernel, thorough=for_lanes is not None)
    private, analysis = private_bytes(kernel), Analysis(kernel)
    obstacle = why_not_wide(kernel, analysis)
    is_wide = target.width > 1 and not obstacle
    plan = (
        choose_plan(analysis, target, thorough=thorough)
        if is_wide
        else scalar_plan(analysis, thorough=thorough)
    )
    emit_chunk: Callable[[Chunk], None] = partial(_widened, analysis) if plan.width > 1 else _one_at_a_time
    if private > MAX_PRIVATE_BYTES:
        emit_chunk = _refuse_private_memory(kernel, private)
    try:
        text = (module := CpuModule(kernel, plan, target)).emit(emit_chunk)
    except OverBudget:
        plan = scalar_plan(analysis, thorough=thorough)
        obstacle = "too many paths are open at once among its branches"
        text = (module := CpuModule(kernel, plan, target)).emit(_one_at_a_time)
    notes = tuple(_notes(module.chunk, analysis, obstacle))
    # LLVM's fast selector gives up on many vector operations, so for those it saves less.
    is_long = plan.width == 1 or text.count("\n") + _BRANCH_LINES * text.count("\nbr ") > _LONG_WIDE_LINES
    effort = Effort.LEAST if is_long and is_huge(kernel, plan.pack_count) else Effort.QUICK
    if thorough:
        effort = Effort.VECTORIZE_LOOPS if plan.width == 1 or plan.serial_loops else Effort.THOROUGH
    return check_llvm(kernel, text), effort, _describe(module.chunk, private, notes)


def _one_at_a_time(chunk: Chunk) -> None:
    returns = ScalarLowering(chunk.build, ScalarMachine(chunk)).function(chunk.kernel.function)
    chunk.build.block = Block()
    for block in returns:
        block.jump(chunk.build.block)


def _widened(analysis: Analysis, chunk: Chunk) -> None:
    Widener(chunk, analysis).kernel()


def _refuse_private_memory(kernel: Kernel, needed: int) -> Callable[[Chunk], None]:
    """Empties the kernel, which then only faults, at the last use of its largest array."""
    accesses = [instr for instr in kernel.instructions() if instr.op in ACCESSES]
    private = (access for access in reversed(accesses) if target_of(access).space is Space.PRIVATE)
    largest = max(private, key=lambda access: target_of(access).size or 0)
    kernel.function, kernel.subroutines = Function(kernel.function.name), {}
    return lambda chunk: chunk.slow.fault(Site(Action.ALLOCATE, largest.attr.place, needed))


def _describe(chunk: Chunk, private: int, notes: tuple[str, ...]) -> CpuCode:
    kernel, plan = chunk.kernel, chunk.plan
    x, y, z = plan.chunk
    shape = (z, y, x) if kernel.xz_swapped else (x, y, z)
    axes = (1, 0, 2) if plan.column_major else (0, 1, 2)
    local = sum(each.size or 0 for each in kernel.objects() if each.space is Space.LOCAL)
    return CpuCode(
        object_file=b"",
        tile=None if plan.grouped else shape,
        task_axes=(2 - axes[0], 2 - axes[1], 0) if kernel.xz_swapped else axes,
        local_bytes=local,
        private_bytes=private,
        chunk=shape,
        fixed_scratch_bytes=aligned(chunk.storage.fixed_bytes),
        scratch_bytes_per_chunk=chunk.storage.chunk_bytes,
        waiting_bytes=_FRAME_BYTES + local + private if kernel.uses("wait") else 0,
        sites=kernel.sites(),
        written=frozenset(each.parameter for each in kernel.written() if each.parameter is not None),
        pointers=kernel.pointers,
        prints=kernel.prints,
        has_precondition=PRECONDITION in kernel.functions,
        width=plan.width,
        notes=notes,
        sanitizer=kernel.sanitizer,
        mistakes=kernel.mistakes,
    )


def _notes(chunk: Chunk, analysis: Analysis, obstacle: str | None) -> Iterator[str]:
    if obstacle:
        yield f"{chunk.kernel.signature.name}: note: runs one work-item at a time, since {obstacle}"
    loops = (loop for each in (analysis, *analysis.of_subroutines) for loop in each.loops.all())
    for loop in (loop for loop in loops if loop.header in chunk.plan.serial_loops):
        instrs = instructions_in(loop.blocks)
        place = next(instr.attr.place for instr in instrs if instr.op in ACCESSES)
        yield f"{place}: note: the loop round this access takes the work-items in turn, which is faster"
    verbs = {access.attr.place: "gathers" if access.op == "load" else "scatters" for access in chunk.gathers}
    for place, verb in verbs.items():
        yield f"{place}: note: this access {verb}, since neighbouring work-items' addresses follow no pattern"
