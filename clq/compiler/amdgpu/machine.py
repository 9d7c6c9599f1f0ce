"""What the GPU supplies to the target-neutral lowering: ids, barriers, atomics, reports and polls."""

from collections.abc import Sequence

from clq.compiler.amdgpu import code
from clq.compiler.amdgpu.storage import ARGUMENTS, ENVIRONMENT, GLOBAL, GpuBuilder, Storage
from clq.compiler.amdgpu.sub_groups import SubGroup
from clq.compiler.faults import Action, Site
from clq.compiler.ir.kernel import IDS, Kernel, object_size
from clq.compiler.ir.memory import SHARED_BY_THREADS, Awaited, MemoryObject, Raw, Wait, target_of
from clq.compiler.ir.operations import unhandled
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Instr, Value, const
from clq.compiler.lowering import linkage
from clq.compiler.lowering.scalar import hardware_atomic

# The stop flag is across the PCI bus, so only every so many polls look at it.
_POLLS_PER_LOOK = 4096
_ESTIMATES = {"rsqrt_estimate": "llvm.amdgcn.rsq", "recip_estimate": "llvm.amdgcn.rcp"}
_SHARED_WITH_HOST = Raw(4, ordering="monotonic")
# Without this promise LLVM makes a loop of most atomics, since the PCI bus lacks them.
IN_DEVICE_MEMORY = ", !amdgpu.no.fine.grained.memory !{{}}, !amdgpu.no.remote.memory !{{}}"


def position(build: GpuBuilder, op: str, axis: int) -> Value:
    """One of IDS."""
    if op == "global_index":
        size = build.resize(build.argument(code.GROUP_SIZE + 4 * axis, "i32"), "i64")
        start = build.binary("mul", position(build, "group_id", axis), size)
        return build.binary("add", start, position(build, "local_id", axis))
    register = "workitem" if op == "local_id" else "workgroup"
    return build.resize(build.emit("intrinsic", "i32", (), f"llvm.amdgcn.{register}.id.{'xyz'[axis]}"), "i64")


def set_flag(build: GpuBuilder, offset: int) -> None:
    flag = build.advance(build.argument(code.SELF, GLOBAL), offset)
    build.emit("write", "void", (const("i32", 1), flag), _SHARED_WITH_HOST)


def close_gate(build: GpuBuilder) -> None:
    gate = build.argument(code.REPORT, GLOBAL)
    build.emit("write", "void", (build.argument(code.NUMBER, "i32"), gate), Raw(4))
    set_flag(build, code.ATTENTION)


