"""Gives a value to each case in which one of LLVM's instructions has none.

The built-ins go through here like the program: clang has optimized them on the promise that no such
case arises, and a kernel's arguments are under no such promise.
"""

import struct

from clq.compiler.ir import arithmetic
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Const, Value, bits


def float_to_integer(build: Builder, op: str, value: Value, type: str) -> Value:
    """Saturates, unless the code has clamped the value itself, as the `_sat` conversions do."""
    signed = op == "fptosi"
    low, high = _clamp_bounds(value)
    end = 1 << bits(type) - signed
    if low is not None and high is not None and -end * signed <= low <= high < end:
        return build.cast(op, value, type)
    return arithmetic.to_integer(build, op, value, type)


def _clamp_bounds(value: Value) -> tuple[float | None, float | None]:
    """Of `x = x > low ? x : low; x < high ? x : high`, which turns a NaN into `low`."""
    inner, high = _bounded(value, "olt")
    return _bounded(inner, "ogt")[1], high


def _bounded(value: Value, test: str) -> tuple[Value, float | None]:
    if value.op == "select":
        condition, kept, bound = value.args
        is_bound = (
            condition.op == "fcmp" and condition.attr == test and tuple(condition.args) == (kept, bound)
        )
        if is_bound and isinstance(bound, Const):
            code = {"half": ">e", "float": ">f", "double": ">d"}[bound.type]
            return kept, struct.unpack(code, bound.value.to_bytes(bits(bound.type) // 8))[0]
    return value, None


def shift(build: Builder, op: str, value: Value, amount: Value) -> Value:
    """By the amount modulo the width, as OpenCL C has it. clang drops that where the library allows."""
    width = bits(value.type)
    limit = amount.args[1] if amount.op == "and" else amount
    if not (isinstance(limit, Const) and limit.value < width):
        amount = build.binary("urem", amount, width)
    return build.binary(op, value, amount)
