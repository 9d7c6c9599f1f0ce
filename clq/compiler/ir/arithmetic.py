"""Operations made of several instructions, with a value for the cases that LLVM leaves undefined."""

import struct
from collections.abc import Sequence

from clq.compiler.ir.builder import Builder
from clq.compiler.ir.values import FALSE, Const, Value, bits, const

DIVISIONS = frozenset({"udiv", "urem", "sdiv", "srem"})


def divide(build: Builder, op: str, a: Value, b: Value) -> Value:
    return build.binary(op, a, safe_divisor(build, op, a, b))


def safe_divisor(build: Builder, op: str, a: Value, b: Value) -> Value:
    """1 where the hardware would trap."""

    def equals(value: Value, number: int) -> Value:
        # A back end's builder could fold this by what it knows, but LLVM's text must be safe on its face.
        emit = build.emit if isinstance(value, Const) else build.append
        return emit("icmp", "i1", (value, const(value.type, number)), "eq")

    traps = equals(b, 0)
    if op[0] == "s" and (is_minus_one := equals(b, -1)) is not FALSE:
        traps = build.binary("or", traps, build.binary("and", equals(a, 1 << bits(a.type) - 1), is_minus_one))
    return b if traps is FALSE else build.select(traps, const(b.type, 1), b)


def float_constant(type: str, value: float) -> Const:
    return const(type, int.from_bytes(struct.pack(">d" if type == "double" else ">f", value)))


def to_integer(build: Builder, op: str, value: Value, type: str) -> Value:
    """Saturates, as GPUs do, and then wraps to a narrow type. NaN gives the least value."""
    if value.type == "half":
        value = build.cast("fpext", value, "float")
    signed = op == "fptosi" or bits(type) < 32
    wide = "i64" if bits(type) > 32 else "i32"
    end = 1 << bits(wide) - signed
    least = float_constant(value.type, -end if signed else 0)
    bounded = build.select(build.emit("fcmp", "i1", (value, least), "ogt"), value, least)
    too_large = build.emit("fcmp", "i1", (value, float_constant(value.type, end)), "oge")
    converted = build.cast("fptosi" if signed else "fptoui", bounded, wide)
    return build.resize(build.select(too_large, const(wide, end - 1), converted), type, signed=signed)


def double_to_half(build: Builder, value: Value) -> Value:
    """Through a float that is rounded to odd, so that it rounds once and needs no runtime library."""
    single = build.cast("fptrunc", value, "float")
    magnitudes = [
        build.emit("llvm.fabs", "double", (x,)) for x in (build.cast("fpext", single, "double"), value)
    ]
    went_up, inexact = (
        build.cast("zext", build.emit("fcmp", "i1", magnitudes, test), "i32") for test in ("ogt", "one")
    )
    odd = build.binary("or", build.binary("sub", build.cast("bitcast", single, "i32"), went_up), inexact)
    return build.cast("fptrunc", build.cast("bitcast", odd, "float"), "half")


def with_overflow(build: Builder, name: str, a: Value, b: Value) -> list[Value]:
    """`name` is such as "sadd" or "umul"."""
    wide, signed = f"i{2 * bits(a.type)}", name[0] == "s"
    exact = build.binary(name[1:], *(build.resize(x, wide, signed=signed) for x in (a, b)))
    result = build.resize(exact, a.type)
    return [result, build.compare("ne", build.resize(result, wide, signed=signed), exact)]


def choose(build: Builder, index: Value, options: Sequence[Value], otherwise: Value) -> Value:
    for position, option in enumerate(options):
        otherwise = build.select(build.compare("eq", index, position), option, otherwise)
    return otherwise


def reinterpret(build: Builder, parts: Sequence[Value], wanted: list[str]) -> list[Value]:
    """The same bits, cut into scalars of one other type."""
    have, want = bits(parts[0].type), bits(wanted[0])
    if have == want:
        return [build.cast("bitcast", part, type) for part, type in zip(parts, wanted, strict=True)]
    integers = [build.cast("bitcast", part, f"i{have}") for part in parts]
    results = []
    for index, type in enumerate(wanted):
        start = index * want
        result: Value = const(f"i{want}", 0)
        for source in range(start // have, (start + want - 1) // have + 1):
            shift = source * have - start
            piece = build.resize(build.binary("lshr", integers[source], max(-shift, 0)), f"i{want}")
            result = build.binary("or", result, build.binary("shl", piece, max(shift, 0)))
        results.append(build.cast("bitcast", result, type))
    return results
