"""What a chunk's code shares with its subroutines.

The kernel's function places all objects, those of subroutines too, which is right since none is recursive.
It keeps their addresses, and the chunk's position, in a table on its stack.
"""

from collections.abc import Hashable

from clq.compiler.analysis.intervals import Interval
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.slow_path import SlowPath
from clq.compiler.cpu.lowering.storage import LAUNCH, REPORT, Storage
from clq.compiler.ir.kernel import IDS, Kernel
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.values import Literal, Value

_TABLE, _FRAME = Literal("ptr", "%environment"), Literal("ptr", "%frame")
PARAMETERS = (LAUNCH, REPORT, _TABLE, _FRAME)  # the first of each subroutine
_WORD = Raw(8)

Ids = dict[tuple[str, int], Value]


class Environment:
    def __init__(self, kernel: Kernel, build: CodeBuilder, storage: Storage, slow: SlowPath) -> None:
        self._build, self._storage, self._slow = build, storage, slow
        callees = list(kernel.views())[1:]
        instrs = (instr for callee in callees for instr in callee.instructions())
        self._ids = list(dict.fromkeys((instr.op, instr.attr) for instr in instrs if instr.op in IDS))
        bases = storage.fixed_bases(target for callee in callees for target in callee.objects())
        keys: list[Hashable] = ["x", "chunk", *self._ids, *bases]
        self._offsets = {key: 8 * index for index, key in enumerate(keys)}
        self._intervals: dict[Hashable, Interval] = {}
        self._table = build.stack(8 * len(keys))
        with build.in_prologue():
            for target, base in bases.items():
                self._write(target, base)

    def _write(self, key: Hashable, value: Value) -> None:
        self._build.emit(
            "write", "void", (value, self._build.advance(self._table, self._offsets[key])), _WORD
        )

    def arguments(self, build: CodeBuilder, ids: Ids) -> list[Value]:
        """For `PARAMETERS`. The kernel notes its chunk at each call, since chunks take turns at barriers."""
        if build is not self._build:
            return list(PARAMETERS)
        self._write("x", self._slow.x)
        if self._storage.suspends:
            self._write("chunk", self._storage.chunk_memory)
        for key in self._ids:
            self._write(key, ids[key])
            self._intervals[key] = build.interval(ids[key])
        return [LAUNCH, REPORT, self._table, self._slow.frame]

    def enter(self, callee: Kernel, build: CodeBuilder) -> tuple[Storage, SlowPath, Ids]:
        """The same as the kernel has, for the code of a subroutine."""

        def read(key: Hashable, type: str = "ptr") -> Value:
            return build.read_once(type, build.advance(_TABLE, self._offsets[key]), _WORD)

        ids = {key: read(key, "i64") for key in self._ids}
        build.intervals |= {value: self._intervals[key] for key, value in ids.items()}
        bases = {target: read(target) for target in callee.objects() if target in self._offsets}
        storage = self._storage.seen_from(build, bases, read("chunk"))
        return storage, self._slow.seen_from(build, storage, _FRAME, read("x", "i64")), ids
