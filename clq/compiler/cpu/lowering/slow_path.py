"""Calls into devices/cpu/native/checks.c, for accesses that fail their inline bounds check.

Keeping that work out of line keeps a check to one comparison and a short cold block.
"""

import struct
from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from ctypes import Structure, c_int64, c_uint8, c_uint32, c_uint64, sizeof
from enum import IntEnum

from clq.compiler import abi
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.builder import CodeBuilder
from clq.compiler.cpu.lowering.storage import LAUNCH, REPORT, Storage
from clq.compiler.cpu.plan import Plan
from clq.compiler.cpu.target import is_x86
from clq.compiler.faults import Site
from clq.compiler.ir.kernel import Kernel, access_bytes
from clq.compiler.ir.memory import Raw, Space, accessed_type, target_of
from clq.compiler.ir.printer import constant_bytes
from clq.compiler.ir.values import Literal, Value, const, size_of

_MAX_LANES, _MAX_ACCESS_BYTES = 16, 16 * 8
_TABLE = Literal("ptr", "@sites")

# The attribute makes the callee save the vector registers, so that a hot loop need not.
_TRAMPOLINE = """
define internal void @slow.{name}(ptr captures(none) %frame, ptr {access} captures(none) %base, i64 %start,
    i32 %mask, i32 %site, i64 %x) noinline cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
    "no_caller_saved_registers" "disable-tail-calls"="true" "target-features"="{features}" #0 {{
  call void @clq_slow_access(ptr %frame, ptr %base, i64 %start, i32 %mask, i32 %site, i64 %x)
  ret void
}}"""


class Task(IntEnum):
    """`enum task`"""

    LOAD = 0
    STORE = 1
    CHECK = 2
    FAULT = 3
    WAIT = 4


class SiteRecord(Structure):
    """`struct site`, which its lanes' offsets follow."""

    _fields_ = (
        *((name, c_uint32) for name in ("number", "object")),
        *((name, c_int64) for name in ("size", "limit", "before")),
        *((name, c_uint32) for name in ("granule", "index_scale", "pack_x", "pack_y")),
        *((name, c_uint8) for name in ("task", "is_fatal", "element_size", "count", "offset_count")),
        *((name, c_uint8) for name in ("lanes_x", "width", "is_dense")),
    )


class Frame(Structure):
    """`struct frame`, on the kernel's stack."""

    _fields_ = (
        *((name, c_uint64) for name in ("report", "launch", "sites", "y", "z", "x", "columns", "rows")),
        ("offsets", c_int64 * _MAX_LANES),
        ("data", c_uint8 * (_MAX_LANES * _MAX_ACCESS_BYTES)),
    )


