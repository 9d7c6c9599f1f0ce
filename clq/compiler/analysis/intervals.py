"""Interval arithmetic on the signed reading of integer values.

A result that may wrap is `everything`. A division is assumed to be guarded, and a shift to be in range.
"""

from collections.abc import Callable
from functools import cache

from clq.compiler.ir.values import Const, Value, bits

Interval = tuple[int, int]  # both ends included


@cache
def everything(type: str) -> Interval:
    half = 1 << bits(type) - 1
    return -half, half - 1


def fits(interval: Interval, type: str) -> bool:
    least, most = everything(type)
    return least <= interval[0] and interval[1] <= most


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def unsigned(interval: Interval, type: str) -> Interval:
    if interval[0] >= 0:
        return interval
    wrap = 1 << bits(type)
    return (interval[0] + wrap, interval[1] + wrap) if interval[1] < 0 else (0, wrap - 1)


def unwrapped(op: str, a: Interval, b: Interval) -> Interval:
    """The result of "add", "sub" or "mul" if integers had no width."""
    if op == "add":
        return a[0] + b[0], a[1] + b[1]
    if op == "sub":
        return a[0] - b[1], a[1] - b[0]
    products = [x * y for x in a for y in b]
    return min(products), max(products)


def transfer(value: Value, of: Callable[[Value], Interval]) -> Interval:
    """The interval of a value, given those of its operands."""
    if isinstance(value, Const):
        return value.signed, value.signed
    op, args = value.op, value.args
    result = None
    if op in ("sext", "trunc"):
        result = of(args[0])
    elif op == "zext":
        result = unsigned(of(args[0]), args[0].type)
    elif op == "select":
        result = hull(of(args[1]), of(args[2]))
    elif op in ("llvm.ctlz", "llvm.cttz", "llvm.ctpop"):
        result = 0, bits(value.type)
    elif op == "llvm.abs":
        low, high = of(args[0])
        result = max(low, -high, 0), max(-low, high)
    elif op in ("add", "sub", "mul"):
        result = unwrapped(op, of(args[0]), of(args[1]))
    elif op in _ON_UNSIGNED:
        result = _ON_UNSIGNED[op](unsigned(of(args[0]), value.type), unsigned(of(args[1]), value.type))
    elif op in _ON_SIGNED:
        result = _ON_SIGNED[op](of(args[0]), of(args[1]))
    return result if result and fits(result, value.type) else everything(value.type)


def _any_bits(a: Interval, b: Interval) -> Interval:
    return 0, min((1 << max(a[1], b[1]).bit_length()) - 1, a[1] + b[1])


def _shifted_right(a: Interval, b: Interval) -> Interval | None:
    if b[0] < 0:
        return None
    return min(a[0] >> b[0], a[0] >> b[1]), max(a[1] >> b[0], a[1] >> b[1])


def _signed_quotient(a: Interval, b: Interval) -> Interval | None:
    return (-(-min(a[0], 0) // b[0]), max(a[1], 0) // b[0]) if b[0] > 0 else None


def _signed_remainder(a: Interval, b: Interval) -> Interval:
    largest = max(-b[0], b[1], 1) - 1
    return max(min(a[0], 0), -largest), min(max(a[1], 0), largest)


_Rule = Callable[[Interval, Interval], Interval | None]
_ON_UNSIGNED: dict[str, _Rule] = {
    "and": lambda a, b: (0, min(a[1], b[1])),
    "or": _any_bits,
    "xor": _any_bits,
    "lshr": _shifted_right,
    "shl": lambda a, b: (a[0] << b[0], a[1] << b[1]) if b[1] < 64 else None,
    "udiv": lambda a, b: (a[0] // max(b[1], 1), a[1] // max(b[0], 1)),
    "urem": lambda a, b: (0, min(a[1], max(b[1], 1) - 1)),
    "llvm.umin": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "llvm.umax": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
}
_ON_SIGNED: dict[str, _Rule] = {
    "ashr": _shifted_right,
    "sdiv": _signed_quotient,
    "srem": _signed_remainder,
    "llvm.smin": _ON_UNSIGNED["llvm.umin"],
    "llvm.smax": _ON_UNSIGNED["llvm.umax"],
}


def decide(test: str, a: Interval, b: Interval, type: str) -> bool | None:
    """The outcome of a comparison, if the intervals settle it."""
    if test in ("eq", "ne"):
        if a[1] < b[0] or b[1] < a[0]:
            return test == "ne"
        return test == "eq" if a[0] == a[1] == b[0] == b[1] else None
    if test[0] == "u":
        a, b = unsigned(a, type), unsigned(b, type)
    if test[1] == "g":
        a, b = b, a
    strict = test[2] == "t"
    if a[1] + strict <= b[0]:
        return True
    return False if a[0] + strict > b[1] else None


def restrict(a: Interval, test: str, b: Interval) -> Interval:
    """What is left of `a` once `a test b` holds."""
    low, high = a
    strict = test[-1] == "t"
    if test == "eq":
        low, high = max(low, b[0]), min(high, b[1])
    elif test == "ne":
        if b[0] == b[1]:
            low, high = low + (low == b[0]), high - (high == b[0])
    elif test[1] == "l":
        if test[0] == "s" or b[0] >= 0:
            low, high = low if test[0] == "s" else max(low, 0), min(high, b[1] - strict)
    elif test[0] == "s" or min(low, b[0]) >= 0:
        low = max(low, b[0] + strict)
    return (low, high) if low <= high else a
