"""A value across the lanes of one pack.

A `Lane` is a scalar Value if all lanes have the same, a `Strided` if they differ by constants, and
else a vector Value. Masks are Lanes of i1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from attrs import frozen

from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.lowering.builder import CodeBuilder, split_constant
from clq.compiler.ir.arithmetic import DIVISIONS
from clq.compiler.ir.fold import evaluate
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.printer import constant_vector
from clq.compiler.ir.values import (
    FALSE,
    TRUE,
    Const,
    Literal,
    Value,
    bits,
    const,
    element_type,
    is_vector,
    to_signed,
    undefined,
    vector_type,
)

_FORWARDED_BYTES = 32
_MAX_EXACT_SIZE = 24


@frozen(eq=False)
class Strided:
    """Lane i holds `base + deltas[i]` while `guard` is true. `exact` emits the vector that always holds."""

    base: Value
    deltas: tuple[int, ...]
    guard: Value = TRUE
    speculative: bool = False  # the guard fails in ordinary use, as at a clamped edge; else only on overflow
    exact: Callable[[], Value] | None = None
    index_scale: int = 0  # if set, each lane is this times a 32-bit index, and the guard is that none wraps
    exact_size: int = 0  # how many operations `exact` may emit

    @property
    def type(self) -> str:
        return self.base.type


Lane = Value | Strided
StrideRule = Callable[["Lanes", str, str, Sequence[Lane], Any], Lane | None]


def is_uniform(lane: Lane) -> bool:
    return isinstance(lane, Value) and not is_vector(lane.type)


def is_varying(lane: Lane) -> bool:
    return isinstance(lane, Value) and is_vector(lane.type)


class Lanes:
    """Computes with the Lanes of one pack. Each operation is done for all lanes, so none may trap."""

    def __init__(self, build: CodeBuilder, width: int, keep_stride: StrideRule, target: CpuTarget) -> None:
        self.build, self.width, self._keep_stride, self.target = build, width, keep_stride, target
        self.splatted: dict[Value, Value] = {}  # a vector's scalar
        self._strided: dict[tuple[Value, tuple[int, ...]], Strided] = {}
        self._literals: dict[tuple[Const, ...], Literal] = {}

    def strided(self, base: Value, deltas: Sequence[int]) -> Lane:
        """Equal values are the same object, so that packs can share work."""
        first, width = deltas[0], bits(base.type)
        base = self.build.binary("add", base, first)
        deltas = tuple(to_signed(delta - first, width) for delta in deltas)
        return self._strided.setdefault((base, deltas), Strided(base, deltas)) if any(deltas) else base

    def guarded(
        self,
        lane: Lane,
        guard: Value,
        speculative: bool,
        exact: Callable[[], Value],
        index_scale: int = 0,
        exact_size: int = 0,
    ) -> Lane:
        if guard is TRUE:
            return lane
        if exact_size > _MAX_EXACT_SIZE:  # else each slow path would repeat a long chain
            vector = exact()
            exact, exact_size = lambda: vector, 0
        view = self.view(lane)
        result = Strided(view.base, view.deltas, guard, speculative, exact, index_scale, exact_size)
        self.build.number(result)
        return result

    def view(self, lane: Lane) -> Strided:
        return lane if isinstance(lane, Strided) else Strided(lane, (0,) * self.width)

    def constants(self, lane: Lane) -> list[Const] | None:
        if isinstance(lane, Const):
            return [lane] * self.width
        if isinstance(lane, Strided) and isinstance(lane.base, Const) and lane.guard is TRUE:
            return [const(lane.type, lane.base.value + delta) for delta in lane.deltas]
        return None

    def literal(self, elements: Sequence[Const]) -> Literal:
        key = tuple(elements)
        if key not in self._literals:
            self._literals[key] = constant_vector(key)
        return self._literals[key]

    def vector(self, lane: Lane) -> Value:
        if isinstance(lane, Value):
            return lane if is_vector(lane.type) else self._splat(lane)
        build = self.build
        if lane.exact is not None:
            if lane not in build.known:
                build.known[lane] = lane.exact()
            exact: Value = build.known[lane]
            return exact
        root, start = split_constant(lane.base)
        steps = self.literal([const(lane.type, start + delta) for delta in lane.deltas])
        return steps if isinstance(root, Const) else build.binary("add", self._splat(root), steps)

    def _splat(self, scalar: Value) -> Value:
        if scalar is undefined(scalar.type):
            return undefined(vector_type(self.width, scalar.type))
        if isinstance(scalar, Const):
            result: Value = self.literal([scalar] * self.width)
        else:
            result = self.build.splat(scalar, self.width)
        self.splatted[result] = scalar
        return result

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        """A negative lane is one that does not matter."""
        type = vector_type(len(lanes), element_type(a.type))
        if type == a.type and all(lane in (index, -1) for index, lane in enumerate(lanes)):
            return a
        return self.build.emit("shuffle", type, (a, b), tuple(lanes))

    def spill(self, vector: Value, element_bytes: int, address: Value) -> None:
        """For scalar loads, which would wait long for the upper half of a 64-byte store."""
        step = min(self.width, _FORWARDED_BYTES >> (element_bytes - 1).bit_length())
        for first in range(0, self.width, step):
            piece = self.shuffle(vector, vector, range(first, first + step))
            place = self.build.advance(address, first * element_bytes)
            self.build.emit("write", "void", (piece, place), Raw(volatile=True))

    def apply(self, op: str, type: str, args: Sequence[Lane], attr: Any = None) -> Lane:
        """`type` is the result's type in one lane."""
        scalars = [arg for arg in args if isinstance(arg, Value) and arg.type[0] != "<"]
        if len(scalars) == len(args):
            return self.build.emit(op, type, scalars, attr)
        key = ("lanes", self.build.epoch, op, type, attr, *args)
        result: Lane | None = self.build.known.get(key)
        if result is None:
            result = (
                _identity(op, args)
                or self._folded(op, type, args, attr)
                or self._keep_stride(self, op, type, args, attr)
                or self.on_vectors(op, type, args, attr)
            )
            self.build.known[key] = result
        return result

    def binary(self, op: str, a: Lane, b: Lane | int) -> Lane:
        type = element_type(a.type)
        return self.apply(op, type, (a, const(type, b) if isinstance(b, int) else b))

    def select(self, mask: Lane, yes: Lane, no: Lane) -> Lane:
        return self.apply("select", element_type(yes.type), (mask, yes, no))

    def _folded(self, op: str, type: str, args: Sequence[Lane], attr: Any) -> Lane | None:
        columns = []
        for arg in args if type[0] == "i" else ():
            if (column := self.constants(arg)) is None:
                return None
            columns.append(column)
        results = [evaluate(op, type, lane, attr) for lane in zip(*columns, strict=True)]
        values = [result.value for result in results if result is not None]
        return self.strided(const(type, 0), values) if len(values) == self.width else None

    def on_vectors(self, op: str, type: str, args: Sequence[Lane], attr: Any = None) -> Value:
        if op in DIVISIONS and not _never_traps(op, args[1]):
            if bits(type) <= 32:
                return self._divide(op, type, self.vector(args[0]), args[1])
            args = args[0], self._safe_divisor(op, *map(self.vector, args))
        return self.build.emit(op, vector_type(self.width, type), [self.vector(arg) for arg in args], attr)

    def _safe_divisor(self, op: str, a: Value, b: Value) -> Lane:
        """Lanes that are off divide too, and may hold what their branch rules out."""
        type = element_type(a.type)

        def equals(vector: Value, value: int) -> Lane:
            # Not shared, so that the guard stands beside its division even past a barrier.
            operands = vector, self.vector(const(type, value))
            return self.build.append("icmp", vector_type(self.width, "i1"), operands, "eq")

        overflows = (
            self.binary("and", equals(a, 1 << bits(type) - 1), equals(b, -1)) if op[0] == "s" else FALSE
        )
        return self.select(self.binary("or", equals(b, 0), overflows), const(type, 1), b)

    def _divide(self, op: str, type: str, a: Value, b: Lane) -> Value:
        """No vector unit divides integers, but doubles do it exactly.

        Assumes at most 32 bits: a ratio that is no integer is then too far from one to round to it.
        """
        to_float, to_integer = ("sitofp", "fptosi") if op[0] == "s" else ("uitofp", "fptoui")
        ratio = self.apply("fdiv", "double", [self.apply(to_float, "double", (each,)) for each in (a, b)])
        # A lane that is off may divide by zero.
        quotient = self.on_vectors("freeze", type, (self.on_vectors(to_integer, type, (ratio,)),))
        return (
            quotient if op[1] == "d" else self.vector(self.binary("sub", a, self.binary("mul", quotient, b)))
        )

    def bit_mask(self, mask: Lane) -> Value:
        """An i32 with a bit for each lane."""
        if known := self.constants(mask):
            return const("i32", sum(bit.value << lane for lane, bit in enumerate(known)))
        return self.build.resize(self.build.cast("bitcast", self.vector(mask), f"i{self.width}"), "i32")

    def any(self, *masks: Lane) -> Value:
        mask = reduce(lambda a, b: self.binary("or", a, b), masks)
        if self.constants(mask):
            return FALSE if mask is FALSE else TRUE
        found = mask if isinstance(mask, Value) and is_uniform(mask) else self._compare_bits("ne", mask, 0)
        return TRUE if ("holds", found) in self.build.known else found

    def all(self, mask: Lane) -> Value:
        if isinstance(mask, Value) and is_uniform(mask):
            return mask
        return FALSE if self.constants(mask) else self._compare_bits("eq", mask, -1)

    def _compare_bits(self, test: str, mask: Lane, pattern: int) -> Value:
        return self.build.compare(
            test, self.build.cast("bitcast", self.vector(mask), f"i{self.width}"), pattern
        )

    def assume(self, condition: Value) -> None:
        """Until the builder's scope ends."""
        self.build.known["holds", condition] = True


def _never_traps(op: str, divisor: Lane) -> bool:
    """Even a constant may be 0 or -1, in a pack whose lanes its branch turns off."""
    return isinstance(divisor, Const) and divisor.signed not in ((0, -1) if op[0] == "s" else (0,))


def _identity(op: str, args: Sequence[Lane]) -> Lane | None:
    if op == "select":
        mask, yes, no = args
        if mask is TRUE or yes is no or no is undefined(no.type):
            return yes
        return no if mask is FALSE or yes is undefined(yes.type) else None
    if op in ("and", "or") and args[0] is args[1]:
        return args[0]
    for a, b in (args, args[::-1]) if op in ("add", "and", "or", "xor", "mul") else ():
        if isinstance(b, Const) and b.value == 0:
            return b if op in ("and", "mul") else a
        if isinstance(b, Const) and b.signed == -1 and op in ("and", "or"):
            return a if op == "and" else b
    return None
