"""Values, blocks and functions. A type is its LLVM spelling, such as "i32" or "<16 x float>"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


@cache
def bits(scalar: str) -> int:
    return FLOAT_BITS.get(scalar) or int(scalar[1:])


def size_of(scalar: str) -> int:
    return (bits(scalar) + 7) // 8


def is_integer(type: str) -> bool:
    return type[0] == "i"


def is_vector(type: str) -> bool:
    return type[0] == "<"


@cache
def vector_type(count: int, element: str) -> str:
    return f"<{count} x {element}>"


@cache
def element_type(type: str) -> str:
    return type[1:-1].partition(" x ")[2] if is_vector(type) else type


@cache
def lane_count(type: str) -> int:
    return int(type[1:].partition(" ")[0])


def to_signed(value: int, width: int) -> int:
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


class Value:
    """There are no use lists: a pass sets `replacement`, and `Function.resolve` rewrites the uses."""

    __slots__ = ("replacement", "type")
    op: str = ""
    args: Sequence[Value] = ()
    attr: Any = None

    def __init__(self, type: str) -> None:
        self.type = type
        self.replacement: Value | None = None

    def resolved(self) -> Value:
        value = self
        while value.replacement is not None:
            value = value.replacement
        return value


class Const(Value):
    """A scalar's bit pattern. Make one with `const`."""

    __slots__ = ("__weakref__", "signed", "value")

    def __init__(self, type: str, value: int) -> None:
        super().__init__(type)
        self.value = value
        self.signed = to_signed(value, bits(type))


class Literal(Value):
    """A value that is printed as its text: a parameter, a global, `undef` or a constant vector."""

    __slots__ = ("text",)

    def __init__(self, type: str, text: str) -> None:
        super().__init__(type)
        self.text = text


_CONSTANTS: WeakValueDictionary[tuple[str, int], Const] = WeakValueDictionary()


@lru_cache(maxsize=4096)
def const(type: str, value: int) -> Const:
    """Equal constants are the same object."""
    value &= (1 << bits(type)) - 1
    return _CONSTANTS.setdefault((type, value), Const(type, value))


@cache
def undefined(type: str) -> Literal:
    return Literal(type, "undef")


TRUE, FALSE = const("i1", 1), const("i1", 0)


class Instr(Value):
    __slots__ = ("args", "attr", "op")

    def __init__(self, op: str, type: str, args: Sequence[Value], attr: Any = None) -> None:
        self.op, self.type, self.args, self.attr = op, type, args, attr
        self.replacement = None


class Phi(Value):
    __slots__ = ("incoming",)
    op = "phi"

    def __init__(self, type: str, incoming: dict[Block, Value] | None = None) -> None:
        super().__init__(type)
        self.incoming = incoming or {}


class Block:
    """With no successor it returns `operands`; with two, it takes the first if `operands[0]` is true."""

    __slots__ = ("instrs", "likely", "operands", "phis", "preds", "succs")

    def __init__(self) -> None:
        self.phis: list[Phi] = []
        self.instrs: list[Instr] = []
        self.operands: list[Value] = []
        self.succs: list[Block] = []
        self.preds: list[Block] = []  # set by Function.reorder
        self.likely: bool | None = None  # what the condition nearly always is

    def jump(self, target: Block) -> None:
        self.operands, self.succs = [], [target]

    def branch(self, condition: Value, yes: Block, no: Block, likely: bool | None = None) -> None:
        if yes is no:
            self.jump(yes)
        else:
            self.operands, self.succs, self.likely = [condition], [yes, no], likely

    def hand_over_exit(self, heir: Block) -> None:
        """Makes `heir` end as this block did."""
        heir.operands, heir.succs, heir.likely = self.operands, self.succs, self.likely
        for succ in self.succs:
            for phi in succ.phis:
                phi.incoming[heir] = phi.incoming.pop(self)
        self.operands, self.succs = [], []

    def values(self) -> list[Value]:
        return [*self.phis, *self.instrs]


class Function:
    def __init__(self, name: str, params: Sequence[Value] = (), results: Sequence[str] = ()) -> None:
        self.name, self.params = name, list(params)
        self.results = list(results)  # the types of a subroutine's, which may never return
        self.entry = Block()
        self.blocks = [self.entry]

    def instructions(self) -> Iterator[Instr]:
        return chain.from_iterable(block.instrs for block in self.blocks)

    def size(self) -> int:
        return sum(len(block.instrs) + len(block.phis) + 1 for block in self.blocks)

    def reorder(self) -> None:
        """Lists the reachable blocks in reverse postorder, and sets their predecessors."""
        order, seen = [], {self.entry}
        stack = [(self.entry, _last_first(self.entry))]
        while stack:
            block, succs = stack[-1]
            for succ in succs:
                if succ not in seen:
                    seen.add(succ)
                    stack.append((succ, _last_first(succ)))
                    break
            else:
                stack.pop()
                block.preds = []
                order.append(block)
        self.blocks = order[::-1]
        for block in self.blocks:
            for succ in block.succs:
                succ.preds.append(block)
        for block in self.blocks:
            for phi in block.phis:
                if len(phi.incoming) != len(block.preds):
                    phi.incoming = {pred: phi.incoming[pred] for pred in block.preds}

    def resolve(self) -> None:
        """Drops the values that have a replacement, and points their uses at it."""
        for block in self.blocks:
            block.phis = [phi for phi in block.phis if phi.replacement is None]
            block.instrs = [instr for instr in block.instrs if instr.replacement is None]
            for phi in block.phis:
                phi.incoming = {pred: value.resolved() for pred, value in phi.incoming.items()}
            for instr in block.instrs:
                for arg in instr.args:
                    if arg.replacement is not None:
                        instr.args = [arg.resolved() for arg in instr.args]
                        break
            block.operands = [value.resolved() for value in block.operands]


def _last_first(block: Block) -> Iterator[Block]:
    """An unlikely successor comes last in the order."""
    return iter(block.succs) if block.likely is False else reversed(block.succs)


def operands_of(value: Value) -> Sequence[Value]:
    return list(value.incoming.values()) if isinstance(value, Phi) else value.args
