"""Translates one call of an LLVM function in place: vectors become scalars, and pointers pairs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from clq.compiler.faults import Place
from clq.compiler.ir import arithmetic
from clq.compiler.ir.memory import Access, Fence, MemoryObject, Order, Space
from clq.compiler.ir.values import Block, Const, Phi, Value, const
from clq.compiler.llvm_text.lines import Line
from clq.compiler.reader import defined
from clq.compiler.reader.bodies import Body
from clq.compiler.reader.cursor import Cursor
from clq.compiler.reader.globals import describe_layout, source_name
from clq.compiler.reader.operands import POINTER_CASTS, Operands, Parts, convert_bits, unpack_pointer, zeros
from clq.compiler.reader.primitives import Call
from clq.compiler.reader.types import Type
from clq.compiler.targets import MAX_ZEROED_BYTES
from clq.errors import BuildError

if TYPE_CHECKING:
    from clq.compiler.reader.linker import Linker

_BINARY = ("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor")
_ON_FLOATS = ("fadd", "fsub", "fmul", "fdiv", "frem")
_CASTS = ("zext", "sext", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")


def refusal(place: Place, message: str) -> BuildError:
    return BuildError(f"{place}: error: {message}")


def _in_dominance_order(blocks: dict[str, list[Line]]) -> list[str]:
    """Any order in which each block comes after one of its predecessors puts definitions before uses."""
    order = [next(iter(blocks))]
    seen = set(order)
    for label in order:
        for succ in blocks[label][-1].successors():
            if succ not in seen:
                seen.add(succ)
                order.append(succ)
    return order


class Inliner:
    def __init__(self, linker: Linker, body: Body, caller: Place) -> None:
        self.linker, self.body, self.caller = linker, body, caller
        self.build = linker.build
        self.operands = Operands(self.build, linker.globals_of(body.owner).find)
        self.line = Line("", [], "")
        self.label = ""
        self.blocks: dict[str, Block] = {}
        self.edges: dict[tuple[str, str], list[Block]] = {}
        self.phis: list[tuple[str, Cursor, Type, list[Phi]]] = []
        self.returns: dict[Block, Parts] = {}
        self.result, self.parameters = body.result, body.parameters

    def inline(self, args: list[Parts]) -> Parts:
        build = self.build
        for (name, _, copied), arg in zip(self.parameters, args, strict=True):
            self.operands.named[name] = self._private_copy(name, copied, arg) if copied else arg
        order = _in_dominance_order(self.body.blocks)
        self.blocks = {label: Block() for label in order[1:]} | {order[0]: build.block}
        for label in order:
            self.label, build.block = label, self.blocks[label]
            for line in self.body.blocks[label]:
                self._translate(line)
        self._connect_phis()
        return self._join_returns()

    def _translate(self, line: Line) -> None:
        self.line = line
        tokens, named, registers = line.tokens, self.operands.named, self.body.registers
        op = tokens[0]
        if op == "load" and tokens[-4] in registers:
            named[line.result] = named[tokens[-4]]
            return
        if op == "store" and tokens[-4] in registers:
            named[tokens[-4]] = self.operands.typed(Cursor(tokens, self.body.owner.types, 1))[1]
            return
        if line.result in registers:
            return
        if op not in _HANDLERS:
            raise refusal(self.place(), f"this needs the instruction '{op}', which clq does not support")
        named[line.result] = _HANDLERS[op](self, Cursor(tokens, self.body.owner.types, 1))

    def place(self) -> Place:
        """The library has no lines of its own, so its caller gets the blame."""
        return self.body.owner.module.place(self.line.debug) or self.caller

    def _access(self, *, count: int = 1, words: list[str] | None = None, operation: str = "") -> Access:
        tokens, words = self.line.tokens, words or []
        alignment = int(tokens[tokens.index("align") + 1]) if "align" in tokens else 1
        checked = self.linker.checked
        order = Order.SEQ_CST if operation or "atomic" in words else None
        return Access(self.place(), count, operation, "volatile" in words, order, checked, alignment)

    def _private(self, name: str, type: Type) -> Parts:
        target = MemoryObject(Space.PRIVATE, f"the private variable '{source_name(name)}'", type.size)
        return [describe_layout(target, type), const("i64", 0)]

    def _private_copy(self, name: str, type: Type, source: Parts) -> Parts:
        copy = self._private(name, type)
        access = Access(self.caller, checked=self.linker.checked, alignment=type.align)
        self.build.emit("copy", "void", (*copy, *source, const("i64", type.size)), access)
        return copy

    def _connect_phis(self) -> None:
        for label, cursor, type, phis in self.phis:
            while cursor.accept("["):
                start = cursor.at
                while not (cursor.tokens[cursor.at][0] == "%" and cursor.tokens[cursor.at + 1] == "]"):
                    cursor.at += 1
                for pred in self.edges.get((cursor.take(), label), ()):
                    self.build.block = pred
                    parts = self.operands.value(Cursor(cursor.tokens, cursor.table, start), type)
                    for phi, part in zip(phis, parts, strict=True):
                        phi.incoming[pred] = part
                cursor.at += 2

    def _join_returns(self) -> Parts:
        if len(self.returns) == 1:
            ((self.build.block, parts),) = self.returns.items()
            return parts
        self.build.block = Block()
        for block in self.returns:
            block.jump(self.build.block)
        columns = zip(*self.returns.values(), strict=True)
        return [
            self.build.merge(dict(zip(self.returns, column, strict=True))) for column in columns
        ] or zeros(self.result)

    def _edge_to(self, label: str) -> Block:
        self.edges.setdefault((self.label, label), []).append(self.build.block)
        return self.blocks[label]

    def br(self, cursor: Cursor) -> Parts:
        targets = [self._edge_to(label) for label in self.line.successors()]
        if len(targets) == 1:
            self.build.block.jump(targets[0])
        else:
            likely = self.body.owner.likely(self.line.debug)
            self.build.block.branch(self.operands.typed(cursor)[1][0], targets[0], targets[1], likely)
        return []

    def switch(self, cursor: Cursor) -> Parts:
        build = self.build
        (value,) = self.operands.typed(cursor)[1]
        default = cursor.tokens[cursor.at + 1]
        cursor.at += 3
        while not cursor.accept("]"):
            (case,) = self.operands.typed(cursor)[1]
            cursor.take()
            rest = Block()
            build.block.branch(build.compare("eq", value, case), self._edge_to(cursor.take()), rest)
            build.block = rest
        build.block.jump(self._edge_to(default))
        return []

    def ret(self, cursor: Cursor) -> Parts:
        given = cursor.peek() not in ("", "void")
        self.returns[self.build.block] = self.operands.typed(cursor)[1] if given else zeros(self.result)
        return []

    def phi(self, cursor: Cursor) -> Parts:
        cursor.words()
        type = cursor.type()
        phis = [self.build.phi(part, {}) for part in type.parts]
        self.phis.append((self.label, cursor, type, phis))
        return list(phis)

    def _pair(self, cursor: Cursor) -> tuple[Type, Parts, Parts]:
        type, left = self.operands.typed(cursor)
        return type, left, self.operands.value(cursor, type)

    def binary(self, cursor: Cursor) -> Parts:
        op = cursor.tokens[0]
        cursor.words()
        _, left, right = self._pair(cursor)
        apply = partial(arithmetic.divide, self.build) if op in arithmetic.DIVISIONS else self.build.binary
        if op in ("shl", "lshr", "ashr"):
            apply = partial(defined.shift, self.build)
        return [apply(op, a, b) for a, b in zip(left, right, strict=True)]

    def fneg(self, cursor: Cursor) -> Parts:
        cursor.words()
        return [self.build.emit("fneg", part.type, (part,)) for part in self.operands.typed(cursor)[1]]

    def freeze(self, cursor: Cursor) -> Parts:
        return self.operands.typed(cursor)[1]

    def compare(self, cursor: Cursor) -> Parts:
        test = cursor.words()[-1]
        type, left, right = self._pair(cursor)
        if type.is_pointer:
            left, right = ([self.build.emit("pointer.key", "i64", side)] for side in (left, right))
        return [self.build.emit(cursor.tokens[0], "i1", pair, test) for pair in zip(left, right, strict=True)]

    def cast(self, cursor: Cursor) -> Parts:
        op, build = cursor.tokens[0], self.build
        cursor.words()
        source, parts = self.operands.typed(cursor)
        cursor.take()
        result = cursor.type()
        if op in POINTER_CASTS:
            return convert_bits(build, op, parts, source, result)
        type = result.parts[0]
        if op in ("fptosi", "fptoui"):
            return [defined.float_to_integer(build, op, part, type) for part in parts]
        if (parts[0].type, type) == ("double", "half"):
            return [arithmetic.double_to_half(build, part) for part in parts]
        return [build.cast(op, part, type) for part in parts]

    def select(self, cursor: Cursor) -> Parts:
        cursor.words()
        conditions, yes, no = (self.operands.typed(cursor)[1] for _ in range(3))
        conditions = conditions * (len(yes) // len(conditions))
        return [self.build.select(*triple) for triple in zip(conditions, yes, no, strict=True)]

    def extractelement(self, cursor: Cursor) -> Parts:
        parts, (index,) = (self.operands.typed(cursor)[1] for _ in range(2))
        if isinstance(index, Const) and index.value < len(parts):
            return [parts[index.value]]
        return [arithmetic.choose(self.build, index, parts, const(parts[0].type, 0))]

    def insertelement(self, cursor: Cursor) -> Parts:
        parts, (new,), (index,) = (self.operands.typed(cursor)[1] for _ in range(3))
        return self._inserted(parts, new, index)

    def _inserted(self, parts: Parts, new: Value, index: Value) -> Parts:
        build, index = self.build, self.build.resize(index, "i64")
        return [build.select(build.compare("eq", index, lane), new, part) for lane, part in enumerate(parts)]

    def shufflevector(self, cursor: Cursor) -> Parts:
        left, right, lanes = (self.operands.typed(cursor)[1] for _ in range(3))
        return [(left + right)[lane.value] for lane in lanes if isinstance(lane, Const)]

    @staticmethod
    def _member(cursor: Cursor, type: Type) -> slice:
        start = 0
        for index in map(int, cursor.tokens[cursor.at :: 2]):
            members = type.members()
            start += sum(len(member.parts) for _, member in members[:index])
            type = members[index][1]
        return slice(start, start + len(type.parts))

    def extractvalue(self, cursor: Cursor) -> Parts:
        type, parts = self.operands.typed(cursor)
        return parts[self._member(cursor, type)]

    def insertvalue(self, cursor: Cursor) -> Parts:
        (type, parts), (_, member) = self.operands.typed(cursor), self.operands.typed(cursor)
        where = self._member(cursor, type)
        return parts[: where.start] + member + parts[where.stop :]

    def alloca(self, cursor: Cursor) -> Parts:
        type = cursor.type()
        if cursor.accept(",") and cursor.peek() != "align":
            raise refusal(self.place(), "private memory of a size that is not constant is not supported")
        pointer = self._private(self.line.result, type)
        if type.size > MAX_ZEROED_BYTES:
            access = Access(self.caller, checked=False, proven=True, alignment=type.align)
            self.build.emit("fill", "void", (*pointer, const("i8", 0), const("i64", type.size)), access)
        return pointer

    def getelementptr(self, cursor: Cursor) -> Parts:
        cursor.words()
        return self.operands.element_pointer(cursor)

    def _moved(self, pointer: Parts, offset: Value | int) -> Parts:
        return [pointer[0], self.build.binary("add", pointer[1], offset)]

    def load(self, cursor: Cursor) -> Parts:
        words, type = cursor.words(), cursor.type()
        cursor.take()
        pointer = self.operands.typed(cursor)[1]
        return self._load(pointer, type, words)

    def _load(self, pointer: Parts, type: Type, words: list[str]) -> Parts:
        build = self.build
        if type.is_vector:
            whole = build.emit("load", type.parts[0], pointer, self._access(count=type.count, words=words))
            return (
                [build.emit("part", whole.type, (whole,), lane) for lane in range(type.count)]
                if type.count > 1
                else [whole]
            )
        if type.scalar:
            value = build.emit("load", type.scalar, pointer, self._access(words=words))
            return unpack_pointer(build, value) if type.is_pointer else [value]
        return [
            part
            for offset, member in type.members()
            for part in self._load(self._moved(pointer, offset), member, words)
        ]

    def store(self, cursor: Cursor) -> Parts:
        words = cursor.words()
        (type, parts), (_, pointer) = self.operands.typed(cursor), self.operands.typed(cursor)
        self._store(pointer, type, parts, words)
        return []

    def storeelement(self, cursor: Cursor) -> Parts:
        """An index outside the vector stores nothing."""
        build, words, type = self.build, cursor.words(), cursor.type()
        cursor.take()
        (_, pointer), (element, new), (_, (index,)) = (self.operands.typed(cursor) for _ in range(3))
        target = pointer[0]
        if (
            isinstance(target, MemoryObject)
            and target.space is Space.PRIVATE
            and not isinstance(index, Const)
        ):
            # Nobody shares it, and at a constant offset it can stay in registers.
            self._store(pointer, type, self._inserted(self._load(pointer, type, words), new[0], index), words)
            return []

        def store() -> Parts:
            offset = build.binary("mul", build.resize(index, "i64"), element.size)
            self._store(self._moved(pointer, offset), element, new, words)
            return []

        build.either(build.compare("ult", build.resize(index, "i64"), type.count), store)
        return []

    def storeshuffle(self, cursor: Cursor) -> Parts:
        words, type = cursor.words(), cursor.type()
        cursor.take()
        pointer, new, mask = (self.operands.typed(cursor)[1] for _ in range(3))
        for (offset, element), lane in zip(type.members(), mask, strict=True):
            if isinstance(lane, Const) and lane.value >= type.count:
                self._store(self._moved(pointer, offset), element, [new[lane.value - type.count]], words)
        return []

    def _store(self, pointer: Parts, type: Type, parts: Parts, words: list[str]) -> None:
        if type.is_pointer:
            parts = [self.build.emit("pointer.pack", type.scalar, parts)]
        if type.scalar or type.is_vector:
            self.build.emit("store", "void", (*pointer, *parts), self._access(count=len(parts), words=words))
            return
        start = 0
        for offset, member in type.members():
            self._store(self._moved(pointer, offset), member, parts[start : start + len(member.parts)], words)
            start += len(member.parts)

    def atomic(self, cursor: Cursor) -> Parts:
        words = cursor.words()
        swaps = cursor.tokens[0] == "cmpxchg"
        operands = [part for _ in range(2 + swaps) for part in self.operands.typed(cursor)[1]]
        access = self._access(operation="cmpxchg" if swaps else words[-1])
        old = self.build.emit("atomic", operands[2].type, operands, access)
        return [old, self.build.compare("eq", old, operands[2])] if swaps else [old]

    def fence(self, cursor: Cursor) -> Parts:
        self.build.emit("fence", "void", (), Fence())
        return []

    def call(self, cursor: Cursor) -> Parts:
        cursor.words()
        result = cursor.type()
        cursor.skip_parentheses()
        callee = cursor.take()
        if callee[0] != "@":
            what = "inline assembly" if callee == "asm" else "a call through a pointer"
            raise refusal(self.place(), f"{what} is not supported")
        if callee.startswith("@llvm.experimental.noalias"):
            return []
        cursor.take()
        types, args = [], []
        while not cursor.accept(")"):
            types.append(cursor.type())
            while not Operands.starts_value(cursor.peek()):
                cursor.at += 1 + (cursor.peek() == "align")
                cursor.skip_parentheses()
            args.append(self.operands.value(cursor, types[-1]))
        return self.linker.call(
            self.body.owner, callee[1:], Call(self.build, result, types, args, self._access)
        )


_HANDLERS: dict[str, Callable[[Inliner, Cursor], list[Value]]] = {
    **dict.fromkeys((*_BINARY, *_ON_FLOATS, *arithmetic.DIVISIONS), Inliner.binary),
    **dict.fromkeys((*_CASTS, *POINTER_CASTS), Inliner.cast),
    **dict.fromkeys(("icmp", "fcmp"), Inliner.compare),
    **dict.fromkeys(("atomicrmw", "cmpxchg"), Inliner.atomic),
    **dict.fromkeys(("call", "tail", "notail", "musttail"), Inliner.call),
    **dict.fromkeys(("ret", "unreachable"), Inliner.ret),
    **{
        handler.__name__: handler
        for handler in (
            *(Inliner.br, Inliner.switch, Inliner.phi, Inliner.fneg, Inliner.freeze, Inliner.select),
            *(Inliner.extractelement, Inliner.insertelement, Inliner.shufflevector),
            *(Inliner.extractvalue, Inliner.insertvalue, Inliner.getelementptr),
            *(Inliner.alloca, Inliner.load, Inliner.store, Inliner.fence),
            *(Inliner.storeelement, Inliner.storeshuffle),
        )
    },
}
