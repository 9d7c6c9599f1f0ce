"""The builder of a kernel's final code. It keeps addresses in the form `base + constant`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from clq.compiler.analysis import intervals
from clq.compiler.analysis.intervals import Interval
from clq.compiler.cpu.analysis.known_bits import KnownBits
from clq.compiler.cpu.lowering.float_folding import FloatFolding
from clq.compiler.ir.arithmetic import DIVISIONS, safe_divisor
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.memory import Raw
from clq.compiler.ir.operations import is_pure
from clq.compiler.ir.values import FLOAT_BITS, Block, Const, Instr, Literal, Phi, Value, const, is_integer

OPAQUE = 'call i64 asm "", "=r,0"({}) nounwind memory(none)'  # its operand, of which LLVM then knows nothing
_MAX_DEPTH = 16
_MAX_EXTENDED = 32  # operations that one extension may repeat at the full width
_DISTRIBUTIVE = ("add", "sub", "mul")
_MOVES = ("select", "bitcast")  # which keep every bit
_LAUNCH_READ = Raw(metadata=", !invariant.load !{}")


def split_constant(value: Value) -> tuple[Value, int]:
    if isinstance(value, Const):
        return const(value.type, 0), value.signed
    if value.op == "add" and isinstance(addend := value.args[1], Const):
        return value.args[0], addend.signed
    return value, 0


class CodeBuilder(Builder):
    """What is the same for the whole launch is computed once, in `prologue`.

    That speculates every pure operation, so each division gets its guard again. `intervals` must hold
    whenever a value is computed, whichever lanes are on.
    """

    def __init__(
        self, prologue: Block, words: Mapping[int, int], launch: Value, *, flushes: bool = False
    ) -> None:
        super().__init__(Block(), words)
        prologue.jump(self.block)
        self.prologue, self._launch = prologue, launch
        self.intervals: dict[Value, Interval] = {}
        self.sequence: dict[object, int] = {}  # numbers values, to tell those defined before a branch
        self.known_bits = KnownBits()
        self.scalarized = Counter[Block]()  # the gathers and scatters that go a lane at a time
        self._tree_sizes: dict[Value, int] = {}
        self._floats = FloatFolding(flushes=flushes)
        self._invariant: set[Value] = set()
        self._hoisted: dict[tuple[Any, ...], Instr] = {}

    def append(self, op: str, type: str, args: Sequence[Value] = (), attr: Any = None) -> Instr:
        if op in DIVISIONS and is_integer(type):
            # The branch that made it safe may not hold where it is hoisted to, or for a lane that is off.
            args = args[0], safe_divisor(self, op, *args)
        if op not in _MOVES and is_pure(op) and self._floats.may_differ(op, type, args):
            args = [self._opaque(arg) if arg.type in FLOAT_BITS else arg for arg in args]
        if not is_pure(op) or op == "call" or not all(map(self.is_invariant, args)):
            instr = super().append(op, type, args, attr)
            self.number(instr)
            return instr
        key = (op, type, attr, *args)
        if key not in self._hoisted:
            if op == "launch":
                op, args, attr = "read", (self.advance(self._launch, attr),), _LAUNCH_READ
            self._hoisted[key] = self._in_prologue(Instr(op, type, args, attr))
            self._floats.follow(self._hoisted[key])
        return self._hoisted[key]

    def _opaque(self, value: Value) -> Value:
        """An invariant value that LLVM cannot see through."""
        key, raw = ("opaque", value), Raw(volatile=True)
        if key not in self._hoisted:
            slot = self.stack(8)
            self.prologue.instrs.append(Instr("write", "void", (value, slot), raw))
            self._hoisted[key] = self._in_prologue(Instr("read", value.type, (slot,), raw))
        return self._hoisted[key]

    def phi(self, type: str, incoming: dict[Block, Value]) -> Phi:
        phi = super().phi(type, incoming)
        self.number(phi)
        return phi

    def number(self, value: object) -> None:
        self.sequence[value] = len(self.sequence)

    def is_invariant(self, value: Value) -> bool:
        return value in self._invariant or isinstance(value, (Const, Literal))

    def _in_prologue(self, instr: Instr) -> Instr:
        self.prologue.instrs.append(instr)
        self._invariant.add(instr)
        return instr

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """For effects on invariant values."""
        resume, self.block = self.block, self.prologue
        yield
        self.block = resume

    def read_once(self, type: str, address: Value, raw: Raw) -> Value:
        """Of memory that does not change while the function runs."""
        return self._in_prologue(Instr("read", type, (address,), raw))

    def stack(self, size: int) -> Value:
        return self._in_prologue(Instr("alloca", "ptr", (), size))

    def scratch(self, use: str, size: int) -> Value:
        """Stack that is done with before the next such use. Many slots would take LLVM quadratic time."""
        if ("scratch", use, size) not in self._hoisted:
            self._hoisted["scratch", use, size] = self._in_prologue(Instr("alloca", "ptr", (), size))
        return self._hoisted["scratch", use, size]

    def interval(self, value: Value, depth: int = 0) -> Interval:
        found = self.intervals.get(value)
        if found is None:
            if depth > _MAX_DEPTH:
                return intervals.everything(value.type)
            found = intervals.transfer(value, lambda operand: self.interval(operand, depth + 1))
            self.intervals[value] = found
        return found

    def within(self, value: Value, low: int, high: int) -> Value:
        """Whether a signed value is in an interval."""
        least, most = self.interval(value)
        if low <= least and most <= high:
            return const("i1", True)
        if max(low, least) > min(high, most):
            return const("i1", False)
        if low <= least or most <= high:
            return self.compare("sle", value, high) if low <= least else self.compare("sge", value, low)
        return self.compare("ule", self.binary("sub", value, low), high - low)

    def simplify(self, op: str, type: str, args: Sequence[Value], attr: Any) -> Value | None:
        simpler = super().simplify(op, type, args, attr)
        if simpler is not None or not args or not is_integer(type) or not is_integer(args[0].type):
            return simpler
        if op == "icmp":
            outcome = intervals.decide(attr, self.interval(args[0]), self.interval(args[1]), args[0].type)
            return None if outcome is None else const("i1", outcome)
        if op in ("add", "sub", "mul", "trunc"):
            return self._constant_outermost(op, type, args)
        return self._extend_operands(op, type, args[0]) if op in ("sext", "zext") else None

    def _constant_outermost(self, op: str, type: str, args: Sequence[Value]) -> Value | None:
        (a, first), (b, second) = split_constant(args[0]), split_constant(args[-1])
        if op == "trunc":
            return self.binary("add", self.cast(op, a, type), first) if first else None
        if op == "mul":
            scales = first and isinstance(args[1], Const)
            return self.binary("add", self.binary(op, a, second), first * second) if scales else None
        if isinstance(args[1], Const) or isinstance(args[0], Const) or not (first or second):
            return None
        return self.binary("add", self.binary(op, a, b), first + second if op == "add" else first - second)

    def _extend_operands(self, op: str, type: str, value: Value) -> Value | None:
        """Arithmetic that cannot wrap is done at the full width, where it folds into addresses."""
        if value.type == "i1" or (op == "zext" and self.interval(value)[0] < 0):
            return None
        if value.op == "trunc" and intervals.fits(self.interval(value.args[0]), value.type):
            return self.resize(value.args[0], type, signed=True)
        # A constant addend always moves out, so that neighbouring addresses keep one root.
        has_addend = value.op == "add" and isinstance(value.args[1], Const)
        if has_addend or (value.op in _DISTRIBUTIVE and self._tree_size(value) <= _MAX_EXTENDED):
            exact = intervals.unwrapped(value.op, *map(self.interval, value.args))
            if intervals.fits(exact, value.type):
                return self.binary(value.op, *(self.cast("sext", arg, type) for arg in value.args))
        return None

    def _tree_size(self, value: Value) -> int:
        """How many operations extending it would visit, up to just past the limit."""
        if value.op not in (*_DISTRIBUTIVE, "trunc"):
            return 0
        if value not in self._tree_sizes:
            size = 1 + sum([self._tree_size(arg) for arg in value.args])
            self._tree_sizes[value] = min(size, _MAX_EXTENDED + 1)
        return self._tree_sizes[value]


class Variable:
    """On the stack, until LLVM makes SSA values of it."""

    def __init__(self, build: CodeBuilder, type: str) -> None:
        self._build, self._type, self._address = build, type, build.stack(8)

    def get(self) -> Value:
        return self._build.emit("read", self._type, (self._address,), Raw(8))

    def set(self, value: Value) -> None:
        self._build.emit("write", "void", (value, self._address), Raw(8))
