"""Generates a kernel's machine code for the CPU."""

from collections.abc import Callable

from attrs import evolve

from clq.compiler.abi import Facts
from clq.compiler.cpu import llvm
from clq.compiler.cpu.builder import CodeBuilder
from clq.compiler.cpu.code import ENTRY, CpuCode, CpuTarget
from clq.compiler.cpu.driver import END, FIRST, Driver
from clq.compiler.cpu.machine import Chunk, InPureFunction, OneItem
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.slow_path import SlowPath
from clq.compiler.cpu.storage import LAUNCH, REPORT, SCRATCH, Storage, Tables, aligned, private_bytes
from clq.compiler.cpu.target import fuses
from clq.compiler.faults import MAX_PRIVATE_BYTES, Action, Site
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, Space, target_of
from clq.compiler.ir.printer import print_function
from clq.compiler.ir.values import Block, Function
from clq.compiler.job import Job
from clq.compiler.passes.pipeline import prepare
from clq.compiler.passes.scalar import ScalarLowering, lower_pure_function
from clq.compiler.passes.simplify import remove_dead_code

_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "probe-stack"="inline-asm" }'


def generate(job: Job, target: CpuTarget, facts: Facts | None = None) -> CpuCode:
    """Without `facts`, a quick build that serves any launch. With them, the best code for such launches."""
    text, code = lower(job, target, facts)
    return evolve(code, object_file=llvm.machine_code(text, target, thorough=facts is not None))


def assembly(job: Job, target: CpuTarget, facts: Facts | None = None) -> str:
    text, _ = lower(job, target, facts)
    return llvm.machine_code(text, target, thorough=facts is not None, as_text=True).decode()


def lower(job: Job, target: CpuTarget, facts: Facts | None = None) -> tuple[str, CpuCode]:
    """The kernel as LLVM text, and all of its `CpuCode` but the object file."""
    kernel = prepare(job, dict(facts.words) if facts else {}, fused=fuses(target), thorough=facts is not None)
    private = private_bytes(kernel)
    emit: Callable[[Chunk], None] = _one_at_a_time
    if private > MAX_PRIVATE_BYTES:
        emit = _refuse_private_memory(kernel, private)
    plan, notes = Plan(grouped=True), ()
    tables = Tables()
    body = Function("body")
    build = CodeBuilder(body.entry, kernel.words, LAUNCH)
    storage = Storage(kernel, plan, build, tables, disjoint=bool(facts and facts.disjoint))
    slow = SlowPath(kernel, plan, build, storage)
    Driver(Chunk(kernel, plan, target, build, storage, slow, Block(), {}, {}), emit).emit()
    pieces = [*_print_kernel(kernel, body, storage), *slow.definitions()]
    for function in kernel.functions.values():
        lowered = lower_pure_function(kernel, function, lambda build: InPureFunction(build, target, tables))
        pieces.append(print_function(lowered, suffix="memory(none) willreturn #0"))
    code = CpuCode(
        object_file=b"",
        tile=None if plan.grouped else plan.chunk,
        local_bytes=sum(each.size or 0 for each in kernel.objects() if each.space is Space.LOCAL),
        private_bytes=private,
        chunk=plan.chunk,
        fixed_scratch_bytes=aligned(storage.fixed_bytes),
        scratch_bytes_per_chunk=storage.chunk_bytes,
        sites=kernel.sites(),
        written=frozenset(each.parameter for each in kernel.written() if each.parameter is not None),
        prints=kernel.prints,
        width=plan.width,
        notes=notes,
    )
    return "\n".join([*pieces, *tables.definitions(), _ATTRIBUTES]), code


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
    entry = Function(ENTRY, [LAUNCH, REPORT, SCRATCH, FIRST, END])
    build = CodeBuilder(entry.entry, kernel.words, LAUNCH)
    objects = [compute(build) for _, compute in storage.parameters.values()]
    build.emit("effect", "void", [LAUNCH, REPORT, FIRST, END, *objects], body.name)
    for function in body, entry:
        function.reorder()
        remove_dead_code(function)
    return [print_function(body, suffix="noinline #0", params=attributes), print_function(entry, "", "#0")]
