"""Appends instructions to a block, folded and shared with equal ones before them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from clq.compiler.ir.fold import fold
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.values import (
    TRUE,
    Block,
    Const,
    Instr,
    Phi,
    Value,
    bits,
    const,
    element_type,
    is_vector,
    lane_count,
    size_of,
    undefined,
    vector_type,
)


class Builder:
    def __init__(self, block: Block, words: Mapping[int, int] | None = None, *, share: bool = True) -> None:
        """`words` are the known words of the launch block. With `share`, wrap each branch in a `scope`."""
        self.block = block
        self.words = words or {}
        self.share = share
        self.epoch = 0  # nothing is shared from one to the next
        self.known: dict[Hashable, Any] = {}

    def emit(self, op: str, type: str, args: Sequence[Value] = (), attr: Any = None) -> Value:
        if not is_pure(op):
            return self.append(op, type, args, attr)
        simpler = self.simplify(op, type, args, attr)
        if simpler is not None:
            return simpler
        if not self.share:
            return self.append(op, type, args, attr)
        key = (self.epoch, op, type, attr, *args)
        value: Value | None = self.known.get(key)
        if value is None:
            value = self.known[key] = self.append(op, type, args, attr)
        return value

    def simplify(self, op: str, type: str, args: Sequence[Value], attr: Any) -> Value | None:
        if op == "launch":
            word, within = self.words.get(attr & -8), attr & 7
            return None if word is None or within + size_of(type) > 8 else const(type, word >> 8 * within)
        return fold(self, op, type, args, attr)

    def append(self, op: str, type: str, args: Sequence[Value] = (), attr: Any = None) -> Instr:
        instr = Instr(op, type, args, attr)
        self.block.instrs.append(instr)
        return instr

    def binary(self, op: str, a: Value, b: Value | int) -> Value:
        return self.emit(op, a.type, (a, const(a.type, b) if isinstance(b, int) else b))

    def compare(self, test: str, a: Value, b: Value | int) -> Value:
        type = vector_type(lane_count(a.type), "i1") if is_vector(a.type) else "i1"
        return self.emit("icmp", type, (a, const(a.type, b) if isinstance(b, int) else b), test)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.emit("select", yes.type, (condition, yes, no))

    def negate(self, condition: Value) -> Value:
        return self.binary("xor", condition, TRUE)

    def cast(self, op: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.emit(op, type, (value,))

    def resize(self, value: Value, type: str, *, signed: bool = False) -> Value:
        wider = bits(type) > bits(value.type)
        return self.cast(("sext" if signed else "zext") if wider else "trunc", value, type)

    def splat(self, scalar: Value, count: int) -> Value:
        type = vector_type(count, scalar.type)
        first = self.emit("insert", type, (undefined(type), scalar, const("i32", 0)))
        return self.emit("shuffle", type, (first, undefined(type)), (0,) * count)

    def halves(self, vector: Value) -> Iterator[Value]:
        half = lane_count(vector.type) // 2
        type = vector_type(half, element_type(vector.type))
        for start in (0, half):
            yield self.emit("shuffle", type, (vector, vector), tuple(range(start, start + half)))

    def launch(self, offset: int, type: str = "i64") -> Value:
        return self.emit("launch", type, (), offset)

    def advance(self, address: Value, offset: Value | int) -> Value:
        """`address` plus `offset` bytes."""
        offset = const("i64", offset) if isinstance(offset, int) else offset
        if isinstance(offset, Const) and offset.value == 0:
            return address
        type = vector_type(lane_count(offset.type), address.type) if is_vector(offset.type) else address.type
        return self.emit("advance", type, (address, offset))

    def phi(self, type: str, incoming: dict[Block, Value]) -> Phi:
        phi = Phi(type, incoming)
        self.block.phis.append(phi)
        return phi

    def merge(self, incoming: dict[Block, Value]) -> Value:
        """A phi, unless all the values are the same."""
        first, *rest = incoming.values()
        return first if all(value is first for value in rest) else self.phi(first.type, incoming)

    def forget_since(self, mark: int) -> None:
        """Stops sharing what was emitted since `known` had `mark` entries."""
        while len(self.known) > mark:
            self.known.popitem()

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self.known)
        yield
        self.forget_since(mark)

    def either(
        self,
        condition: Value,
        yes: Callable[[], Sequence[Value]],
        no: Callable[[], Sequence[Value]] = tuple,
        likely: bool | None = None,
    ) -> Sequence[Value]:
        """An if/else whose arms give the same number of values."""
        if isinstance(condition, Const):
            return yes() if condition is TRUE else no()
        starts, join = (Block(), Block()), Block()
        self.block.branch(condition, *starts, likely)
        results = {}
        for start, arm in zip(starts, (yes, no), strict=True):
            self.block = start
            with self.scope():
                values = arm()
            results[self.block] = values
            self.block.jump(join)
        self.block = join
        return [
            self.merge(dict(zip(results, pair, strict=True))) for pair in zip(*results.values(), strict=True)
        ]

    def leave_if(self, condition: Value, target: Block) -> None:
        """A rare jump to `target`, which has no phis."""
        rest = Block()
        self.block.branch(condition, target, rest, likely=False)
        self.block = rest

    @contextmanager
    def counting(self, start: Value, end: Value, step: int = 1) -> Iterator[Phi]:
        """A loop from `start` up to `end`, which runs at least once."""
        before, header, after = self.block, Block(), Block()
        before.jump(header)
        self.block = header
        counter = self.phi(start.type, {before: start})
        yield counter
        following = counter.incoming[self.block] = self.append(
            "add", start.type, (counter, const(start.type, step))
        )
        self.block.branch(self.compare("ult", following, end), header, after)
        self.block = after
