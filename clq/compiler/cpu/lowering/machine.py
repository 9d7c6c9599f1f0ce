"""What the code of one chunk can rely on, and its lowering for a single work-item."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from attrs import Factory, define

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.environment import Environment
from clq.compiler.cpu.lowering.estimates import ESTIMATES, estimate
from clq.compiler.cpu.lowering.probes import call_probe, read_tags
from clq.compiler.cpu.lowering.slow_path import SlowPath
from clq.compiler.cpu.lowering.storage import REPORT, Storage
from clq.compiler.cpu.lowering.turns import Turns, reason_of
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.target import is_x86
from clq.compiler.faults import Action, Site
from clq.compiler.ir.kernel import IDS, OWN_IDS, Kernel
from clq.compiler.ir.memory import COMBINE, SHARED_BY_THREADS, Awaited, MemoryObject, Raw, target_of
from clq.compiler.ir.operations import unhandled
from clq.compiler.ir.sub_groups import SUB_GROUP_OPS
from clq.compiler.ir.values import Block, Instr, Value, const, size_of
from clq.compiler.lowering import linkage
from clq.compiler.lowering.scalar import hardware_atomic


@define
class Chunk:
    """The work-items that run together, with all that their code is emitted through."""

    kernel: Kernel
    plan: Plan
    target: CpuTarget
    build: CodeBuilder
    storage: Storage
    slow: SlowPath
    exit: Block  # returns from the kernel, or from a subroutine because the launch has stopped
    ids: dict[tuple[str, int], Value]  # of its first work-item
    # Per axis on which it may reach past its group or the range: its first position, and their size.
    edges: dict[int, tuple[Value, Value]]
    gathers: dict[Instr, None] = Factory(dict)  # the accesses that follow no pattern
    exchange: Callable[[Instr, Sequence[Value]], Value] | None = None  # a `Scheduler`'s sub-group operations
    turns: Turns | None = None  # if a work-item that waits lets the others of its group run
    environment: Environment | None = None  # if the kernel has subroutines
    # By subroutine, what the code of all functions has noted of its calls. One that has none is not emitted.
    calls: dict[str, list[Any]] = Factory(lambda: defaultdict(list))

    def call(self, name: str, args: Sequence[Value], results: Sequence[str]) -> tuple[Instr, list[Value]]:
        assert self.environment is not None
        first = self.environment.arguments(self.build, self.ids)
        return linkage.emit_call(self.build, name, [*first, *args], results, self.exit)

    def poll(self) -> None:
        stop = self.build.emit("read", "i32", (REPORT,), Raw(4, volatile=True))
        self.build.leave_if(self.build.compare("ne", stop, 0), self.exit)

    def wait(self, instr: Instr) -> None:
        reason = reason_of(instr.attr, self.kernel.site(Site(Action.WAIT, instr.attr.place)))
        if self.turns:
            self.turns.wait(reason)
        else:
            self.slow.wait(const("i32", reason))
        if (
            instr.attr.awaited is Awaited.NOTHING
        ):  # Many kernels count on a volatile flag to order their reads.
            self.build.emit("effect", "void", (const("i32", 0),), "fence acquire ; {}")

    def barrier(self, instr: Instr) -> None:
        """One thread runs a whole group, so a barrier needs no fence, and no code at all within one chunk."""
        # Kernels count on a barrier to order their writes before a flag for other groups, as x86 does anyway.
        if not is_x86(self.target) and self.kernel.uses("wait"):
            self.fence()
        if self.storage.suspends:
            self.build.emit("barrier", "void", (), self.kernel.site(Site(Action.BARRIER, instr.attr.place)))
            self.build.epoch += 1  # computing again is cheaper than saving across the barrier
        for target in self.plan.broadcast:
            # Else LLVM keeps the array in registers, from which a broadcast costs a shuffle.
            template = 'call void asm sideeffect "", "r,~{{memory}}"({})'
            self.build.emit("effect", "void", (self.storage.base(target),), template)

    def agreed_state(self, least: Value, most: Value) -> Value:
        """Where all chunks of a group wait, given the range of their states. Faults if they differ."""
        build, disagreed = self.build, Block()
        build.leave_if(build.compare("ne", least, most), disagreed)
        agreed, build.block = build.block, disagreed
        with build.scope():
            self.slow.fault(build.binary("and", most, 0xFFFFFFFF))
        build.block.jump(self.exit)
        build.block = agreed
        return most

    def probe(self, instr: Instr, operands: Sequence[Value], lanes: Value, zeros: Value) -> Value:
        """For one pack, or one work-item. `zeros` are of the type of the tags that it may give."""
        memory = self.storage.base_of_number(instr.attr.written) if instr.attr.written else None
        any_unset = call_probe(self.build, instr.attr, operands, lanes, self.slow.data, memory)
        return read_tags(self.build, any_unset, self.slow.data, zeros) if any_unset else zeros

    def fence(self) -> None:
        if self.storage.writes_shared:
            self.build.emit("effect", "void", (const("i32", 0),), "fence seq_cst ; {}")


class ScalarMachine:
    """The `Machine` for one lane of one pack."""

    def __init__(self, chunk: Chunk, pack: int = 0, lane: Value | None = None) -> None:
        self._chunk, self._build, self._pack = chunk, chunk.build, pack
        self._lane = lane or const("i64", 0)

    def address(self, target: MemoryObject, offset: Value) -> Value:
        build, storage = self._build, self._chunk.storage
        if granule := storage.granule(target):
            row = build.binary("mul", build.binary("udiv", offset, granule), self._chunk.plan.width)
            start = build.binary("mul", build.binary("add", row, self._lane), granule)
            offset = build.binary("add", start, build.binary("urem", offset, granule))
        return build.advance(storage.base(target, self._pack), offset)

    def atomic(self, access: Instr, address: Value, operands: Sequence[Value]) -> Value:
        build, operation = self._build, access.attr.operation
        # One thread runs a whole group, so its own memory needs no lock.
        is_plain = operation in COMBINE or operation in ("xchg", "cmpxchg")
        if target_of(access).space in SHARED_BY_THREADS or not is_plain:
            return self._locked(access, address, operands)
        old = build.emit("read", access.type, (address,), Raw())
        new = build.binary(COMBINE[operation], old, operands[0]) if operation in COMBINE else operands[-1]
        if operation == "cmpxchg":
            new = build.select(build.compare("eq", old, operands[0]), new, old)
        build.emit("write", "void", (new, address), Raw())
        return old

    def _locked(self, access: Instr, address: Value, operands: Sequence[Value]) -> Value:
        build, op = self._build, COMBINE.get(access.attr.operation, "")

        def update() -> list[Value]:
            return [hardware_atomic(build, access, address, operands, "seq_cst")]

        if not op.endswith(("min", "max")) or not is_x86(self._chunk.target):
            return update()[0]
        # Test before the atomic: most candidates lose, and need not own the cache line.
        # On x86 stores stay in order without it.
        old = build.emit("read", access.type, (address,), Raw(size_of(access.type), ordering="seq_cst"))
        loses = build.compare("eq", build.binary(op, old, operands[0]), old)
        return build.either(loses, lambda: [old], update)[0]

    def report(self, access: Instr, offset: Value) -> list[Value]:
        build = self._build
        lanes = build.binary("shl", const("i32", 1), build.resize(self._lane, "i32"))
        self._chunk.slow.run(access, self._pack, offset, (0,), lanes, moves=False)
        return self._chunk.slow.skipped(access)

    def invoke(self, name: str, args: Sequence[Value]) -> Sequence[Value]:
        chunk = self._chunk
        assert chunk.plan.width == 1, "a widened kernel has only wide subroutines"
        call, results = chunk.call(name, args, chunk.kernel.subroutines[name].results)
        chunk.calls[name].append(call)
        return results

    def special(self, instr: Instr, args: Sequence[Value]) -> Value:
        chunk, build = self._chunk, self._build
        if instr.op in IDS:
            return self._id(instr.op, instr.attr)
        if instr.op == "launch":
            return build.launch(instr.attr, instr.type)
        if instr.op in SUB_GROUP_OPS and chunk.exchange:
            return chunk.exchange(instr, args)
        if instr.op == "probe":
            return chunk.probe(instr, args, const("i32", 1), const(args[-1].type, 0))
        if instr.op == "barrier":
            chunk.barrier(instr)
        elif instr.op == "poll":
            chunk.poll()
        elif instr.op == "wait":
            chunk.wait(instr)
        elif instr.op == "fence":
            chunk.fence()
        elif instr.op in ESTIMATES:
            return estimate(build, chunk.target, instr.op, args[0])
        else:
            raise unhandled(instr, "the CPU back end")
        return instr

    def _id(self, op: str, axis: int) -> Value:
        build, plan, first = self._build, self._chunk.plan, self._chunk.ids[op, axis]
        if op not in OWN_IDS or axis == 2:
            return first
        within = build.binary(("urem", "udiv")[axis], self._lane, plan.lanes[0])
        return build.binary("add", build.binary("add", first, within), plan.pack_origin(self._pack)[axis])
