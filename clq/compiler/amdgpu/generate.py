"""Generates a kernel's code object."""

from math import prod

from attrs import evolve

from clq.compiler import abi
from clq.compiler.amdgpu import llvm
from clq.compiler.amdgpu.chips import MAX_WORK_GROUP_SIZE, Chip
from clq.compiler.amdgpu.code import ENTRY, PREAMBLE, AmdCode
from clq.compiler.amdgpu.elf import CodeObject
from clq.compiler.amdgpu.machine import Gpu
from clq.compiler.amdgpu.recorder import recorder
from clq.compiler.amdgpu.storage import ARGUMENTS, ENVIRONMENT, GpuBuilder, Storage, check_limits
from clq.compiler.amdgpu.sub_groups import SubGroup, lower_sub_group_ids
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_GROUP, SHARED_BY_THREADS
from clq.compiler.ir.printer import print_function
from clq.compiler.ir.values import Function
from clq.compiler.lowering import linkage
from clq.compiler.lowering.scalar import ScalarLowering
from clq.compiler.passes.pipeline import prepare
from clq.compiler.pointers import block_bytes, trailer
from clq.compiler.request import CodegenRequest
from clq.compiler.runner import check_llvm, check_lowered, run
from clq.compiler.signature import Kind
from clq.errors import BuildError

# The launch block tells a kernel all that the runtime's hidden arguments would.
_UNUSED_INPUTS = "implicitarg-ptr dispatch-ptr queue-ptr dispatch-id hostcall-ptr heap-ptr multigrid-sync-arg"
_CONCURRENT = SHARED_BY_THREADS | SHARED_BY_GROUP
_RESOURCES = {
    "wave_size": ".wavefront_size",
    "sgprs": ".sgpr_count",
    "vgprs": ".vgpr_count",
    "local_bytes": ".group_segment_fixed_size",
    "scratch_bytes": ".private_segment_fixed_size",
}


def warm_up() -> None:
    llvm.target()


def generate(request: CodegenRequest, chip: Chip) -> AmdCode:
    kernel, text = _lower(request, chip)
    code_object = llvm.link(llvm.machine_code(text, chip))
    elf, signature = CodeObject(code_object), request.signature
    slots = zip(signature.parameters, abi.slot_offsets(signature), strict=False)
    return AmdCode(
        code_object,
        resources={name: elf.metadata(key) for name, key in _RESOURCES.items()},
        argument_bytes=elf.metadata(".kernarg_segment_size"),
        local_slots=tuple(slot for parameter, slot in slots if parameter.kind is Kind.LOCAL),
        table_slot=trailer(signature).table,
        sites=kernel.sites(),
        written=frozenset(each.parameter for each in kernel.written() if each.parameter is not None),
        pointers=kernel.pointers,
        prints=kernel.prints,
        minds_groups=_minds_groups(kernel),
    )


def assembly(request: CodegenRequest, chip: Chip) -> str:
    return llvm.machine_code(_lower(request, chip)[1], chip, as_text=True).decode()


def _lower(request: CodegenRequest, chip: Chip) -> tuple[Kernel, str]:
    size = request.signature.required_sub_group_size or chip.wave_size
    if size not in chip.sub_group_sizes:
        problem = f"intel_reqd_sub_group_size takes one of {chip.sub_group_sizes} on {chip.name}, not {size}"
        raise BuildError(f"{request.signature.name}: error: {problem}")
    request = evolve(request, signature=evolve(request.signature, required_sub_group_size=size))
    kernel = prepare(request, {}, fused=True, thorough=True)
    check_limits(kernel, chip)
    run(lower_sub_group_ids, kernel)
    storage, entry = Storage(), Function(ENTRY, [ARGUMENTS])
    build = GpuBuilder(entry.entry, kernel.words)
    gpu = Gpu(kernel, build, storage)
    gpu.sub_group = SubGroup(build, size, chip.wave_size)
    gpu.enter()
    ScalarLowering(build, gpu, _CONCURRENT).function(kernel.function)
    entry.reorder()
    block = f"byref([{PREAMBLE.size + block_bytes(request.signature, kernel.pointers)} x i8]) align 16"
    pieces = [print_function(check_lowered(kernel, entry), "protected amdgpu_kernel", "#0", [block])]
    pieces += [
        print_function(_lower_subroutine(view, storage, gpu.reports), suffix="noinline #0")
        for view in list(kernel.views())[1:]
    ]
    pieces += [
        print_function(check_lowered(kernel, recorder(fatal)), suffix="noinline cold #0")
        for fatal in sorted(gpu.reports)
    ]
    # Without `nobuiltin`, LLVM takes these for AMD's own library and rewrites calls of them.
    pieces += [
        print_function(_lower_callee(kernel, callee, storage), suffix="nobuiltin #0")
        for callee in kernel.functions.values()
    ]
    return kernel, check_llvm(kernel, "\n".join([*pieces, *storage.definitions(), _attributes(request)]))


def _minds_groups(kernel: Kernel) -> bool:
    accesses = [instr for instr in kernel.instructions() if instr.op in ACCESSES]
    # A work-item that waits for another one needs it to be in another wave.
    may_wait = kernel.uses("poll") and not all(each.attr.is_plain for each in accesses)
    is_fixed = kernel.signature.required_local_size is not None
    return may_wait or is_fixed or kernel.is_grouped()


def _lower_subroutine(view: Kernel, storage: Storage, reports: set[bool]) -> Function:
    source = view.function
    params = [ARGUMENTS, ENVIRONMENT, *source.params]
    lowered = Function(source.name, params, [linkage.returned_type(source.results)])
    build = GpuBuilder(lowered.entry, view.words)
    gpu = Gpu(view, build, storage)
    gpu.enter_subroutine()
    ScalarLowering(build, gpu, _CONCURRENT).subroutine(source)
    reports |= gpu.reports
    lowered.reorder()
    return check_lowered(view, lowered)


def _lower_callee(kernel: Kernel, source: Function, storage: Storage) -> Function:
    lowered = Function(source.name, source.params)
    build = GpuBuilder(lowered.entry)
    ScalarLowering(build, Gpu(kernel, build, storage)).pure_function(source)
    lowered.reorder()
    return check_lowered(kernel, lowered)


def _attributes(request: CodegenRequest) -> str:
    largest = min(prod(request.signature.required_local_size or [MAX_WORK_GROUP_SIZE]), MAX_WORK_GROUP_SIZE)
    attributes = ["nounwind", "convergent", f'"amdgpu-flat-work-group-size"="1,{largest}"']
    attributes += [f'"amdgpu-no-{name}"' for name in _UNUSED_INPUTS.split()]
    if request.options.flush_subnormals:
        attributes.append('"denormal-fp-math-f32"="preserve-sign,preserve-sign"')
    return f"attributes #0 = {{ {' '.join(attributes)} }}"