class Gpu:
    """The `Machine` of lowering/scalar.py."""

    def __init__(self, kernel: Kernel, build: GpuBuilder, storage: Storage) -> None:
        self._kernel, self._build, self._storage = kernel, build, storage
        self.reports: set[bool] = set()  # for each kind that the code makes: whether it is fatal
        self.sub_group: SubGroup | None = None  # in the kernel's own function
        self._stopped = Block()
        self._environment: Value = ENVIRONMENT  # starts with the count of polls
        # If part of a group left, the rest would go on with stale local memory. That is safe only if checked.
        self._may_stop = kernel.options.checked or not kernel.of_whole(_has_barriers)

    def enter(self) -> None:
        """The kernel's prologue."""
        build, done = self._build, Block()
        self._environment = self._storage.enter_kernel(build, self._kernel)
        build.emit("write", "void", (const("i32", 0), self._environment), Raw(4))
        gate = build.emit("read", "i32", (build.argument(code.REPORT, GLOBAL),), Raw(4))
        foreign = build.compare("ne", gate, build.argument(code.NUMBER, "i32"))
        build.leave_if(build.binary("and", build.compare("ne", gate, 0), foreign), done)
        if self._may_stop:
            build.leave_if(build.compare("ne", build.argument(code.STOP, "i32"), 0), self._stopped)
        leaving = GpuBuilder(self._stopped, share=False)
        set_flag(leaving, code.STOPPED)
        close_gate(leaving)

    def enter_subroutine(self) -> None:
        self._storage.enter_subroutine(self._build, self._kernel)
        self._stopped.operands = [linkage.stopped(self._kernel.function.results)]

    def invoke(self, name: str, args: Sequence[Value]) -> Sequence[Value]:
        operands, results = [ARGUMENTS, self._environment, *args], self._kernel.subroutines[name].results
        return linkage.emit_call(self._build, name, operands, results, self._stopped)[1]

    def address(self, target: MemoryObject, offset: Value) -> Value:
        return self._storage.address(self._build, target, offset)

    def atomic(self, access: Instr, address: Value, operands: Sequence[Value]) -> Value:
        target = target_of(access)
        scope = "agent" if target.space in SHARED_BY_THREADS else "workgroup"
        order = f'syncscope("{scope}") seq_cst'
        # The printf buffer, the one trusted buffer, is in host memory.
        if access.attr.operation != "cmpxchg" and not target.trusted:
            order += IN_DEVICE_MEMORY
        return hardware_atomic(self._build, access, address, operands, order)

    def report(self, access: Instr, offset: Value) -> None:
        kernel, target = self._kernel, target_of(access)
        fatal = access.op != "load" or kernel.options.strict
        self.reports.add(fatal)
        numbers = const("i32", kernel.access_site(access)), const("i32", target.number)
        arguments = (ARGUMENTS, *numbers, offset, object_size(self._build, target))
        self._build.emit("effect", "void", arguments, recorder_name(fatal))

    def special(self, instr: Instr, args: Sequence[Value]) -> Value:
        build = self._build
        if instr.op == "sub_group.barrier":
            self._fence("wavefront", "release")
            build.emit("effect", "void", (), "llvm.amdgcn.wave.barrier")
            self._fence("wavefront", "acquire")
            return instr
        if instr.op == "sub_group_local_id" or instr.op in SUB_GROUP_OPS:
            assert self.sub_group is not None
            return self.sub_group.perform(instr, args)
        if instr.op in IDS:
            return position(build, instr.op, instr.attr)
        if instr.op == "launch":
            return build.launch(instr.attr, instr.type)
        if instr.op in _ESTIMATES:
            return build.emit("intrinsic", instr.type, args, _ESTIMATES[instr.op])
        if instr.op == "barrier":
            self._fence("workgroup", "release")
            build.emit("effect", "void", (), "llvm.amdgcn.s.barrier")
            self._fence("workgroup", "acquire")
        elif instr.op == "fence":
            self._fence("agent", "seq_cst")
        elif instr.op == "wait":
            self._wait(instr.attr)
        elif instr.op != "poll":
            raise unhandled(instr, "the AMD back end")
        elif self._may_stop:
            self._poll()
        return instr

    def _wait(self, wait: Wait) -> None:
        """A short sleep leaves the memory to the waves that work."""
        length = code.SLEEP_AFTER_WAIT if wait.awaited is Awaited.NOTHING else code.SLEEP
        if wait.awaited is Awaited.GROUPS:
            length = code.SLEEP_FOR_GROUPS
            self._kernel.site(Site(Action.WAIT, wait.place))
        self._build.emit("effect", "void", (const("i32", length),), "llvm.amdgcn.s.sleep")

    def _fence(self, scope: str, order: str) -> None:
        self._build.emit("effect", "void", (const("i32", 0),), f'fence syncscope("{scope}") {order} ; {{}}')

    def _poll(self) -> None:
        build = self._build
        count = build.binary("add", build.emit("read", "i32", (self._environment,), Raw(4)), 1)
        build.emit("write", "void", (count, self._environment), Raw(4))

        def look() -> list[Value]:
            flag = build.advance(build.argument(code.SELF, GLOBAL), code.STOP)
            return [build.emit("read", "i32", (flag,), _SHARED_WITH_HOST)]

        is_due = build.compare("eq", build.binary("urem", count, _POLLS_PER_LOOK), 0)
        (stop,) = build.either(is_due, look, lambda: [const("i32", 0)], likely=False)
        build.leave_if(build.compare("ne", stop, 0), self._stopped)


def _has_barriers(kernel: Kernel) -> bool:
    return any(instr.op == "barrier" for instr in kernel.function.instructions())


def recorder_name(fatal: bool) -> str:
    return "record.fault" if fatal else "record.read"
