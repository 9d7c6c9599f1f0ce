"""Folds constants and applies the identities of integer algebra. Floats are left to the back ends.

Each rule holds for all operands, in arithmetic that wraps. Distinct objects are assumed never to be equal.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from clq.compiler.ir.memory import NULL, MemoryObject
from clq.compiler.ir.values import FALSE, TRUE, Const, Value, bits, const, is_integer

if TYPE_CHECKING:
    from clq.compiler.ir.builder import Builder

_MAX_NARROWED = 8  # narrowing a longer chain again for each use would take quadratic time
COMMUTATIVE = frozenset(
    {"add", "mul", "and", "or", "xor", "llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax"}
)
SWAPPED = {"eq": "eq", "ne": "ne"}
NEGATED = {"eq": "ne", "ne": "eq"}
for _sign in "su":
    for _test, _swapped, _negated in (
        ("lt", "gt", "ge"),
        ("le", "ge", "gt"),
        ("gt", "lt", "le"),
        ("ge", "le", "lt"),
    ):
        SWAPPED[_sign + _test], NEGATED[_sign + _test] = _sign + _swapped, _sign + _negated


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_BINARY: dict[str, Callable[[Const, Const], int]] = {
    "add": lambda a, b: a.value + b.value,
    "sub": lambda a, b: a.value - b.value,
    "mul": lambda a, b: a.value * b.value,
    "and": lambda a, b: a.value & b.value,
    "or": lambda a, b: a.value | b.value,
    "xor": lambda a, b: a.value ^ b.value,
    "shl": lambda a, b: a.value << min(b.value, bits(a.type)),
    "lshr": lambda a, b: a.value >> b.value,
    "ashr": lambda a, b: a.signed >> b.value,
    "udiv": lambda a, b: _quotient(a.value, b.value),
    "sdiv": lambda a, b: _quotient(a.signed, b.signed),
    "urem": lambda a, b: a.value - b.value * _quotient(a.value, b.value),
    "srem": lambda a, b: a.signed - b.signed * _quotient(a.signed, b.signed),
    "llvm.smin": lambda a, b: min(a.signed, b.signed),
    "llvm.smax": lambda a, b: max(a.signed, b.signed),
    "llvm.umin": lambda a, b: min(a.value, b.value),
    "llvm.umax": lambda a, b: max(a.value, b.value),
}


def evaluate(op: str, type: str, args: Sequence[Value], attr: Any) -> Const | None:
    """The result of an operation whose operands are all constants, if clq can tell."""
    first, last = args[0], args[-1]
    if not isinstance(first, Const) or not isinstance(last, Const):
        return None
    if op in _BINARY:
        return const(type, _BINARY[op](first, last))
    if op == "icmp":
        pair = (first.signed, last.signed) if attr[0] == "s" else (first.value, last.value)
        return const("i1", getattr(operator, attr[-2:])(*pair))
    if op in ("zext", "trunc", "bitcast"):
        return const(type, first.value)
    if op == "sext":
        return const(type, first.signed)
    if op == "llvm.abs":
        return const(type, abs(first.signed))
    if op == "select" and isinstance(args[1], Const):
        return args[1] if first is TRUE else last
    return None


def fold(build: Builder, op: str, type: str, args: Sequence[Value], attr: Any) -> Value | None:
    """A simpler value for the same result, or None."""
    rule = _RULES.get(op)
    if rule is None or type[0] == "<":
        return None
    return evaluate(op, type, args, attr) or rule(build, op, type, args, attr)


def _binary(build: Builder, op: str, type: str, args: Sequence[Value], _: Any) -> Value | None:
    a, b = args
    if isinstance(b, Const):
        return _with_constant(build, op, a, b)
    if isinstance(a, Const) and op in COMMUTATIVE:
        return build.binary(op, b, a)
    if a is b and op in COMMUTATIVE - {"add", "mul", "xor"}:
        return a
    if a is b and op in ("sub", "xor"):
        return const(type, 0)
    if op == "sub" and a.op == "add" and b in a.args:
        return a.args[a.args[0] is b]
    if op == "sub" and a.op == b.op == "pointer.pack":
        keys = [build.emit("pointer.key", "i64", packed.args) for packed in (a, b)]
        return build.resize(build.binary("sub", *keys), type)
    if op == "sub" and a.op == b.op == "pointer.key" and a.args[0] is b.args[0]:
        return build.binary("sub", a.args[1], b.args[1])
    return None


def _with_constant(build: Builder, op: str, a: Value, b: Const) -> Value | None:
    if b.value == 0 and op in ("add", "sub", "or", "xor", "shl", "lshr", "ashr"):
        return a
    if b.value == 0 and op in ("mul", "and"):
        return b
    if b.signed == -1 and op in ("and", "or"):
        return a if op == "and" else b
    if b.value == 1 and op in ("mul", "udiv", "sdiv"):
        return a
    if b.value == 1 and op in ("urem", "srem"):
        return const(a.type, 0)
    if op == "sub":
        return build.binary("add", a, -b.value)
    if op == "shl" and b.value < bits(a.type):
        return build.binary("mul", a, 1 << b.value)
    if op in ("udiv", "urem") and b.value.bit_count() == 1:
        if op == "urem":
            return build.binary("and", a, b.value - 1)
        return build.binary("lshr", a, b.value.bit_length() - 1)
    if op == a.op and op in COMMUTATIVE and isinstance(a.args[1], Const):
        return build.binary(op, a.args[0], build.binary(op, a.args[1], b))
    if op == "xor" and b is TRUE and a.op == "icmp":
        return build.compare(NEGATED[a.attr], *a.args)
    return None


def _compare(build: Builder, op: str, type: str, args: Sequence[Value], test: str) -> Value | None:
    a, b = args
    if a is b:
        return TRUE if test[-2:] in ("eq", "le", "ge") else FALSE
    if isinstance(a, Const):
        return build.compare(SWAPPED[test], b, a)
    if isinstance(a, MemoryObject) and isinstance(b, MemoryObject):
        return TRUE if test == "ne" else FALSE
    if (
        test == "ult"
        and isinstance(b, Const)
        and b.signed >= 0
        and a.op == "mul"
        and a.type == "i64"  # so that the product cannot wrap
        and _extends(a.args[0], "i32")
    ):
        index, scale = a.args
        if isinstance(scale, Const) and 0 < scale.signed < 1 << 30:  # a bounds check needs no multiplication
            return build.compare(test, index, -(-b.value // scale.value))
    if a.op == b.op == "pointer.key" and a.args[0] is b.args[0]:
        return build.compare(test.replace("u", "s"), a.args[1], b.args[1])
    if isinstance(b, Const) and b.value == 0 and a.op in ("zext", "sext") and a.args[0].type == "i1":
        if test == "ne" or (test == "slt" and a.op == "sext"):
            return a.args[0]
        if test == "eq":
            return build.negate(a.args[0])
    return None


def _cast(build: Builder, op: str, type: str, args: Sequence[Value], _: Any) -> Value | None:
    (a,) = args
    if a.type == type:
        return a
    if a.op == op or (op, a.op) == ("sext", "zext"):
        return build.cast(a.op, a.args[0], type)
    if op == "trunc" and a.op in ("zext", "sext"):
        return build.resize(a.args[0], type, signed=a.op == "sext")
    if op == "trunc" and 0 < _narrowing_depth(a, type) < _MAX_NARROWED:
        # As in `i += get_global_size(0)`, which C does at 64 bits.
        return build.binary(a.op, *(build.cast(op, arg, type) for arg in a.args))
    return None


def _narrowing_depth(value: Value, type: str) -> int:
    """How many operations in a row have an operand that is extended from `type`, up to the limit."""
    for depth in range(_MAX_NARROWED):
        if value.op not in ("add", "sub", "mul") or not any(_extends(arg, type) for arg in value.args):
            return depth
        value = value.args[_extends(value.args[0], type)]
    return _MAX_NARROWED


def _extends(value: Value, type: str) -> bool:
    return value.op in ("zext", "sext") and value.args[0].type == type


def _select(build: Builder, op: str, type: str, args: Sequence[Value], _: Any) -> Value | None:
    condition, yes, no = args
    if isinstance(condition, Const) or yes is no:
        return no if condition is FALSE else yes
    if (yes, no) == (TRUE, FALSE):
        return condition
    if (yes, no) == (FALSE, TRUE):
        return build.negate(condition)
    if condition.op == "icmp" and is_integer(type) and len(condition.attr) == 3:
        test = condition.attr
        for pair, smaller in ((yes, no), test[1] == "l"), ((no, yes), test[1] == "g"):
            if tuple(condition.args) == pair:
                return build.binary(f"llvm.{test[0]}{'min' if smaller else 'max'}", yes, no)
    return None


def _unpack(build: Builder, op: str, type: str, args: Sequence[Value], _: Any) -> Value | None:
    (packed,) = args
    if packed.op == "pointer.pack":
        return packed.args[op == "pointer.offset"]
    if packed.op == "unset":
        return NULL if op == "pointer.object" else build.resize(packed, "i64")
    if isinstance(packed, Const) and packed.value == 0:
        return NULL if op == "pointer.object" else const("i64", 0)
    return None


def _pack(build: Builder, op: str, type: str, args: Sequence[Value], _: Any) -> Value | None:
    target, offset = args
    return build.resize(offset, type) if target is NULL else None


_RULES: dict[str, Callable[[Builder, str, str, Sequence[Value], Any], Value | None]] = {
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(("zext", "sext", "trunc", "bitcast"), _cast),
    **dict.fromkeys(("pointer.object", "pointer.offset"), _unpack),
    **dict.fromkeys(("pointer.pack", "pointer.key"), _pack),
    "icmp": _compare,
    "select": _select,
    "llvm.abs": lambda *_: None,
}
