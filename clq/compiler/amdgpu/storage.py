"""Where each of a kernel's objects lives on the GPU, and whether they all fit."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from clq.compiler import abi
from clq.compiler.amdgpu.chips import MAX_WORK_GROUP_SIZE, Chip
from clq.compiler.amdgpu.code import PREAMBLE
from clq.compiler.ir.arithmetic import DIVISIONS, safe_divisor
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import SHARED_BY_GROUP, MemoryObject, Raw, Space
from clq.compiler.ir.printer import constant_bytes
from clq.compiler.ir.values import Instr, Literal, Value
from clq.errors import BuildError

GLOBAL, LOCAL, CONSTANT, PRIVATE = (f"ptr addrspace({number})" for number in (1, 3, 4, 5))
ARGUMENTS = Literal(CONSTANT, "%arguments")
ENVIRONMENT = Literal(PRIVATE, "%environment")
_LOCAL_ARGUMENTS = Literal(LOCAL, "@local.arguments")
_ALIGNMENT = 16  # that of the widest instruction
_GROUP_SCRATCH_BYTES = 8 * MAX_WORK_GROUP_SIZE + 64


class GpuBuilder(Builder):
    """Reads the launch block from the kernel's argument."""

    def append(self, op: str, type: str, args: Sequence[Value] = (), attr: Any = None) -> Instr:
        if op == "launch":
            return self.argument(PREAMBLE.size + attr, type)
        if op in DIVISIONS:  # what made it safe is known to the passes, but not to LLVM
            args = args[0], safe_divisor(self, op, *args)
        instr = super().append(op, type, args, attr)
        # Local memory starts as `undef`, which could pass a check as one number and be used as another.
        return super().append("freeze", type, (instr,)) if op == "read" and args[0].type == LOCAL else instr

    def argument(self, offset: int, type: str) -> Instr:
        alignment = min(8, offset & -offset or 8)
        address = self.advance(ARGUMENTS, offset)
        return self.append("read", type, (address,), Raw(alignment, metadata=", !invariant.load !{}"))


class Storage:
    def __init__(self) -> None:
        self._globals: dict[MemoryObject, Literal] = {}
        self._bases: dict[MemoryObject, Value] = {}  # that the function being lowered has at hand
        self._slots: dict[MemoryObject, tuple[int, str]] = {}  # offset and type, in the environment

    def enter_kernel(self, build: GpuBuilder, kernel: Kernel) -> Value:
        """Returns its environment, which subroutines share: the count of polls, and then addresses.

        Those are of the private objects that are lent, and of local memory, which LLVM gives only to kernels.
        """
        needed = {target: None for view in list(kernel.views())[1:] for target in view.objects()}
        passed = [target for target in needed if target.is_lent or target.space in SHARED_BY_GROUP]
        self._reserve_stack(build, [*evolve(kernel, subroutines={}).objects(), *passed])
        environment = build.emit("alloca", PRIVATE, (), 4 + 4 * len(passed))
        for index, target in enumerate(passed, 1):
            base = self._base(build, target)
            build.emit("write", "void", (base, build.advance(environment, 4 * index)), Raw(4))
            self._slots[target] = 4 * index, base.type
        return environment

    def enter_subroutine(self, build: GpuBuilder, view: Kernel) -> None:
        self._bases = {}
        for target in filter(self._slots.__contains__, view.objects()):
            offset, type = self._slots[target]
            self._bases[target] = build.emit("read", type, (build.advance(ENVIRONMENT, offset),), Raw(4))
        self._reserve_stack(build, view.objects())

    def _reserve_stack(self, build: Builder, targets: list[MemoryObject]) -> None:
        for target in targets:
            if target.space is Space.PRIVATE and target not in self._bases:
                self._bases[target] = build.emit("alloca", PRIVATE, (), target.size)

    def address(self, build: GpuBuilder, target: MemoryObject, offset: Value) -> Value:
        base = self._base(build, target)
        return build.advance(base, build.resize(offset, "i32") if base.type in (LOCAL, PRIVATE) else offset)

    def _base(self, build: GpuBuilder, target: MemoryObject) -> Value:
        if target in self._bases:
            return self._bases[target]
        match target.space:
            case Space.BUFFER:
                return build.argument(PREAMBLE.size + target.position, GLOBAL)
            case Space.VARIABLE:
                return build.advance(build.argument(PREAMBLE.size + abi.VARIABLES, GLOBAL), target.position)
            case Space.BY_VALUE:
                return build.advance(ARGUMENTS, PREAMBLE.size + target.position)
            case Space.LOCAL_ARGUMENT:
                return build.advance(_LOCAL_ARGUMENTS, build.launch(target.position, "i32"))
            case Space.NULL:
                return Literal(GLOBAL, "null")
        kind = GLOBAL if target.space is Space.CONSTANT else LOCAL
        return self._globals.setdefault(target, Literal(kind, f"@object.{len(self._globals)}"))

    def definitions(self) -> list[str]:
        # The __local arguments start where the packet's local memory goes past the descriptor's.
        lines = [f"{_LOCAL_ARGUMENTS.text} = external addrspace(3) global [0 x i8], align {_ALIGNMENT}"]
        for target, name in self._globals.items():
            if target.space is Space.CONSTANT:
                lines.append(constant_bytes(name.text, target.data, 1))
            else:
                array = f"[{_size(target)} x i8]"
                lines.append(f"{name.text} = internal addrspace(3) global {array} undef, align {_ALIGNMENT}")
        return lines


def _size(target: MemoryObject) -> int:
    size = _GROUP_SCRATCH_BYTES if target.space is Space.GROUP_SCRATCH else target.size or 1
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def check_limits(kernel: Kernel, chip: Chip) -> None:
    """LLVM would end its process instead."""
    for spaces, what, limit in (
        ((Space.LOCAL, Space.GROUP_SCRATCH), "local memory for a work-group", chip.local_bytes),
        ((Space.PRIVATE,), "private memory for a work-item", chip.private_bytes),
    ):
        targets = [target for target in kernel.objects() if target.space in spaces]
        if (needed := sum(map(_size, targets))) > limit:
            largest = max(targets, key=_size)
            place = f"{largest.place.file}:{largest.place.line}: " if largest.place else ""
            raise BuildError(
                f"{place}error: {kernel.signature.name} needs {needed} bytes of {what}, and {chip.name} has "
                f"{limit}; the largest part is {largest.description}, with {_size(largest)}"
            )
