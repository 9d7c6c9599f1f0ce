"""Assembles a kernel's LLVM module: the entry point, the body, the functions that it calls and the tables."""

from collections import Counter
from collections.abc import Callable, Iterator

from attrs import evolve

from clq.compiler.cpu.analysis.divergence import Analysis
from clq.compiler.cpu.code import ADMITS, ENTRY, CpuTarget
from clq.compiler.cpu.lowering import probes, subnormals
from clq.compiler.cpu.lowering.blends import keep_blends
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.dont_care import zero_dont_cares
from clq.compiler.cpu.lowering.environment import PARAMETERS, Environment
from clq.compiler.cpu.lowering.machine import Chunk, ScalarMachine
from clq.compiler.cpu.lowering.slow_path import SlowPath
from clq.compiler.cpu.lowering.storage import LAUNCH, REPORT, SCRATCH, Storage, Tables
from clq.compiler.cpu.lowering.ternary_logic import fuse_logic
from clq.compiler.cpu.lowering.work_item_loops import END, FIRST, WorkItemLoops
from clq.compiler.cpu.lowering.workarounds import work_around_llvm
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.wide import calls as wide_calls
from clq.compiler.cpu.wide.blocks import WIDE_SUFFIX
from clq.compiler.cpu.wide.widener import Widener
from clq.compiler.ir.kernel import PRECONDITION, Kernel
from clq.compiler.ir.printer import print_function
from clq.compiler.ir.values import TRUE, Block, Function, Value, vector_type
from clq.compiler.lowering import linkage
from clq.compiler.lowering.scalar import ScalarLowering
from clq.compiler.passes.loop_simplify import loop_simplify
from clq.compiler.passes.simplify import remove_dead_code
from clq.compiler.runner import check_lowered

_INLINE_BUDGET = 1000  # instructions that the copies of one pure function may add
_MAX_INLINED = 160
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "probe-stack"="inline-asm"'