class SlowPath:
    """The calls of one function, and the table that describes each to the callee.

    The callee looks at each lane, so an inline test may fail where the access is in bounds after all.
    """

    def __init__(self, kernel: Kernel, plan: Plan, build: CodeBuilder, storage: Storage) -> None:
        self._kernel, self._plan, self._build, self._storage = kernel, plan, build, storage
        self._sites = bytearray()
        self._used: set[str] = set()
        self.frame = build.stack(sizeof(Frame))
        self.data = build.advance(self.frame, Frame.data.offset)  # a vector for each element of the access
        self.x: Value = const("i64", 0)  # the global index of the running chunk

    def seen_from(self, build: CodeBuilder, storage: Storage, frame: Value, x: Value) -> "SlowPath":
        """For a subroutine, which shares the kernel's frame and adds to its table."""
        seen = copy(self)
        seen._build, seen._storage, seen.frame, seen.x = build, storage, frame, x
        seen.data = build.advance(frame, Frame.data.offset)
        return seen

    def start_kernel(self) -> None:
        for pointer, field in (REPORT, Frame.report), (LAUNCH, Frame.launch), (_TABLE, Frame.sites):
            self._write(pointer, field.offset)

    def start_row(self, y: Value, z: Value) -> None:
        self._note(y=y, z=z)

    def start_flat_group(self, origin: Sequence[Value], extents: Sequence[Value]) -> None:
        """`x` then counts from the group's start, on through its rows."""
        self._note(x=origin[0], y=origin[1], z=origin[2], columns=extents[0], rows=extents[1])

    def _note(self, **fields: Value) -> None:
        for name, value in fields.items():
            with self._build.in_prologue() if self._build.is_invariant(value) else nullcontext():
                self._write(value, getattr(Frame, name).offset)

    def _write(self, value: Value, offset: int) -> None:
        self._build.emit("write", "void", (value, self._build.advance(self.frame, offset)), Raw(8))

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
        kernel, target, reads = self._kernel, target_of(access), access.op == "load"
        assert access_bytes(access) <= _MAX_ACCESS_BYTES
        if isinstance(offsets, Value):
            self._write(offsets, Frame.offsets.offset)
            offsets = ()
        element_size = size_of(accessed_type(access))
        dense = range(0, element_size * self._plan.width, element_size)
        size, limit = _size_and_limit(access)
        record = SiteRecord(
            number=kernel.access_site(access),
            object=target.number,
            size=size,
            limit=limit,
            before=-(target.position + abi.BYTES_BEFORE) if _may_read_parent(access) else 0,
            granule=self._storage.granule(target),
            index_scale=index_scale,
            task=Task.CHECK if not moves else Task.LOAD if reads else Task.STORE,
            is_fatal=not reads or kernel.options.strict,
            element_size=element_size,
            count=access.attr.count,
            is_dense=access.attr.count == 1 and list(offsets) == list(dense),
        )
        self._call(self._storage.base(target, pack), start, lanes, record, pack, offsets)

    def skipped(self, access: Value) -> list[Value]:
        """The results of an access at one offset, which `run` has just reported without moving it."""
        build, size = self._build, size_of(accessed_type(access))
        if not _may_read_parent(access):
            return [] if access.op == "store" else [const(access.type, 0)] * access.attr.count
        places = (build.advance(self.data, index * size) for index in range(access.attr.count))
        return [build.emit("read", access.type, (place,), Raw()) for place in places]

    def fault(self, site: Site | Value) -> None:
        """A fault of the chunk that is no access; `site` may be its number."""
        number = const("i64", self._kernel.site(site)) if isinstance(site, Site) else site
        self._call(LAUNCH, number, const("i32", 1), SiteRecord(task=Task.FAULT, is_fatal=True), 0, ())

    def wait(self, reason: Value) -> None:
        """Lets other groups run. See turns.py."""
        record = SiteRecord(task=Task.WAIT, is_fatal=True)
        self._call(LAUNCH, self._build.resize(reason, "i64"), const("i32", 1), record, 0, ())

    def _call(
        self, base: Value, start: Value, lanes: Value, record: SiteRecord, pack: int, offsets: Sequence[int]
    ) -> None:
        plan, at = self._plan, const("i32", len(self._sites))
        record.pack_x, record.pack_y, _ = plan.pack_origin(pack)
        record.lanes_x = 0 if plan.flat else plan.lanes[0]
        record.width, record.offset_count = plan.width, len(offsets)
        self._sites += bytes(record) + struct.pack(f"<{len(offsets)}q", *offsets)
        name = "write" if record.task == Task.STORE else "read"
        self._used.add(name)
        self._build.emit("effect", "void", (self.frame, base, start, lanes, at, self.x), f"slow.{name}")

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


def _may_read_parent(access: Value) -> bool:
    """See `abi.SUB_BUFFER`."""
    target = target_of(access)
    return access.op == "load" and target.space is Space.BUFFER and target.parameter is not None


def _size_and_limit(access: Value) -> tuple[int, int]:
    """The object's bytes, and those that the access may touch. Negative: its offset in the launch block."""
    target = target_of(access)
    size = -(target.position + 8) if target.size is None else target.size
    if not access.attr.checked:
        return size, (1 << 63) - 1
    if access.op != "load" and target.constant:
        return size, 0
    if access.op != "load" and target.space is Space.BUFFER and target.parameter is not None:
        return size, -(target.position + 16)
    return size, size
