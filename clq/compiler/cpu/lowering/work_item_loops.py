"""The loops round a chunk's code: over tasks, over a group's barriers, and over its chunks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from clq.compiler import abi
from clq.compiler.cpu.code import MAX_WORK_GROUP_SIZE
from clq.compiler.cpu.lowering.barriers import STATE, cut_at_barriers
from clq.compiler.cpu.lowering.builder import OPAQUE, Variable
from clq.compiler.cpu.lowering.machine import Chunk
from clq.compiler.cpu.lowering.scheduler import Scheduler
from clq.compiler.cpu.lowering.storage import aligned
from clq.compiler.cpu.lowering.turns import Turns
from clq.compiler.ir.geometry import linear
from clq.compiler.ir.kernel import PRECONDITION, object_size
from clq.compiler.ir.memory import Space
from clq.compiler.ir.operations import SMALL_INDEX
from clq.compiler.ir.values import TRUE, Block, Const, Literal, Value, const

FIRST, END = Literal("i64", "%first"), Literal("i64", "%end")
_ZERO: Value = const("i64", 0)
_ONE: Value = const("i64", 1)


class WorkItemLoops:
    """Emits the loops, and calls `emit_chunk` once for their body.

    Assumes that no size is zero, and that a call has at least one task: every loop runs before it tests.
    """

    def __init__(self, chunk: Chunk, emit_chunk: Callable[[Chunk], None]) -> None:
        self._chunk, self._emit_chunk = chunk, emit_chunk
        self._build, self._plan = chunk.build, chunk.plan
        most = SMALL_INDEX if PRECONDITION in chunk.kernel.functions else (1 << 63) - 1
        self._global = [self._size(abi.GLOBAL_SIZE + 8 * axis, most) for axis in range(3)]
        self._local = [self._size(abi.LOCAL_SIZE + 8 * axis, 1 << 16) for axis in range(3)]

    def _size(self, offset: int, most: int) -> Value:
        return self._bounded(self._build.launch(offset), 1, most)

    def _bounded(self, value: Value, least: int, most: int) -> Value:
        if not isinstance(value, Const):
            self._build.intervals[value] = least, most
        return value

    def emit(self) -> None:
        build, chunk = self._build, self._chunk
        chunk.slow.start_kernel()
        sizes: list[Value] = (
            self._local if self._plan.grouped else [const("i64", size) for size in self._plan.chunk]
        )
        with self._tasks(sizes) as position:
            chunk.poll()
            origin = [build.binary("mul", *pair) for pair in zip(position, sizes, strict=True)]
            if self._plan.grouped:
                chunk.ids |= {("group_id", axis): position[axis] for axis in range(3)}
                self._group(origin)
            else:
                self._enter(origin, origin, self._global)
                self._emit_chunk(chunk)
        build.block.jump(chunk.exit)
        if self._plan.streamed:  # such stores are not ordered with the ones that announce completion
            build.block = chunk.exit
            chunk.fence()

    @contextmanager
    def _tasks(self, sizes: list[Value]) -> Iterator[list[Value]]:
        """Runs along rows of tasks, and divides only at the start of each."""
        build = self._build
        counts = [
            build.binary("add", build.binary("udiv", build.binary("add", whole, -1), size), 1)
            for whole, size in zip(self._global, sizes, strict=True)
        ]
        inner, outer = (1, 0) if self._plan.column_major else (0, 1)
        before, build.block = build.block, Block()
        header = build.block
        before.jump(header)
        task = build.phi("i64", {before: FIRST})
        row, start = (build.binary(op, task, counts[inner]) for op in ("udiv", "urem"))
        length = build.binary(
            "llvm.umin", build.binary("sub", counts[inner], start), build.binary("sub", END, task)
        )
        position = [_ZERO] * 3
        position[outer] = build.binary("urem", row, counts[outer])
        position[2] = build.binary("urem", build.binary("udiv", row, counts[outer]), counts[2])
        with build.counting(start, build.binary("add", start, length)) as counter:
            column: Value = counter
            if self._plan.width > 1 and not self._plan.is_quick and not isinstance(counts[inner], Const):
                # In a general build the rows' pitch is unknown, so LLVM would count each, and spill.
                column = build.emit("effect", "i64", (counter,), OPAQUE)
            position[inner] = self._bounded(column, 0, build.interval(counts[inner])[1] - 1)
            yield position
        task.incoming[build.block] = following = build.binary("add", task, length)
        build.block.branch(build.compare("ult", following, END), header, after := Block())
        build.block = after

    def _enter(self, origin: list[Value], position: list[Value], extents: list[Value]) -> None:
        """Starts a chunk at global index `origin`, which is at `position` within `extents`."""
        chunk, build = self._chunk, self._build
        chunk.ids |= {("global_index", axis): origin[axis] for axis in range(3)}
        chunk.slow.x = position[0] if self._plan.flat else origin[0]
        if not self._plan.flat:
            chunk.slow.start_row(origin[1], origin[2])
        for axis, size in enumerate(self._plan.chunk):
            if build.compare("eq", build.binary("urem", extents[axis], size), 0) is not TRUE:
                chunk.edges[axis] = position[axis], extents[axis]

    def _group(self, origin: list[Value]) -> None:
        chunk, build = self._chunk, self._build
        extents = list(self._local)
        for axis, size in enumerate(self._local):
            divides = build.compare("eq", build.binary("urem", self._global[axis], size), 0) is TRUE
            if not (chunk.kernel.signature.uniform_groups or divides):
                rest = build.binary("llvm.umin", size, build.binary("sub", self._global[axis], origin[axis]))
                extents[axis] = self._bounded(rest, 1, build.interval(size)[1])
        for target in chunk.kernel.objects():
            if target.space in (Space.LOCAL, Space.LOCAL_ARGUMENT):
                # So that no result depends on which group the thread ran before.
                operands = chunk.storage.base(target), const("i8", 0), object_size(build, target)
                build.emit("effect", "void", operands, "call void @llvm.memset({}, {}, {}, i1 false)")
        if self._plan.flat:
            chunk.slow.start_flat_group(origin, extents)
            count = build.binary("mul", build.binary("mul", extents[0], extents[1]), extents[2])
            rows, extents = extents, [self._bounded(count, 1, MAX_WORK_GROUP_SIZE), _ONE, _ONE]
        if self._plan.meeting_places is not None:
            Scheduler(chunk, self._plan.meeting_places).group(count, partial(self._work_item, origin, rows))
        elif chunk.storage.suspends:
            self._phases(origin, extents)
        else:
            with self._chunks(origin, extents):
                self._emit_chunk(chunk)

    def _work_item(self, origin: list[Value], extents: list[Value], number: Value) -> Callable[[], None]:
        """Starts the one with this linear id, and returns what emits its code."""
        chunk, build = self._chunk, self._build
        chunk.slow.x = rest = number
        self._number_sub_group(number)
        for axis, extent in enumerate(extents):
            position, rest = (build.binary(op, rest, extent) for op in ("urem", "udiv"))
            chunk.ids["local_id", axis] = position
            chunk.ids["global_index", axis] = build.binary("add", origin[axis], position)
        return partial(self._emit_chunk, chunk)

    def _number_sub_group(self, number: Value) -> None:
        """`number` is the linear id of the chunk's first work-item. A wide chunk is one sub-group."""
        build, size = self._build, self._chunk.kernel.signature.sub_group_size
        lane = _ZERO if self._plan.width > 1 else build.binary("urem", number, size)
        self._chunk.ids |= {
            ("sub_group_id", 0): build.binary("udiv", number, size),
            ("sub_group_local_id", 0): lane,
        }

    @contextmanager
    def _chunks(self, origin: list[Value], extents: list[Value]) -> Iterator[None]:
        chunk, build = self._chunk, self._build
        position: list[Value] = [_ZERO] * 3
        with ExitStack() as loops:
            for axis in (2, 1, 0):
                step, most = self._plan.chunk[axis], build.interval(extents[axis])[1]
                if most > step:
                    count = build.binary("udiv", build.binary("add", extents[axis], step - 1), step)
                    counter = self._bounded(
                        loops.enter_context(build.counting(_ZERO, count)), 0, (most - 1) // step
                    )
                    position[axis] = build.binary("mul", counter, step)
            if not self._plan.whole_group:
                chunk.poll()
            chunk.ids |= {("local_id", axis): position[axis] for axis in range(3)}
            self._number_sub_group(linear(build, position, extents))
            self._enter(
                [build.binary("add", *pair) for pair in zip(origin, position, strict=True)], position, extents
            )
            yield

    def _phases(self, origin: list[Value], extents: list[Value]) -> None:
        """Runs every chunk up to its next barrier, again and again, while all agree on which that is."""
        chunk, build, storage = self._chunk, self._build, self._chunk.storage
        memory, least, most = (Variable(build, type) for type in ("ptr", STATE, STATE))
        if turns := Turns(build, storage, chunk.slow) if self._plan.yields else None:
            turns.start_group()
        before, header, done, chunk.turns = build.block, Block(), Block(), turns
        before.jump(header)
        build.block = header
        state = build.phi(STATE, {before: const(STATE, 0)})
        memory.set(storage.chunks)
        least.set(const(STATE, -1))
        most.set(const(STATE, 0))
        if turns:
            turns.start_round()
        with self._chunks(origin, extents):
            storage.chunk_memory = memory.get()
            reached = turns.run_chunk(state, self._resume) if turns else self._resume(state)
            storage.chunk_bytes = aligned(storage.chunk_bytes, 64)
            memory.set(build.advance(storage.chunk_memory, storage.chunk_bytes))
            least.set(build.binary("llvm.umin", least.get(), reached))
            most.set(build.binary("llvm.umax", most.get(), reached))
        if turns:
            is_repeated = turns.end_round()
            state.incoming[build.block] = state
            build.leave_if(is_repeated, header)
        following = chunk.agreed_state(least.get(), most.get())
        state.incoming[build.block] = following
        build.block.branch(build.compare("ne", following, 0), header, done)
        build.block = done

    def _resume(self, state: Value) -> Value:
        """Emits the chunk's code, which runs from a state to the next."""
        build, start, end = self._build, Block(), Block()
        build.block.jump(start)
        build.block = start
        with build.scope():
            self._emit_chunk(self._chunk)
        build.block.jump(end)
        build.block = end
        return cut_at_barriers(build, self._chunk.storage, start, state)
