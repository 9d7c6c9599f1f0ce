"""Runs sub-groups in a kernel that is not widened. Each work-item is a coroutine.

At a sub-group's operation it posts its operand and suspends. Those that wait at the earliest place then go
on together, with a copy of what they posted. A sub-group that spins lets the others of its group run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from clq.compiler.cpu.code import MAX_WORK_GROUP_SIZE
from clq.compiler.cpu.lowering.barriers import STATE, cut_at_barriers
from clq.compiler.cpu.lowering.builder import Variable
from clq.compiler.cpu.lowering.machine import Chunk
from clq.compiler.cpu.lowering.storage import aligned
from clq.compiler.cpu.wide.budget import Budget
from clq.compiler.cpu.wide.lanes import Lanes
from clq.compiler.cpu.wide.packs import Packs
from clq.compiler.cpu.wide.strides import keep_stride
from clq.compiler.cpu.wide.sub_groups import SubGroup
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import FALSE, Block, Instr, Value, bits, const, vector_type

# A work-item's key tells where it waits: twice the number of the place, plus 1 if it spins there.
_AT_START, _AT_BARRIER = const("i32", 0), const("i32", -1)
_IS_KEY = 1 << 31  # in a state, in place of a barrier's site
_ZERO = const("i64", 0)
_RAW = Raw(4)


class Scheduler:
    """Emits the code that runs one group. `places` are those of `meeting_places`."""

    def __init__(self, chunk: Chunk, places: Mapping[Instr, bool]) -> None:
        self._chunk, self._build, self._size = chunk, chunk.build, chunk.kernel.signature.sub_group_size
        self._key_of = {instr: 2 * number + spins for number, (instr, spins) in enumerate(places.items(), 1)}
        self._lanes = Lanes(chunk.build, self._size, keep_stride, chunk.target)
        # By work-item of the group, and then by lane of the sub-group that runs.
        self._states, self._keys, self._posted = (
            chunk.build.stack(8 * MAX_WORK_GROUP_SIZE) for _ in range(3)
        )
        self._operands, self._active = chunk.build.stack(8 * self._size), Variable(chunk.build, "i64")
        self._item: Value = _ZERO
        chunk.exchange = self._exchange

    def group(self, count: Value, run_item: Callable[[Value], Callable[[], None]]) -> None:
        """`run_item` sets the ids of a work-item, and returns what emits the kernel."""
        chunk, build = self._chunk, self._build
        sub_groups = build.binary("udiv", build.binary("add", count, self._size - 1), self._size)
        with build.counting(_ZERO, build.binary("mul", sub_groups, self._size)) as item:
            self._write(self._keys, item, _AT_BARRIER, 4)
            self._write(self._states, item, const(STATE, 0), 8)
            self._write(self._posted, item, _ZERO, 8)
        spins = Variable(build, "i1")
        with self._repeating() as again_after_barrier:
            with build.counting(_ZERO, count) as item:
                self._write(self._keys, item, _AT_START, 4)
            with self._repeating() as again:
                spins.set(FALSE)
                with build.counting(_ZERO, sub_groups) as sub_group:
                    self._sub_group(build.binary("mul", sub_group, self._size), spins, run_item)
                again(spins.get())
            least, most = Variable(build, STATE), Variable(build, STATE)
            least.set(const(STATE, -1))
            most.set(const(STATE, 0))
            with build.counting(_ZERO, count) as item:
                state = self._read(self._states, item, STATE, 8)
                least.set(build.binary("llvm.umin", least.get(), state))
                most.set(build.binary("llvm.umax", most.get(), state))
            chunk.slow.x = _ZERO
            again_after_barrier(build.compare("ne", chunk.agreed_state(least.get(), most.get()), 0))

    def _sub_group(
        self, first: Value, spins: Variable, run_item: Callable[[Value], Callable[[], None]]
    ) -> None:
        """Runs it until all are at a barrier or the end, or until it spins."""
        build, lanes, size = self._build, self._lanes, self._size
        with self._repeating() as again:
            self._chunk.poll()
            keys = self._read(self._keys, first, vector_type(size, "i32"), 4)
            key = build.emit("intrinsic", "i32", (keys,), f"llvm.vector.reduce.umin.v{size}i32")

            def step() -> list[Value]:
                mask = lanes.vector(lanes.apply("icmp", "i1", (keys, key), "eq"))
                posted = self._read(self._posted, first, vector_type(size, "i64"), 8)
                self._write(self._operands, _ZERO, lanes.vector(lanes.select(mask, posted, _ZERO)), 8)
                self._active.set(active := build.resize(build.cast("bitcast", mask, f"i{size}"), "i64"))
                with build.counting(_ZERO, const("i64", size)) as lane:
                    is_on = build.resize(build.binary("lshr", active, lane), "i1")
                    build.either(is_on, lambda: self._resume(build.binary("add", first, lane), run_item))
                is_spinning = build.resize(key, "i1")
                spins.set(build.binary("or", spins.get(), is_spinning))
                return [build.negate(is_spinning)]

            again(*build.either(build.compare("ne", key, _AT_BARRIER), step, lambda: [FALSE]))

    def _resume(self, item: Value, run_item: Callable[[Value], Callable[[], None]]) -> list[Value]:
        build, storage, self._item = self._build, self._chunk.storage, item
        stride, emit_kernel = Variable(build, "i64"), run_item(item)
        storage.chunk_memory = build.advance(storage.chunks, build.binary("mul", item, stride.get()))
        state = self._read(self._states, item, STATE, 8)
        build.block.jump(start := Block())
        build.block = start
        with build.scope():
            emit_kernel()
        build.block.jump(end := Block())
        build.block = end
        reached = cut_at_barriers(build, storage, start, state)
        storage.chunk_bytes = aligned(storage.chunk_bytes, 64)
        with build.in_prologue():
            stride.set(const("i64", storage.chunk_bytes))
        self._write(self._states, item, reached, 8)
        site = build.resize(reached, "i32")
        key = build.select(build.compare("slt", site, 0), build.binary("xor", site, _IS_KEY), _AT_BARRIER)
        self._write(self._keys, item, key, 4)
        return []

    def _exchange(self, instr: Instr, args: Sequence[Value]) -> Value:
        build, lanes = self._build, self._lanes
        if args:
            number = build.cast("bitcast", args[0], f"i{bits(args[0].type)}")
            self._write(self._posted, self._item, build.resize(number, "i64"), 8)
        build.emit("barrier", "void", (), _IS_KEY | self._key_of[instr])
        build.epoch += 1
        if not args:
            return instr
        type, integer = args[0].type, f"i{bits(args[0].type)}"
        if instr.op == "sub_group.shuffle":
            lane = build.resize(build.binary("and", args[1], self._size - 1), "i64")
            return build.cast(
                "bitcast", build.resize(self._read(self._operands, lane, "i64", 8), integer), type
            )
        numbers = self._read(self._operands, _ZERO, vector_type(self._size, "i64"), 8)
        numbers = build.cast("trunc", numbers, vector_type(self._size, integer))
        operands = build.cast("bitcast", numbers, vector_type(self._size, type))
        active = build.resize(self._active.get(), f"i{self._size}")
        mask = build.cast("bitcast", active, vector_type(self._size, "i1"))
        sub_group = SubGroup(Packs(lanes, 1, Budget(0)), self._chunk.target)
        (results,) = sub_group.perform(instr, [(each,) for each in (operands, *args[1:])], (mask,))
        lane = build.resize(self._chunk.ids["sub_group_local_id", 0], "i32")
        return build.emit("extract", instr.type, (lanes.vector(results), lane))

    @contextmanager
    def _repeating(self) -> Iterator[Callable[[Value], None]]:
        """A loop whose body ends by saying whether to run again."""
        build, header, conditions = self._build, Block(), list[Value]()
        build.block.jump(header)
        build.block = header
        yield conditions.append
        build.block.branch(conditions[-1], header, after := Block())
        build.block = after

    def _read(self, array: Value, index: Value, type: str, stride: int) -> Value:
        address = self._build.advance(array, self._build.binary("mul", index, stride))
        return self._build.emit("read", type, (address,), _RAW)

    def _write(self, array: Value, index: Value, value: Value, stride: int) -> None:
        address = self._build.advance(array, self._build.binary("mul", index, stride))
        self._build.emit("write", "void", (value, address), _RAW)