class CpuModule:
    """One attempt to lower a kernel by a plan. Another may follow, on the same kernel."""

    def __init__(self, kernel: Kernel, plan: Plan, target: CpuTarget) -> None:
        self._kernel, self._plan, self._target = kernel, plan, target
        self._tables, self._body = Tables(), Function("body")
        chunk = self.chunk = self._chunk_of(kernel, plan, self._body)
        if kernel.subroutines:
            chunk.environment = Environment(kernel, chunk.build, chunk.storage, chunk.slow)

    def _chunk_of(self, kernel: Kernel, plan: Plan, lowered: Function) -> Chunk:
        build = CodeBuilder(lowered.entry, kernel.words, LAUNCH, flushes=kernel.options.flush_subnormals)
        storage = Storage(kernel, plan, build, self._tables)
        slow = SlowPath(kernel, plan, build, storage)
        return Chunk(kernel, plan, self._target, build, storage, slow, Block(), {}, {})

    def emit(self, emit_chunk: Callable[[Chunk], None]) -> str:
        WorkItemLoops(self.chunk, emit_chunk).emit()
        # All are lowered before any is printed, since a wide subroutine has the last word on its calls.
        views = list(self._kernel.views())[1:]
        subroutines = [self._subroutine(view) for view in views if view.function.name in self.chunk.calls]
        pieces = [
            *self._entry_and_body(),
            *(print_function(self._finished(each), suffix="noinline #0") for each in subroutines),
            *self._callees([self._body, *subroutines]),
            *self.chunk.slow.definitions(self._target),
        ]
        if test := self._kernel.functions.get(PRECONDITION):
            admits = self._scalar_copy(evolve(self._kernel, function=test, functions={}, subroutines={}))
            admits.name, admits.params = ADMITS, [LAUNCH]
            pieces.append(print_function(self._finished(admits), "", "#0"))
        if self._kernel.sanitizer:
            pieces.append(probes.DECLARATION)
        attributes = _ATTRIBUTES if self._target.has_red_zone else f"{_ATTRIBUTES} noredzone"
        if self._kernel.options.flush_subnormals:
            pieces.append(subnormals.flushing_entry(self._target))
            attributes += f" {subnormals.ATTRIBUTE}"
        return "\n".join([*pieces, *self._tables.definitions(), f"attributes #0 = {{ {attributes} }}"])

    def _entry_and_body(self) -> list[str]:
        """The entry point hands each object to the body as a parameter, which can say `noalias`."""
        body, objects = self._body, self.chunk.storage.parameters
        name = subnormals.INNER_ENTRY if self._kernel.options.flush_subnormals else ENTRY
        entry = Function(name, [LAUNCH, REPORT, SCRATCH, FIRST, END])
        build = CodeBuilder(entry.entry, self._kernel.words, LAUNCH)
        fixed: dict[Value, str] = {LAUNCH: "noalias readonly", REPORT: "", FIRST: "", END: ""}
        build.emit(
            "effect", "void", [*fixed, *(compute(build) for _, compute in objects.values())], body.name
        )
        body.params = [*fixed, *objects]
        attributes = [*fixed.values(), *("noalias" if noalias else "" for noalias, _ in objects.values())]
        return [
            print_function(self._finished(body), suffix="noinline #0", params=attributes),
            print_function(self._finished(entry), "", "#0"),
        ]

    def _subroutine(self, view: Kernel) -> Function:
        """For a whole chunk, by the kernel's plan."""
        source, plan, results = view.function, self._plan, view.function.results
        if plan.width > 1:
            results = wide_calls.result_types(source, plan.width, plan.pack_count)
        lowered = Function(source.name, PARAMETERS, [linkage.returned_type(results)])
        build = CodeBuilder(lowered.entry, view.words, LAUNCH, flushes=view.options.flush_subnormals)
        assert self.chunk.environment is not None
        storage, slow, ids = self.chunk.environment.enter(view, build)
        chunk = evolve(
            self.chunk, kernel=view, build=build, storage=storage, slow=slow, exit=Block(), ids=ids
        )
        chunk.turns = None  # Only the kernel's own function can suspend.
        chunk.exit.operands = [linkage.stopped(results)]
        if plan.width > 1:
            wide_calls.emit_subroutine(Widener(chunk, Analysis(view)), lowered)
        else:
            lowered.params += source.params
            ScalarLowering(build, ScalarMachine(chunk)).subroutine(source)
        return lowered

    def _callees(self, callers: list[Function]) -> Iterator[str]:
        """Each pure function for one work-item or for a pack, as it is called."""
        calls = sum(map(_calls, callers), Counter[str]())
        budget = 0 if self._plan.is_quick else _INLINE_BUDGET
        for source in reversed(self._kernel.functions.values()):
            for name, lower in (source.name, self._scalar_copy), (source.name + WIDE_SUFFIX, self._wide_copy):
                if name in calls:
                    pure = evolve(self._kernel, function=source, functions={}, subroutines={})
                    lowered = self._finished(lower(pure))
                    calls += _calls(lowered)
                    inlines = (calls[name] - 1) * lowered.size() <= budget and lowered.size() <= _MAX_INLINED
                    attribute = "alwaysinline" if inlines else "noinline"
                    yield print_function(lowered, suffix=f"{attribute} memory(none) willreturn #0")

    def _scalar_copy(self, pure: Kernel) -> Function:
        lowered = Function(pure.function.name, pure.function.params)
        chunk = self._chunk_of(pure, Plan(), lowered)
        ScalarLowering(chunk.build, ScalarMachine(chunk)).pure_function(pure.function)
        return lowered

    def _wide_copy(self, pure: Kernel) -> Function:
        source, width = pure.function, self._plan.width
        lowered = Function(
            source.name + WIDE_SUFFIX, [Value(vector_type(width, each.type)) for each in source.params]
        )
        chunk = self._chunk_of(pure, Plan((width, 1)), lowered)
        loop_simplify(source)
        # Assumes that it ends, and stays in its tables, for any arguments: all lanes run it.
        widener = Widener(chunk, Analysis(pure))
        ((result,),) = widener.function([(param,) for param in lowered.params], (TRUE,))
        chunk.build.block.operands = [widener.lanes.vector(result)]
        return lowered

    def _finished(self, function: Function) -> Function:
        function.reorder()
        if not self._plan.is_quick:
            fuse_logic(function, self._target)
        remove_dead_code(function)
        work_around_llvm(function, self._target)
        keep_blends(function, self._target)
        zero_dont_cares(function)
        return check_lowered(self._kernel, function)


def _calls(function: Function) -> Counter[str]:
    return Counter(instr.attr for instr in function.instructions() if instr.op == "call")
