"""Gives the pointers of a kernel the bits of compiler/pointers.py, and follows them through the table.

A pointer that is found in the table has its row, counted from _FIRST_ROW, as its object. One that is found
nowhere has the null object, and all its bits as its offset, so that it can be stored again and reported.
"""

from collections.abc import Sequence
from functools import partial

from attrs import evolve

from clq.compiler import pointers
from clq.compiler.analysis.escapes import UNPACKS, pointers_escape
from clq.compiler.analysis.points_to import PointsTo, escaped_at_start
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import NOWHERE, Kernel, access_bytes, object_size, offset_limit
from clq.compiler.ir.memory import ACCESSES, NULL, OBJECT, Access, MemoryObject, Space
from clq.compiler.ir.rewrite import load_elements, rewrite
from clq.compiler.ir.values import FALSE, Block, Instr, Value, const
from clq.compiler.lowering import pointer_bits
from clq.compiler.pointers import ROW, PointerUse, Row

_FIRST_ROW = 1 << 16
_GLOBAL_SPACE = 1
_PROGRAM_REACH = 1 << pointers.TAG_SHIFT - 2


def name_pointers(kernel: Kernel, escape: bool | None = None) -> bool:
    """Only if they escape, which an earlier build of the kernel may have settled.

    Assumes that every buffer in the table outlasts the launch, and that the table does not change.
    """
    if not (pointers_escape(kernel) if escape is None else escape):
        return False
    kernel.pointers = PointerUse()
    # Another kernel may have left any constant's address in a buffer.
    kernel.constants = kernel.read_constants()
    kernel.escaped = list(dict.fromkeys([*kernel.escaped, *escaped_at_start(kernel)]))
    lowering = _Lowering(kernel)
    changes = [rewrite(function, kernel.words, lowering.rule) for function in kernel.bodies()]
    kernel.pointers = lowering.use
    kernel.disjoint &= not lowering.use.follows
    return any(changes)


def _trusted(description: str, position: int) -> MemoryObject:
    target = MemoryObject(Space.BUFFER, description, None, position=position)
    target.trusted = True
    return target


def _is_the_programs(target: MemoryObject) -> bool:
    return target.number >= pointers.FIRST_PROGRAM_NUMBER


def _within(build: Builder, number: Value, start: int, end: int) -> Value:
    return build.compare("ult", build.binary("sub", number, start), end - start)


def _clamped(build: Builder, offset: Value, reach: Value | int) -> Value:
    reach = const("i64", reach) if isinstance(reach, int) else reach
    least = build.binary("sub", const("i64", 0), reach)
    return build.binary("llvm.smin", build.binary("llvm.smax", offset, least), reach)


def _on(build: Builder, access: Instr, target: Value, offset: Value, marks: Access) -> list[Value]:
    if access.op == "load":
        return load_elements(build, access.type, (target, offset), marks, marks.count)
    result = build.emit(access.op, access.type, (target, offset, *access.args[2:]), marks)
    return [] if access.op == "store" else [result]


