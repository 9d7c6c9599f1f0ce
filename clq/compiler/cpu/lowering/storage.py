"""Where each of a kernel's objects lives.

A thread's scratch memory holds the __local variables, then the __local arguments, then for each chunk
of the group what must outlast a barrier. Small objects of known size go on the stack instead, where
LLVM can turn them into registers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy

from clq.compiler import abi
from clq.compiler.cpu.analysis.known_bits import KnownBits
from clq.compiler.cpu.code import MAX_WORK_GROUP_SIZE
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.plan import Plan
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import Kernel, object_size
from clq.compiler.ir.memory import ACCESSES, SHARED_BY_THREADS, MemoryObject, Space, accessed_type, target_of
from clq.compiler.ir.printer import constant_bytes
from clq.compiler.ir.values import Const, Literal, Value, const, size_of
from clq.compiler.signature import Kind

LAUNCH, REPORT, SCRATCH = (Literal("ptr", f"%{name}") for name in ("launch", "report", "scratch"))
GROUP_SCRATCH_BYTES = 8 * MAX_WORK_GROUP_SIZE + 64
_STACK_BUDGET = 1 << 20


def aligned(size: int, alignment: int = abi.LOCAL_ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def private_bytes(kernel: Kernel) -> int:
    return sum(target.size or 0 for target in kernel.objects() if target.space is Space.PRIVATE)


class Tables(dict[MemoryObject, Literal]):
    """The constants of a module, as globals."""

    def __missing__(self, target: MemoryObject) -> Literal:
        self[target] = Literal("ptr", f"@table.{len(self)}")
        return self[target]

    def definitions(self) -> list[str]:
        return [constant_bytes(name.text, target.data) for target, name in self.items()]


class Storage:
    """Gives each object of a kernel its address.

    A buffer is `noalias` only if the launch's facts say that none overlaps one that is written.
    """

    def __init__(self, kernel: Kernel, plan: Plan, build: CodeBuilder, tables: Tables) -> None:
        self._kernel, self._plan, self._build, self._tables = kernel, plan, build, tables
        self.fixed_bytes = self.chunk_bytes = 0
        self.suspends = (
            plan.yields or bool(plan.meeting_places) or (kernel.uses("barrier") and not plan.whole_group)
        )
        self.writes_shared = any(target.space in SHARED_BY_THREADS for target in kernel.written())
        self.chunk_memory: Value = SCRATCH  # the running chunk's part of `chunks`
        # The kernel's extra parameters: whether each may be `noalias`, and how its caller gets it.
        self.parameters: dict[Literal, tuple[bool, Callable[[Builder], Value]]] = {}
        self._stack_left = _STACK_BUDGET
        self._bases: dict[MemoryObject, Value] = {}
        self._in_chunk: dict[MemoryObject, int] = {}
        self._granules = _granules(kernel) if plan.width > 1 else {}
        # Work-groups that synchronize through memory rely on reads that `noalias` would let LLVM reuse.
        synchronizes = kernel.uses("fence", "wait") or any(
            (instr.op == "atomic" or instr.attr.ordered) and target_of(instr).space in SHARED_BY_THREADS
            for instr in kernel.instructions()
            if instr.op in ACCESSES
        )
        self._noalias = kernel.disjoint and not synchronizes
        for target in kernel.objects():
            self._place(target)
        self.chunks = self._parameter(True, self._chunks_start)

    def base(self, target: MemoryObject, pack: int = 0) -> Value:
        start = pack * self._pack_bytes(target) if target.space is Space.PRIVATE else 0
        if target in self._in_chunk:
            return self._build.advance(self.chunk_memory, self._in_chunk[target] + start)
        if target.space is Space.CONSTANT:
            return self._tables[target]
        return self._build.advance(self._bases[target], start)

    def base_of_number(self, number: int) -> Value:
        """Of an object that work-items share."""
        return next(base for target, base in self._bases.items() if target.number == number)

    def fixed_bases(self, targets: Iterable[MemoryObject]) -> dict[MemoryObject, Value]:
        """The addresses that only the kernel's function knows, and that are the same for all its chunks."""
        return {target: self._bases[target] for target in targets if target in self._bases}

    def seen_from(self, build: CodeBuilder, bases: dict[MemoryObject, Value], chunk: Value) -> "Storage":
        """For a subroutine, which has been told the `fixed_bases` and where the chunk's memory is."""
        seen = copy(self)
        seen._build, seen._bases, seen.chunk_memory = build, bases, chunk
        return seen

    def granule(self, target: MemoryObject) -> int:
        """A pack's private arrays are interleaved: this many bytes of each lane in turn. Else 0."""
        return self._granules.get(target, 0)

    def reserve_in_chunk(self, size: int) -> int:
        start = aligned(self.chunk_bytes, min(64, 1 << (size - 1).bit_length()))
        self.chunk_bytes = start + size
        return start

    def _pack_bytes(self, target: MemoryObject) -> int:
        return aligned(target.size or 1, self.granule(target) or 1) * self._plan.width

    def _place(self, target: MemoryObject) -> None:
        space, position = target.space, target.position
        size = object_size(self._build, target)
        if space is Space.PRIVATE:
            size = const("i64", self._pack_bytes(target) * self._plan.pack_count)
        elif space is Space.GROUP_SCRATCH:
            size = const("i64", GROUP_SCRATCH_BYTES)
        if space is Space.PRIVATE and self.suspends and isinstance(size, Const):
            self._in_chunk[target] = self.reserve_in_chunk(size.value)
        elif space is Space.CONSTANT:
            return
        elif space in (Space.BY_VALUE, Space.NULL):
            self._bases[target] = self._build.advance(LAUNCH, position)
        elif space is Space.BUFFER:
            self._bases[target] = self._parameter(self._noalias, lambda build: _address_at(build, position))
        elif space is Space.VARIABLE:
            self._bases[target] = self._parameter(
                False, lambda build: build.advance(_address_at(build, abi.VARIABLES), position)
            )
        elif space is not Space.GROUP_SCRATCH and isinstance(size, Const) and size.value <= self._stack_left:
            # Not the scratch, which nothing clears: on the stack LLVM would see that as undefined.
            self._stack_left -= size.value
            self._bases[target] = self._build.stack(size.value)
        elif space is Space.LOCAL_ARGUMENT:
            self._bases[target] = self._parameter(
                True, lambda build: self._past_fixed(build, build.launch(position))
            )
        else:
            assert isinstance(size, Const)
            start, self.fixed_bytes = self.fixed_bytes, aligned(self.fixed_bytes + size.value)
            self._bases[target] = self._parameter(True, lambda build: build.advance(SCRATCH, start))

    def _parameter(self, noalias: bool, compute: Callable[[Builder], Value]) -> Literal:
        parameter = Literal("ptr", f"%memory.{len(self.parameters)}")
        self.parameters[parameter] = noalias, compute
        return parameter

    def _past_fixed(self, build: Builder, offset: Value) -> Value:
        return build.advance(SCRATCH, build.binary("add", offset, self.fixed_bytes))

    def _chunks_start(self, build: Builder) -> Value:
        signature = self._kernel.signature
        end: Value = const("i64", 0)
        for parameter, slot in zip(signature.parameters, abi.slot_offsets(signature), strict=False):
            if parameter.kind is Kind.LOCAL:
                end = build.binary(
                    "llvm.umax", end, build.binary("add", build.launch(slot), build.launch(slot + 8))
                )
        rounded = build.binary("and", build.binary("add", end, abi.LOCAL_ALIGNMENT - 1), -abi.LOCAL_ALIGNMENT)
        return self._past_fixed(build, rounded)


def _address_at(build: Builder, offset: int) -> Value:
    return build.cast("inttoptr", build.launch(offset), "ptr")


def _granules(kernel: Kernel) -> dict[MemoryObject, int]:
    """The widest scalar of each private array, or the whole array if a scalar might straddle two granules."""
    found: dict[MemoryObject, int] = defaultdict(int)
    known_bits = KnownBits()
    for instr in kernel.instructions():
        if instr.op in ACCESSES and (target := target_of(instr)).space is Space.PRIVATE:
            size = size_of(accessed_type(instr))
            is_aligned = size.bit_count() == 1 and 1 << known_bits.trailing_zeros(instr.args[1]) >= size
            found[target] = max(found[target], size if is_aligned else aligned(target.size or 1, 16))
    return dict(found)
