"""Generates a kernel's machine code for the CPU."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from attrs import evolve

from clq.compiler import library
from clq.compiler.abi import LOCAL_SIZE, Facts
from clq.compiler.cpu import llvm, subnormals
from clq.compiler.cpu.builder import CodeBuilder
from clq.compiler.cpu.code import ENTRY, CpuCode, CpuTarget
from clq.compiler.cpu.driver import END, FIRST, Driver
from clq.compiler.cpu.llvm import Effort
from clq.compiler.cpu.machine import Chunk, OneItem
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.planner import choose_plan, is_grouped, is_huge, reshape_loops, why_not_wide
from clq.compiler.cpu.slow_path import SlowPath
from clq.compiler.cpu.storage import LAUNCH, REPORT, SCRATCH, Storage, Tables, aligned, private_bytes
from clq.compiler.cpu.target import fuses, host_target
from clq.compiler.cpu.wide.analysis import Analysis
from clq.compiler.cpu.wide.straight import WIDE_SUFFIX
from clq.compiler.cpu.wide.widener import Widener
from clq.compiler.faults import MAX_PRIVATE_BYTES, Action, Site
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.printer import print_function
from clq.compiler.ir.values import Block, Function, Value, vector_type
from clq.compiler.job import Job
from clq.compiler.passes.loops import normalize
from clq.compiler.passes.pipeline import prepare
from clq.compiler.passes.scalar import ScalarLowering
from clq.compiler.passes.simplify import remove_dead_code

_INLINE_BUDGET = 1000  # instructions that the copies of one pure function may add
_MAX_INLINED = 160
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "probe-stack"="inline-asm"'


def generate(job: Job, target: CpuTarget, facts: Facts | None = None) -> CpuCode:
    """Without `facts`, a quick build that serves any launch. With them, the best code for such launches."""
    text, effort, code = lower(job, target, facts)
    return evolve(code, object_file=llvm.machine_code(text, target, effort))


def assembly(job: Job, target: CpuTarget, facts: Facts | None = None) -> str:
    text, effort, _ = lower(job, target, facts)
    return llvm.machine_code(text, target, effort, as_text=True).decode()


def warm_up() -> None:
    library.load_catalog()
    llvm.machine_code("", host_target(), Effort.QUICK)


def lower(job: Job, target: CpuTarget, facts: Facts | None = None) -> tuple[str, Effort, CpuCode]:
    """The kernel as LLVM text, the effort that it is worth, and its `CpuCode` without an object file."""
    thorough = facts is not None
    reshape = partial(reshape_loops, width=target.width) if thorough and target.width > 1 else None
    kernel = prepare(
        job, dict(facts.words) if facts else {}, fused=fuses(target), thorough=thorough, reshape=reshape
    )
    private, analysis = private_bytes(kernel), Analysis(kernel)
    obstacle = why_not_wide(kernel, analysis)
    plan = Plan(grouped=is_grouped(kernel))
    emit: Callable[[Chunk], None] = _one_at_a_time
    if private > MAX_PRIVATE_BYTES:
        emit = _refuse_private_memory(kernel, private)
    elif (
        target.width > 1
        and not obstacle
        and not (plan.grouped and kernel.known_sizes(LOCAL_SIZE) == (1, 1, 1))
    ):
        plan = choose_plan(analysis, target, thorough=thorough)
        emit = lambda chunk: Widener(chunk, analysis).kernel()  # noqa: E731
    tables, body = Tables(), Function("body")
    chunk = _chunk(kernel, plan, target, body, tables, disjoint=bool(facts and facts.disjoint))
    Driver(chunk, emit).emit()
    pieces = [*_print_kernel(kernel, body, chunk.storage), *chunk.slow.definitions(target)]
    pieces += _print_callees(chunk, body, tables, _INLINE_BUDGET * thorough)
    code = CpuCode(
        object_file=b"",
        tile=None if plan.grouped else plan.chunk,
        local_bytes=sum(each.size or 0 for each in kernel.objects() if each.space is Space.LOCAL),
        private_bytes=private,
        chunk=plan.chunk,
        fixed_scratch_bytes=aligned(chunk.storage.fixed_bytes),
        scratch_bytes_per_chunk=chunk.storage.chunk_bytes,
        sites=kernel.sites(),
        written=frozenset(each.parameter for each in kernel.written() if each.parameter is not None),
        prints=kernel.prints,
        width=plan.width,
        notes=tuple(_notes(chunk, obstacle)),
    )
    effort = Effort.THOROUGH if thorough else Effort.LEAST if is_huge(kernel) else Effort.QUICK
    attributes = _ATTRIBUTES
    if job.options.flush_subnormals:
        pieces.append(subnormals.flushing_entry(target))
        attributes += f" {subnormals.ATTRIBUTE}"
    return "\n".join([*pieces, *tables.definitions(), f"attributes #0 = {{ {attributes} }}"]), effort, code


def _notes(chunk: Chunk, obstacle: str | None) -> Iterator[str]:
    if obstacle:
        yield f"{chunk.kernel.signature.name}: note: runs one work-item at a time, since {obstacle}"
    verbs = {access.attr.place: "gathers" if access.op == "load" else "scatters" for access in chunk.gathers}
    for place, verb in verbs.items():
        yield f"{place}: note: this access {verb}, since neighbouring work-items' addresses follow no pattern"


def _chunk(
    kernel: Kernel, plan: Plan, target: CpuTarget, lowered: Function, tables: Tables, *, disjoint: bool
) -> Chunk:
    build = CodeBuilder(lowered.entry, kernel.words, LAUNCH)
    storage = Storage(kernel, plan, build, tables, disjoint=disjoint)
    return Chunk(
        kernel, plan, target, build, storage, SlowPath(kernel, plan, build, storage), Block(), {}, {}
    )


def _print_callees(caller: Chunk, body: Function, tables: Tables, inline_budget: int) -> Iterator[str]:
    """The pure functions, each for one work-item or for a pack, as they are called."""
    calls = Counter(instr.attr for instr in body.instructions() if instr.op == "call")
    for source in reversed(caller.kernel.functions.values()):
        kernel = evolve(caller.kernel, function=source, functions={})
        for name in filter(calls.__contains__, (source.name, source.name + WIDE_SUFFIX)):
            is_wide = name != source.name
            plan = Plan((caller.plan.width if is_wide else 1, 1))
            types = [vector_type(plan.width, each.type) if is_wide else each.type for each in source.params]
            lowered = Function(name, [Value(type) for type in types] if is_wide else source.params)
            chunk = _chunk(kernel, plan, caller.target, lowered, tables, disjoint=False)
            if is_wide:
                normalize(source)
                result = Widener(chunk, Analysis(kernel)).pure_function(lowered.params)
                chunk.build.block.operands = [result]
            else:
                for block, results in ScalarLowering(chunk.build, OneItem(chunk)).function(source).items():
                    block.operands = results
            lowered.reorder()
            remove_dead_code(lowered)
            inlines = (calls[name] - 1) * lowered.size() <= inline_budget and lowered.size() <= _MAX_INLINED
            calls.update(instr.attr for instr in lowered.instructions() if instr.op == "call")
            attributes = "alwaysinline" if inlines else "noinline"
            yield print_function(lowered, suffix=f"{attributes} memory(none) willreturn #0")


def _one_at_a_time(chunk: Chunk) -> None:
    returns = ScalarLowering(chunk.build, OneItem(chunk)).function(chunk.kernel.function)
    chunk.build.block = Block()
    for block in returns:
        block.jump(chunk.build.block)


def _refuse_private_memory(kernel: Kernel, needed: int) -> Callable[[Chunk], None]:
    accesses = (instr for instr in kernel.function.instructions() if instr.op in ACCESSES)
    largest = max(
        accesses,
        key=lambda access: (target_of(access).space is Space.PRIVATE and target_of(access).size) or 0,
    )
    kernel.function = Function(kernel.function.name)
    return lambda chunk: chunk.slow.fault(Site(Action.ALLOCATE, largest.attr.place, needed))


def _print_kernel(kernel: Kernel, body: Function, storage: Storage) -> list[str]:
    """The entry point hands each object to the body as a parameter, which can say `noalias`."""
    body.params = [LAUNCH, REPORT, FIRST, END, *storage.parameters]
    attributes = [
        "noalias readonly",
        "",
        "",
        "",
        *("noalias" * alone for alone, _ in storage.parameters.values()),
    ]
    name = subnormals.INNER_ENTRY if kernel.options.flush_subnormals else ENTRY
    entry = Function(name, [LAUNCH, REPORT, SCRATCH, FIRST, END])
    build = CodeBuilder(entry.entry, kernel.words, LAUNCH)
    objects = [compute(build) for _, compute in storage.parameters.values()]
    build.emit("effect", "void", [LAUNCH, REPORT, FIRST, END, *objects], body.name)
    for function in body, entry:
        function.reorder()
        remove_dead_code(function)
    return [print_function(body, suffix="noinline #0", params=attributes), print_function(entry, "", "#0")]