class _Lowering:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._points_to = kernel, PointsTo(kernel)
        self._trailer = pointers.trailer(kernel.signature)
        self._table = _trusted("the table of buffers", self._trailer.table)
        self._memory = _trusted("any buffer", self._trailer.memory)
        self._unpacked: dict[tuple[Builder, Value], Sequence[Value]] = {}  # a builder serves one block
        self.use = PointerUse(looks_up=any(map(self._is_unpack, kernel.instructions())))

    @staticmethod
    def _is_unpack(instr: Instr) -> bool:
        return instr.op in UNPACKS and instr.args[0].type == "i64"

    def rule(self, build: Builder, instr: Instr) -> list[Value] | None:
        op = instr.op
        if self._is_unpack(instr):
            if (key := (build, instr.args[0])) not in self._unpacked:
                self._unpacked[key] = self._unpack(build, instr.args[0])
            return [self._unpacked[key][UNPACKS.index(op)]]
        if op == "pointer.pack" and instr.type == "i64":
            return [self._pack(build, *instr.args)]
        if op not in (*ACCESSES, "pointer.key", "object.space") or not self._may_be_found(instr.args[0]):
            return None
        if op in ACCESSES:
            return list(self._access(build, instr))
        number, otherwise = instr.args[0], build.emit(op, instr.type, instr.args)
        found: Value = const("i32", _GLOBAL_SPACE)
        if op == "pointer.key":
            found = build.binary(
                "add", self._field(build, self._row(build, number), "address"), instr.args[1]
            )
        return [build.select(build.compare("uge", number, _FIRST_ROW), found, otherwise)]

    def _may_be_found(self, selector: Value) -> bool:
        return self.use.looks_up and self._points_to.is_unknown(selector)

    def _row(self, build: Builder, number: Value) -> Value:
        """The offset in the table. For any other object it is that of the first row, which is empty."""
        index = build.binary("llvm.usub.sat", number, _FIRST_ROW)
        return build.binary("mul", build.resize(index, "i64"), ROW.size)

    def _field(self, build: Builder, row: Value, name: str) -> Value:
        place = self._table, build.binary("add", row, 8 * Row._fields.index(name))
        return build.emit("load", "i64", place, Access(NOWHERE, checked=False, alignment=8))

    def _search(self, build: Builder, packed: Value) -> Value:
        """The index of the last row that starts at or below a pointer. All lanes take the same steps."""
        count = build.binary("udiv", object_size(build, self._table), ROW.size)
        before, loop, after = build.block, Block(), Block()
        before.jump(loop)
        build.block = loop
        first, left = build.phi("i64", {before: const("i64", 0)}), build.phi("i64", {before: count})
        build.emit("short", "void")
        half = build.binary("lshr", left, 1)
        middle = build.binary("add", first, half)
        low = self._field(build, build.binary("mul", middle, ROW.size), "low")
        found = first.incoming[loop] = build.select(build.compare("ule", low, packed), middle, first)
        rest = left.incoming[loop] = build.binary("sub", left, half)
        loop.branch(build.compare("ugt", rest, 1), loop, after)
        build.block = after
        return found

    def _unpack(self, build: Builder, packed: Value) -> Sequence[Value]:
        index = self._search(build, packed)
        low, span, name = (
            self._field(build, build.binary("mul", index, ROW.size), field)
            for field in ("low", "span", "name")
        )
        is_found = build.compare("ult", build.binary("sub", packed, low), span)
        row = build.binary("add", build.resize(index, OBJECT), _FIRST_ROW)
        found = (
            build.select(is_found, row, const(OBJECT, 0)),
            build.select(is_found, build.binary("sub", packed, name), packed),
        )
        if not self._points_to.escaped:
            return found
        number, offset = pointer_bits.object_of(build, packed), pointer_bits.offset_of(build, packed)
        is_own = _within(build, number, pointers.FIRST_NUMBER, pointers.FIRST_PROGRAM_NUMBER)
        if any(map(_is_the_programs, self._points_to.escaped)):
            rounded = build.binary("add", offset, 1 << pointers.TAG_SHIFT - 1)
            tag = build.binary("and", rounded, -1 << pointers.TAG_SHIFT)
            is_ours = build.binary(
                "or", build.compare("eq", tag, 0), build.compare("eq", tag, build.launch(self._trailer.tag))
            )
            is_ours = build.binary("and", is_ours, self._is_program_number(build, number))
            offset = build.select(is_ours, build.binary("sub", offset, tag), offset)
            is_own = build.binary("or", is_own, is_ours)
        return build.select(is_own, number, found[0]), build.select(is_own, offset, found[1])

    @staticmethod
    def _is_program_number(build: Builder, number: Value) -> Value:
        return _within(build, number, pointers.FIRST_PROGRAM_NUMBER, pointers.END_NUMBER)

    def _pack(self, build: Builder, number: Value, offset: Value) -> Value:
        targets, zero = self._points_to.of(number), const("i64", 0)
        start: Value = zero
        reach: Value = const("i64", pointers.REACH)
        if not all(each is NULL or self._kernel.is_named(each) for each in targets):
            start = build.emit("pointer.pack", "i64", (number, zero))
        if any(map(_is_the_programs, targets)):
            is_tagged = self._is_program_number(build, number)
            start = build.binary("add", start, build.select(is_tagged, build.launch(self._trailer.tag), zero))
            reach = build.select(is_tagged, const("i64", _PROGRAM_REACH), reach)
        for target in filter(self._kernel.is_named, targets):
            assert target.parameter is not None
            self.use = evolve(self.use, named=self.use.named | {target.parameter})
            name = build.launch(self._trailer.names + 8 * target.parameter)
            start = (
                name if len(targets) == 1 else build.select(build.compare("eq", number, target), name, start)
            )
        if self._may_be_found(number):
            name = self._field(build, self._row(build, number), "name")
            start = build.select(build.compare("uge", number, _FIRST_ROW), name, start)
        is_nowhere = build.compare("eq", number, 0) if NULL in targets else FALSE
        return build.select(is_nowhere, offset, build.binary("add", start, _clamped(build, offset, reach)))

    def _access(self, build: Builder, access: Instr) -> Sequence[Value]:
        self.use = evolve(self.use, follows=True, writes=self.use.writes or access.op != "load")
        number = access.args[0]
        if self._points_to.of(number) == [NULL]:
            return self._follow(build, access)
        is_own = _within(build, number, 1, _FIRST_ROW)
        as_before = partial(_on, build, access, number, access.args[1], access.attr)
        return build.either(is_own, as_before, partial(self._follow, build, access))

    def _follow(self, build: Builder, access: Instr) -> Sequence[Value]:
        """Checked even with -clq-unchecked, since a pointer that is found nowhere has no address."""
        number, offset = access.args[:2]
        row = self._row(build, number)
        size = self._field(build, row, "size" if access.op == "load" else "writable_size")
        address = self._field(build, row, "address")

        def touch() -> list[Value]:
            marks = evolve(access.attr, checked=False)
            return _on(build, access, self._memory, build.binary("add", address, offset), marks)

        def report() -> list[Value]:
            place = build.binary(
                "add", self._field(build, row, "label"), _clamped(build, offset, pointers.REACH)
            )
            place = build.select(build.compare("uge", number, _FIRST_ROW), place, offset)
            return _on(build, access, NULL, place, evolve(access.attr, checked=True, proven=False))

        is_inside = build.compare("ult", offset, offset_limit(build, size, access_bytes(access)))
        return build.either(is_inside, touch, report, likely=True)
