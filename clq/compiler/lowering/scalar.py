"""Lowers a kernel to plain loads and stores, with their checks, for one work-item at a time."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.cfg import Dominators
from clq.compiler.ir.kernel import IDS, access_bytes, accessible_bytes, offset_limit
from clq.compiler.ir.memory import SHARED_BY_THREADS, MemoryObject, Raw, Space, accessed_type, target_of
from clq.compiler.ir.operations import is_arithmetic, unhandled
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Function, Instr, Phi, Value, const, size_of
from clq.compiler.lowering import linkage

_MACHINE_OPS = (
    IDS | SUB_GROUP_OPS | {"launch", "barrier", "poll", "wait", "fence", "rsqrt_estimate", "recip_estimate"}
)


class Machine(Protocol):
    """What a back end supplies."""

    def address(self, target: MemoryObject, offset: Value) -> Value:
        """Where one scalar at this offset is."""

    def atomic(self, access: Instr, address: Value, operands: Sequence[Value]) -> Value: ...

    def report(self, access: Instr, offset: Value) -> list[Value] | None:
        """Records an access outside its object, which has been skipped. Gives its results, unless zeros."""

    def invoke(self, name: str, args: Sequence[Value]) -> Sequence[Value]:
        """Calls a subroutine and gives its results, or returns if the launch has stopped in it."""

    def special(self, instr: Instr, args: Sequence[Value]) -> Value:
        """One of `_MACHINE_OPS`, or on the CPU a `probe`. A `poll` returns if the launch must stop."""


def hardware_atomic(
    build: Builder, access: Instr, address: Value, operands: Sequence[Value], order: str
) -> Value:
    """`order` is LLVM's memory order, after any scope."""
    operation, type = access.attr.operation, access.type
    if operation != "cmpxchg":
        return build.emit("effect", type, (address, *operands), f"atomicrmw {operation} {{}}, {{}} {order}")
    pair = build.emit(
        "effect", f"{{ {type}, i1 }}", (address, *operands), f"cmpxchg {{}}, {{}}, {{}} {order} monotonic"
    )
    return build.emit("effect", type, (pair,), "extractvalue {}, 0")


class ScalarLowering:
    """Copies source code through a builder. `values` maps source values to lowered ones."""

    def __init__(
        self, build: Builder, machine: Machine, concurrent: frozenset[Space] = SHARED_BY_THREADS
    ) -> None:
        """`concurrent` is the memory that several work-items may touch at the same time."""
        self.build, self.machine, self._concurrent = build, machine, concurrent
        self.values: dict[Value, Value] = {}
        self._loaded: dict[Value, Sequence[Value]] = {}

    def value(self, source: Value) -> Value:
        if isinstance(source, MemoryObject):
            return const(source.type, source.number)
        return self.values.get(source, source)

    def function(self, source: Function) -> dict[Block, list[Value]]:
        """Returns the lowered blocks that return, each with its results."""
        source.reorder()
        ends = self.blocks(Dominators(source), source.blocks)
        return {end: list(map(self.value, block.operands)) for block, end in ends.items() if not block.succs}

    def pure_function(self, source: Function) -> None:
        for block, results in self.function(source).items():
            block.operands = results

    def subroutine(self, source: Function) -> None:
        for block, results in self.function(source).items():
            self.build.block = block
            linkage.emit_return(self.build, results)

    def blocks(
        self, dominators: Dominators, blocks: Iterable[Block], outside: dict[Block, Block] | None = None
    ) -> dict[Block, Block]:
        """Lowers blocks that the first dominates, and returns where each ends.

        A jump to another block goes where `outside` says. The first block's phis start with their `values`.
        """
        build = self.build
        starts = {block: Block() for block in blocks}
        first, before = next(iter(starts)), build.block
        before.jump(starts[first])
        ends: dict[Block, Block] = {}
        marks = {dominators.parent[first]: len(build.known)}
        phis: dict[Phi, Phi] = {}
        targets = starts | (outside or {})
        with build.scope():
            for block in filter(starts.__contains__, dominators.subtree(first)):
                build.forget_since(marks[dominators.parent[block]])
                build.block = starts[block]
                for phi in block.phis:
                    initial = {before: self.values[phi]} if block is first else {}
                    self.values[phi] = phis[phi] = build.phi(phi.type, initial)
                for instr in block.instrs:
                    self.instruction(instr)
                marks[block], ends[block] = len(build.known), build.block
                if block.succs:
                    build.block.operands = list(map(self.value, block.operands))
                    build.block.succs = [targets[succ] for succ in block.succs]
                    build.block.likely = block.likely
        for phi, lowered in phis.items():
            lowered.incoming |= {
                ends[pred]: self.value(value) for pred, value in phi.incoming.items() if pred in ends
            }
        return ends

    def instruction(self, instr: Instr) -> None:
        args = list(map(self.value, instr.args))
        if instr.op in ("part", "result"):
            self.values[instr] = self._loaded[instr.args[0]][instr.attr]
        elif instr.op == "invoke":
            self._loaded[instr] = self.machine.invoke(instr.attr, args)
        elif instr.op in ("load", "store", "atomic"):
            results = self._loaded[instr] = self.access(instr, args[1], args[2:])
            self.values[instr] = results[0] if results else instr
        elif instr.op == "unanimous":
            self.values[instr] = args[0]
        elif instr.op in _MACHINE_OPS or instr.op == "probe":
            self.values[instr] = self.machine.special(instr, args)
        elif is_arithmetic(instr.op) or instr.op == "call":
            self.values[instr] = self.build.emit(instr.op, instr.type, args, instr.attr)
        else:
            raise unhandled(instr, "the scalar lowering")

    def access(self, access: Instr, offset: Value, operands: Sequence[Value]) -> Sequence[Value]:
        build = self.build
        if not access.attr.checked:
            return self.touch(access, offset, operands)

        def skip() -> list[Value]:
            if results := self.machine.report(access, offset):
                return results
            return [] if access.op == "store" else [const(access.type, 0)] * access.attr.count

        inside = build.compare(
            "ult", offset, offset_limit(build, accessible_bytes(build, access), access_bytes(access))
        )
        return build.either(inside, lambda: self.touch(access, offset, operands), skip, likely=True)

    def touch(self, access: Instr, offset: Value, operands: Sequence[Value]) -> list[Value]:
        """The access itself, with no check."""
        build, target, type = self.build, target_of(access), accessed_type(access)
        size = size_of(type)
        offsets = [build.binary("add", offset, index * size) for index in range(access.attr.count)]
        addresses = [self.machine.address(target, each) for each in offsets]
        if access.op == "atomic":
            return [self.machine.atomic(access, addresses[0], operands)]
        raw = Raw(min(size, access.attr.alignment), not access.attr.is_plain)
        if access.attr.ordered and target.space in self._concurrent:
            raw = Raw(size, ordering="seq_cst")
        if access.op == "load":
            return [build.emit("read", type, (address,), raw) for address in addresses]
        for value, address in zip(operands, addresses, strict=True):
            build.emit("write", "void", (value, address), raw)
        return []
