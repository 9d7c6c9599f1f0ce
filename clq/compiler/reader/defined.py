"""Gives a value to each case in which one of LLVM's instructions has none.

The built-ins go through here like the program: clang has optimized them on the promise that no such
case arises, and a kernel's arguments are under no such promise. What LLVM would leave to a C library
becomes a call of one of `library/runtime.py`'s built-ins.
"""

import struct
from collections.abc import Callable

from clq.compiler.ir import arithmetic
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import Const, Value, bits, const

# Calls the built-in of that symbol on scalars.
Builtin = Callable[[str, list[Value]], Value]


def divide(build: Builder, builtin: Builtin, op: str, a: Value, b: Value) -> Value:
    """Never traps: the divisor counts as 1 where it would."""
    if bits(a.type) <= 64:
        return arithmetic.divide(build, op, a, b)
    b = arithmetic.safe_divisor(build, op, a, b)
    (top, is_top_negative), (bottom, is_bottom_negative) = (
        _magnitude(build, x, op[0] == "s") for x in (a, b)
    )
    quotient = build.resize(builtin("__udiv128", [top, bottom]), a.type)
    quotient = _negate_if(build, build.binary("xor", is_top_negative, is_bottom_negative), quotient)
    return quotient if op.endswith("div") else build.binary("sub", a, build.binary("mul", quotient, b))


def integer_to_float(build: Builder, builtin: Builtin, op: str, value: Value, type: str) -> Value:
    if bits(value.type) <= 64:
        return build.cast(op, value, type)
    magnitude, is_negative = _magnitude(build, value, op == "sitofp")
    # Every integer that a half can hold is exact as a float.
    result = builtin("__u128_to_double" if type == "double" else "__u128_to_float", [magnitude])
    return build.cast(
        "fptrunc", build.select(is_negative, build.emit("fneg", result.type, (result,)), result), type
    )


def float_to_integer(build: Builder, builtin: Builtin, op: str, value: Value, type: str) -> Value:
    """Saturates at 32, 64 or 128 bits, unless the code has clamped the value, as `_sat` conversions do."""
    signed = op == "fptosi"
    if bits(type) > 64:
        return build.resize(_to_128_bits(build, builtin, build.cast("fpext", value, "double"), signed), type)
    low, high = _clamp_bounds(value)
    end = 1 << bits(type) - signed
    if low is not None and high is not None and -end * signed <= low <= high < end:
        return build.cast(op, value, type)
    return build.resize(arithmetic.to_integer(build, op, value, "i64" if bits(type) > 32 else type), type)


def _to_128_bits(build: Builder, builtin: Builtin, value: Value, signed: bool) -> Value:
    if not signed:
        return builtin("__double_to_u128", [value])
    is_negative = build.emit("fcmp", "i1", (value, const("double", 0)), "ult")
    magnitude = builtin("__double_to_u128", [build.emit("llvm.fabs", "double", (value,))])
    limit = build.binary("add", build.resize(is_negative, "i128"), (1 << 127) - 1)
    is_nan = build.emit("fcmp", "i1", (value, value), "uno")
    return _negate_if(
        build, is_negative, build.select(is_nan, limit, build.binary("llvm.umin", magnitude, limit))
    )


def _magnitude(build: Builder, value: Value, signed: bool) -> tuple[Value, Value]:
    """At 128 bits, and whether the value is negative."""
    is_negative = build.compare("slt", value, 0) if signed else const("i1", 0)
    return build.resize(_negate_if(build, is_negative, value), "i128"), is_negative


def _negate_if(build: Builder, condition: Value, value: Value) -> Value:
    return build.select(condition, build.binary("sub", const(value.type, 0), value), value)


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
        # For another width than a power of two, clang has taken the remainder.
        amount = build.binary("and" if width.bit_count() == 1 else "llvm.umin", amount, width - 1)
    return build.binary(op, value, amount)
