"""Calls into devices/cpu/native/checks.c, for accesses that fail their quick test.

Keeping that work out of line keeps a check to one comparison and a short cold block.
"""

import struct
from collections.abc import Sequence
from contextlib import nullcontext
from enum import IntEnum

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.storage import LAUNCH, REPORT, Storage
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.target import is_x86
from clq.compiler.faults import Site
from clq.compiler.ir.kernel import Kernel
from clq.compiler.ir.memory import Raw, Space, accessed_type, target_of
from clq.compiler.ir.printer import constant_bytes
from clq.compiler.ir.values import Literal, Value, const, size_of

# `struct frame`
_ROW, _OFFSETS, _DATA = 24, 64, 192
_DATA_BYTES = 16 * 16 * 8
# `struct site`, which its lanes' offsets follow
_SITE = struct.Struct("<IIqqIIII8B")
_TABLE = Literal("ptr", "@sites")

# The attribute makes the callee save the vector registers, so that a hot loop need not.
_TRAMPOLINE = """
define internal void @slow.{name}(ptr captures(none) %frame, ptr {access} captures(none) %base, i64 %start,
    i32 %mask, i32 %site, i64 %x) noinline cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
    "no_caller_saved_registers" "disable-tail-calls"="true" "target-features"="{features}" #0 {{
  call void @clq_slow_access(ptr %frame, ptr %base, i64 %start, i32 %mask, i32 %site, i64 %x)
  ret void
}}"""


class _Task(IntEnum):
    LOAD = 0
    STORE = 1
    CHECK = 2
    FAULT = 3


class SlowPath:
    def __init__(self, kernel: Kernel, plan: Plan, build: CodeBuilder, storage: Storage) -> None:
        self._kernel, self._plan, self._build, self._storage = kernel, plan, build, storage
        self._sites = bytearray()
        self._used: set[str] = set()
        self._frame = build.stack(_DATA + _DATA_BYTES)
        self.data = build.advance(self._frame, _DATA)  # a vector for each element of the access
        self.x: Value = const("i64", 0)  # the global index of the running chunk

    def start_kernel(self) -> None:
        for index, pointer in enumerate((REPORT, LAUNCH, _TABLE)):
            self._write(pointer, 8 * index)

    def start_row(self, y: Value, z: Value) -> None:
        for value, offset in (y, _ROW), (z, _ROW + 8):
            with self._build.in_prologue() if self._build.is_invariant(value) else nullcontext():
                self._write(value, offset)

    def _write(self, value: Value, offset: int) -> None:
        self._build.emit("write", "void", (value, self._build.advance(self._frame, offset)), Raw(8))

    def run(
        self,
        access: Value,
        pack: int,
        start: Value,
        offsets: Sequence[int] | Value,
        lanes: Value,
        *,
        moves: bool,
        index_scale: int = 0,
    ) -> None:
        """Reports each of `lanes` whose `start` + offset is outside. `moves` does the others' access."""
        kernel, target = self._kernel, target_of(access)
        reads = access.op == "load"
        size = (
            -(target.position + 8) if target.size is None else target.size
        )  # negative: where in the launch block
        limit = size
        if not access.attr.checked:
            limit = (1 << 63) - 1
        elif not reads and target.constant:
            limit = 0
        elif not reads and target.space is Space.BUFFER and target.parameter is not None:
            limit = size - 8
        if isinstance(offsets, Value):
            self._write(offsets, _OFFSETS)
        table = () if isinstance(offsets, Value) else offsets
        task = _Task.CHECK if not moves else _Task.LOAD if reads else _Task.STORE
        site = self._add(
            (
                kernel.access_site(access),
                target.number,
                size,
                limit,
                self._storage.granule(target),
                index_scale,
            ),
            pack,
            (
                task,
                not reads or kernel.options.strict,
                size_of(accessed_type(access)),
                access.attr.count,
                len(table),
            ),
            table,
        )
        self._call(
            "write" if task is _Task.STORE else "read", self._storage.base(target, pack), start, lanes, site
        )

    def fault(self, site: Site | Value, pack: int = 0, lanes: Value | None = None) -> None:
        """A fault that is no access; `site` may be its number."""
        number = const("i64", self._kernel.site(site)) if isinstance(site, Site) else site
        entry = self._add((0, 0, 0, 0, 0, 0), pack, (_Task.FAULT, True, 0, 0, 0), ())
        self._call("read", LAUNCH, number, lanes or const("i32", 1), entry)

    def _add(self, head: tuple[int, ...], pack: int, flags: tuple[int, ...], offsets: Sequence[int]) -> int:
        plan, start = self._plan, len(self._sites)
        is_dense = list(offsets) == [lane * flags[2] for lane in range(plan.width)] and flags[3] == 1
        self._sites += _SITE.pack(
            *head, *plan.pack_origin(pack)[:2], *flags, plan.lanes[0], plan.width, is_dense
        )
        self._sites += struct.pack(f"<{len(offsets)}q", *offsets)
        return start

    def _call(self, name: str, base: Value, start: Value, lanes: Value, site: int) -> None:
        self._used.add(name)
        self._build.emit(
            "effect", "void", (self._frame, base, start, lanes, const("i32", site), self.x), f"slow.{name}"
        )

    def definitions(self, target: CpuTarget) -> list[str]:
        # A vzeroupper on return would wipe the registers that it has just restored.
        features = f"{target.features},-vzeroupper".lstrip(",") if is_x86(target) else target.features
        return [
            constant_bytes(_TABLE.text, bytes(self._sites)),
            "declare void @clq_slow_access(ptr, ptr, i64, i32, i32, i64) nounwind",
            *(
                _TRAMPOLINE.format(name=name, features=features, access="readonly" * (name == "read"))
                for name in sorted(self._used)
            ),
        ]
