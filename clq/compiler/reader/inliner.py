"""Translates one call of an LLVM function in place: vectors become scalars, and pointers pairs.

The text is taken to be valid LLVM, as clang or LLVM prints it. Every instruction is listed at the end of this
file, or refused. None is dropped, moved or assumed to be free of undefined behaviour; see `defined.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve

from clq.compiler import library
from clq.compiler.faults import Place
from clq.compiler.ir import arithmetic
from clq.compiler.ir.memory import Access, Fence, Fenced, MemoryObject, Space
from clq.compiler.ir.values import Block, Const, Phi, Value, bits, const
from clq.compiler.llvm_text.lines import Line
from clq.compiler.reader import accesses, defined, intrinsics, synchronization
from clq.compiler.reader.bodies import Body
from clq.compiler.reader.calls import Call
from clq.compiler.reader.checks import RETURNED, Checks
from clq.compiler.reader.cursor import Cursor
from clq.compiler.reader.errors import Unsupported, refusal
from clq.compiler.reader.globals import describe_layout, private_name
from clq.compiler.reader.operands import POINTER_CASTS, Operands, Parts, Step, convert_bits, zeros
from clq.compiler.reader.padding import Padded, has_padding
from clq.compiler.reader.types import Type
from clq.compiler.targets import MAX_ZEROED_BYTES

if TYPE_CHECKING:
    from clq.compiler.reader.linker import Linker

_SHIFTS = ("shl", "lshr", "ashr")
_BINARY = ("add", "sub", "mul", "and", "or", "xor", "fadd", "fsub", "fmul", "fdiv", "frem", *_SHIFTS)
_CASTS = ("zext", "sext", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")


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


def _accesses_memory(tokens: list[str]) -> bool:
    return tokens[0].startswith(("load", "store")) or _is_bulk(tokens)


def _is_bulk(tokens: list[str]) -> bool:
    return len(tokens) > 2 and tokens[2].startswith("@llvm.mem")


class Inliner:
    """One call, or a subroutine for all its calls. Its private variables are static: nothing is recursive."""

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
        self.checks = Checks(self) if linker.kernel.options.sanitize and not body.owner.is_library else None

    def inline(self, args: list[Parts]) -> Parts:
        build = self.build
        for (name, _, copied), arg in zip(self.parameters, args, strict=True):
            self.operands.named[name] = self._private_copy(name, copied, arg, self.caller) if copied else arg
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
        if line.result in registers:
            return
        try:
            if op not in _HANDLERS:
                raise Unsupported(f"this needs the instruction '{op}', which clq does not support")
            if self.checks and _accesses_memory(tokens):
                self.checks.access(tokens)
            named[line.result] = _HANDLERS[op](self, Cursor(tokens, self.body.owner.types, 1))
        except Unsupported as error:
            raise refusal(self.place(), str(error)) from None

    def place(self) -> Place:
        """The library has no lines of its own, so its caller gets the blame."""
        return self.body.owner.module.place(self.line.debug) or self.caller

    def _access(self) -> Access:
        """The marks of the current line. A copy has an alignment for each of its pointers."""
        tokens = self.line.tokens
        alignment = min(
            (int(tokens[at + 1]) for at, token in enumerate(tokens) if token == "align"), default=1
        )
        access = Access(
            self.place(), volatile="volatile" in tokens, checked=self.linker.checked, alignment=alignment
        )
        if tokens[0] in ("atomicrmw", "cmpxchg") or tokens[1] == "atomic":
            order, scope = synchronization.of_instruction(tokens)
            return evolve(access, order=order, scope=scope)
        return evolve(access, is_bulk=True) if self.checks and _is_bulk(tokens) else access

    def _builtin(self, symbol: str, args: list[Value]) -> Value:
        return self.linker.call_builtin(symbol, args, self._access)

    def _private(self, name: str, type: Type) -> Parts:
        target = MemoryObject(Space.PRIVATE, private_name(name), type.size)
        return [describe_layout(target, type), const("i64", 0)]

    def _private_copy(self, name: str, type: Type, source: Parts, place: Place) -> Parts:
        copy = self._private(name, type)
        self._copy(copy, source, type.size, place)
        return copy

    def _copy(self, target: Parts, source: Parts, size: int, place: Place) -> None:
        """Either may be a member of a packed struct, so no alignment is promised."""
        access = Access(place, checked=self.linker.checked)
        self.build.emit("copy", "void", (*target, *source, const("i64", size)), access)

    def _connect_phis(self) -> None:
        """Last, when all values are known. An edge out of unreachable code is left out."""
        for label, cursor, type, phis in self.phis:
            while cursor.accept("["):
                start = cursor.at
                cursor.skip_operand()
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
            (condition,) = self.operands.typed(cursor)[1]
            if self.checks:
                self.checks.branch(condition)
            self.build.block.branch(condition, targets[0], targets[1], likely)
        return []

    def switch(self, cursor: Cursor) -> Parts:
        build = self.build
        (value,) = self.operands.typed(cursor)[1]
        if self.checks:
            self.checks.branch(value)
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
        """Also `unreachable`, which returns zero."""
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
        apply: Callable[[str, Value, Value], Value] = self.build.binary
        if op in arithmetic.DIVISIONS:
            if self.checks:
                self.checks.division(right)
            apply = partial(defined.divide, self.build, self._builtin)
        elif op in _SHIFTS:
            apply = partial(defined.shift, self.build)
        elif op == "frem":
            fmod = library.overload("fmod", [left[0].type] * 2)
            return [self._builtin(fmod, [a, b]) for a, b in zip(left, right, strict=True)]
        return [apply(op, a, b) for a, b in zip(left, right, strict=True)]

    def fneg(self, cursor: Cursor) -> Parts:
        cursor.words()
        return [self.build.emit("fneg", part.type, (part,)) for part in self.operands.typed(cursor)[1]]

    def freeze(self, cursor: Cursor) -> Parts:
        """Nothing is poison, so there is nothing to freeze."""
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
            return [defined.float_to_integer(build, self._builtin, op, part, type) for part in parts]
        if op in ("sitofp", "uitofp"):
            return [defined.integer_to_float(build, self._builtin, op, part, type) for part in parts]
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
        index = self.build.resize(index, "i64")
        if self.checks:
            self.checks.pick(cursor.tokens, index)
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
    def _member(type: Type, index: int) -> slice:
        members = type.members()
        start = sum(len(member.parts) for _, member in members[:index])
        return slice(start, start + len(members[index][1].parts))

    def extractvalue(self, cursor: Cursor) -> Parts:
        type, parts = self.operands.typed(cursor)
        for index in map(int, cursor.tokens[cursor.at :: 2]):
            inner = parts[self._member(type, index)]
            parts = parts.member(self.build, type, index, inner) if isinstance(parts, Padded) else inner
            type = type.members()[index][1]
        return parts

    def insertvalue(self, cursor: Cursor) -> Parts:
        (type, parts), (_, member), start = self.operands.typed(cursor), self.operands.typed(cursor), 0
        for index in map(int, cursor.tokens[cursor.at :: 2]):
            start, type = start + self._member(type, index).start, type.members()[index][1]
        return parts[:start] + member + parts[start + len(member) :]

    def alloca(self, cursor: Cursor) -> Parts:
        type = cursor.type()
        if cursor.accept(",") and cursor.peek() != "align":
            raise Unsupported("private memory of a size that is not constant is not supported")
        pointer = self._private(self.line.result, type)
        name = self.line.result
        if type.size > MAX_ZEROED_BYTES or name in self.body.skipped or (self.checks and name == RETURNED):
            access = Access(self.caller, checked=False, proven=True, alignment=type.align)
            zero = self.checks.start_of(name) if self.checks else const("i8", 0)
            self.build.emit("fill", "void", (*pointer, zero, const("i64", type.size)), access)
        return pointer

    def getelementptr(self, cursor: Cursor) -> Parts:
        cursor.words()
        if not self.checks:
            return self.operands.element_pointer(cursor)
        steps: list[Step] = []
        pointer = self.operands.element_pointer(cursor, steps)
        self.checks.note_element(self.line, pointer[0], steps)
        return pointer

    def load(self, cursor: Cursor) -> Parts:
        cursor.words()
        type = cursor.type()
        cursor.take()
        pointer = self.operands.typed(cursor)[1]
        parts = accesses.load(self.build, pointer, type, self._access())
        if self.checks and type.is_vector:
            self.checks.note_load(self.line.result, pointer, parts)
        if self.body.owner.passes_unions_in_registers and has_padding(type):
            return Padded(parts, self._private_copy(self.line.result, type, pointer, self.place()), type.size)
        return parts

    def store(self, cursor: Cursor) -> Parts:
        cursor.words()
        type, parts = self.operands.typed(cursor)
        if self.checks and self.line.is_auto_init:
            parts = self.checks.declared(parts, cursor.tokens[-4])
        if cursor.tokens[-4] in self.body.registers:
            self.operands.named[cursor.tokens[-4]] = parts
        elif isinstance(parts, Padded):
            self._copy(self.operands.typed(cursor)[1], parts.pointer, parts.size, self.place())
        else:
            accesses.store(self.build, self.operands.typed(cursor)[1], type, parts, self._access())
        return []

    def storeelement(self, cursor: Cursor) -> Parts:
        """An index outside the vector stores nothing."""
        cursor.words()
        build, type, access = self.build, cursor.type(), self._access()
        cursor.take()
        (_, pointer), (element, new), (_, (index,)) = (self.operands.typed(cursor) for _ in range(3))
        target, index = pointer[0], build.resize(index, "i64")
        if (
            isinstance(target, MemoryObject)
            and target.space is Space.PRIVATE
            and not isinstance(index, Const)
        ):
            # Nobody shares it, and at a constant offset it can stay in registers.
            whole = self._inserted(accesses.load(build, pointer, type, access), new[0], index)
            accesses.store(build, pointer, type, whole, access)
            return []

        def store() -> Parts:
            place = accesses.moved(build, pointer, build.binary("mul", index, element.size))
            accesses.store(build, place, element, new, access)
            return []

        build.either(build.compare("ult", index, type.count), store)
        return []

    def storeshuffle(self, cursor: Cursor) -> Parts:
        cursor.words()
        build, type, access = self.build, cursor.type(), self._access()
        cursor.take()
        pointer, new, mask = (self.operands.typed(cursor)[1] for _ in range(3))
        for (offset, element), lane in zip(type.members(), mask, strict=True):
            if isinstance(lane, Const) and lane.value >= type.count:
                place = accesses.moved(build, pointer, offset)
                accesses.store(build, place, element, [new[lane.value - type.count]], access)
        return []

    def atomic(self, cursor: Cursor) -> Parts:
        """A weak `cmpxchg` never fails for nothing."""
        build, words, swaps = self.build, cursor.words(), cursor.tokens[0] == "cmpxchg"
        pointer, values = self.operands.typed(cursor)[1], []
        for _ in range(1 + swaps):
            type, parts = self.operands.typed(cursor)
            if not type.scalar or bits(type.scalar) > 64:
                raise Unsupported("an atomic update of a vector, or of more than 8 bytes, is not supported")
            values += accesses.to_words(build, parts, type)
        access = evolve(self._access(), operation="cmpxchg" if swaps else words[-1], volatile=False)
        old = build.emit("atomic", type.scalar, (*pointer, *values), access)
        return accesses.from_words(build, [old], type) + (
            [build.compare("eq", old, values[0])] if swaps else []
        )

    def fence(self, cursor: Cursor) -> Parts:
        self.build.emit(
            "fence", "void", (), Fence(Fenced.ALL, *synchronization.of_instruction(cursor.tokens))
        )
        return []

    def call(self, cursor: Cursor) -> Parts:
        cursor.words()
        result = cursor.type()
        cursor.skip_parentheses()
        callee = cursor.take()
        if callee[0] != "@":
            raise Unsupported(
                f"{'inline assembly' if callee == 'asm' else 'a call through a pointer'} is not supported"
            )
        handler = self.linker.resolve(self.body.owner, callee[1:])
        cursor.take()
        types, args = [], []
        while not intrinsics.is_advice(handler) and not cursor.accept(")"):
            types.append(cursor.type())
            while not Operands.starts_value(cursor.peek()):
                cursor.at += 1 + (cursor.peek() == "align")
                cursor.skip_parentheses()
            args.append(self.operands.value(cursor, types[-1]))
        if self.checks and self.line.is_auto_init and callee.startswith("@llvm.memset"):
            args[1] = self.checks.declared(args[1], next(each for each in cursor.tokens if each[0] == "%"))
        return handler(Call(self.build, result, types, args, self._access))


_HANDLERS: dict[str, Callable[[Inliner, Cursor], list[Value]]] = {
    **dict.fromkeys((*_BINARY, *arithmetic.DIVISIONS), Inliner.binary),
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
