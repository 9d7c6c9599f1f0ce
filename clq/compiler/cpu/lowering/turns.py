"""Lets other work-items run while one waits: those of its group, and through native/waits.c other groups.

A work-item that has waited for a while *yields*. It suspends as at a barrier, with a state that says so, and
its group runs round after round of those that have yielded until all have reached a barrier or the end.
"""

from collections.abc import Callable
from functools import partial

from clq.compiler.cpu.lowering.barriers import STATE
from clq.compiler.cpu.lowering.builder import CodeBuilder, Variable
from clq.compiler.cpu.lowering.slow_path import SlowPath
from clq.compiler.cpu.lowering.storage import Storage
from clq.compiler.ir.memory import Awaited, Raw, Wait
from clq.compiler.ir.values import Value, const

# A *reason* is a site's number, with `enum awaited` above it and then these. See native/checks.c.
_KINDS = {Awaited.NOTHING: 0, Awaited.WORK: 0, Awaited.LOCK: 1, Awaited.FLAG: 1, Awaited.GROUPS: 2}
_KIND_SHIFT, _HAS_ENDED, _IS_ROUND = 28, 1 << 30, 1 << 31
_NO_REASON = const("i32", -1)
_PATIENCE = const("i32", 256)  # polls before the first yield, which outlast a short wait for another thread
_SLOT = Raw(8)


def reason_of(wait: Wait, site: int) -> int:
    kind = _KINDS[wait.awaited] if wait.is_global else 0
    return site | kind << _KIND_SHIFT | _HAS_ENDED * (wait.awaited is Awaited.NOTHING)


class Turns:
    """For a kernel that runs one work-item at a time. `WorkItemLoops` calls the last three in each round."""

    def __init__(self, build: CodeBuilder, storage: Storage, slow: SlowPath) -> None:
        self._build, self._storage, self._slow = build, storage, slow
        self._patience, self._reason = Variable(build, "i32"), Variable(build, "i32")
        self._is_repeated = Variable(build, "i1")
        self._slot = storage.reserve_in_chunk(8)  # of the chunk's own state

    def start_group(self) -> None:
        self._patience.set(_PATIENCE)
        self._is_repeated.set(const("i1", 0))

    def wait(self, reason: int) -> None:
        build = self._build
        patience = self._patience.get()
        has_run_out = build.compare("eq", patience, 0)
        if reason & _HAS_ENDED:
            build.either(has_run_out, partial(self._tell, const("i32", reason)), likely=False)
            self._patience.set(_PATIENCE)
            return
        self._patience.set(build.binary("llvm.usub.sat", patience, 1))

        def suspend() -> list[Value]:
            build.emit("barrier", "void", (), reason | _IS_ROUND)
            return []

        build.either(has_run_out, suspend, likely=False)
        build.epoch += 1

    def start_round(self) -> None:
        self._reason.set(_NO_REASON)

    def run_chunk(self, state: Value, run: Callable[[Value], Value]) -> Value:
        """`run` goes on from a state to the next. `state` is where all stood after the last barrier."""
        build = self._build
        slot, is_repeated = build.advance(self._storage.chunk_memory, self._slot), self._is_repeated.get()
        (own,) = build.either(
            is_repeated, lambda: [build.emit("read", STATE, (slot,), _SLOT)], lambda: [state]
        )
        has_turn = build.binary("or", build.negate(is_repeated), self._has_yielded(own))
        (reached,) = build.either(has_turn, lambda: [run(own)], lambda: [own])
        build.emit("write", "void", (reached, slot), _SLOT)
        reason = build.select(self._has_yielded(reached), build.resize(reached, "i32"), _NO_REASON)
        self._reason.set(build.binary("llvm.umin", self._reason.get(), reason))
        return reached

    def end_round(self) -> Value:
        """Whether to repeat it."""
        build, reason = self._build, self._reason.get()
        self._is_repeated.set(is_repeated := build.compare("ne", reason, _NO_REASON))
        build.either(is_repeated, partial(self._tell, reason))
        return is_repeated

    def _tell(self, reason: Value) -> list[Value]:
        self._slow.wait(reason)
        return []

    def _has_yielded(self, state: Value) -> Value:
        return self._build.compare("slt", self._build.resize(state, "i32"), 0)
