"""The math functions: their signatures here, and their algorithms in the OpenCL C files beside this one.

A file defines `real_exp` for `exp`, once for both float and double. Half goes through float.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from clq.compiler.library.family import Family, Text
from clq.compiler.library.types import FLOATS, SCALAR, VECTORS, WRITABLE_SPACES, Type

family = Family()

_UNARY = {
    "exp.h": "exp exp2 exp10 expm1",
    "log.h": "log log2 log10 log1p",
    "root.h": "rsqrt cbrt",
    "trig.h": "sin cos tan sinpi cospi tanpi",
    "inverse_trig.h": "asin acos atan asinpi acospi atanpi",
    "hyperbolic.h": "sinh cosh tanh asinh acosh atanh",
    "erf.h": "erf erfc",
    "gamma.h": "tgamma lgamma",
    "exact.h": "round logb",
}
_BINARY = {
    "pow.h": "pow powr",
    "root.h": "hypot",
    "inverse_trig.h": "atan2 atan2pi",
    "remainder.h": "fmod remainder",
    "exact.h": "fdim maxmag minmag",
}
_INSTRUCTIONS = {"fabs": "abs", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "roundeven"}
_NATIVE_UNARY = (
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "sqrt",
    "rsqrt",
    "recip",
)
_NATIVE_BINARY = ("powr", "divide")
# The specification does not relax rsqrt's bound, which the native form misses on some CPUs. Nor does it let
# a logarithm of zero or of a subnormal be wrong, and leaving those out is most of what the native ones save.
_RELAXED = {*_NATIVE_UNARY, *_NATIVE_BINARY} - {"rsqrt", "log", "log2", "log10"}
_INCLUDE = re.compile(r'^#include "(.*)"$', re.MULTILINE)


@cache
def _source(file: str, bits: int) -> str:
    """The file with all that it includes. A part's text is its cache key, so clang must read no files."""
    included: set[str] = set()

    def read(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = Path(__file__).with_name(name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: read(match[1]), text)

    names = ("double.h" if bits == 64 else "float.h", "real.h", file)
    return "\n".join([f"#define REAL_BITS {bits}", *map(read, names)])


def _define_scalar(
    signature: str,
    body: Text,
    file: str,
    elements: Sequence[str] = FLOATS,
    *,
    relaxed: str | None = None,
) -> None:
    """`relaxed` is the body under fast math, which leaves double as it is."""
    stores = "$AS" in signature
    for element in elements:
        family.define(
            signature,
            body,
            (element,),
            SCALAR,
            spaces=WRITABLE_SPACES if stores else ("",),
            header=lambda type: _source(file, max(type.bits, 32)),
            relaxed=None if element == "double" else relaxed,
            noinline=not stores,
        )


def _define(
    signature: str,
    body: Text,
    file: str = "real.h",
    elements: Sequence[str] = FLOATS,
    *,
    relaxed: str | None = None,
) -> None:
    """Define a scalar function, and the vector overloads that call it."""
    _define_scalar(signature, body, file, elements, relaxed=relaxed)
    family.define_by_lanes(signature, elements, spaces=WRITABLE_SPACES if "$AS" in signature else ("",))


def _define_algorithms(files: dict[str, str], parameters: str, arguments: str) -> None:
    for file, names in files.items():
        for name in names.split():
            relaxed = {"pow": "return __relaxed_pow((real)x, (real)y);"}.get(name)
            if name in _RELAXED:
                relaxed = f"return native_{name}({arguments});"
            _define(f"$T {name}({parameters})", f"return real_{name}({arguments});", file, relaxed=relaxed)


def _define_reduced_precision(names: Sequence[str], parameters: str, arguments: str) -> None:
    for name in names:
        _define(
            f"$T native_{name}({parameters})",
            f"return real_native_{name}({arguments});",
            "native.h",
            ["float"],
        )
        # The half_ forms must keep the special values, which leaves little to save.
        precise = {"recip": "1 / x", "divide": "x / y"}.get(name, f"{name}({arguments})")
        _define(f"$T half_{name}({parameters})", f"return {precise};", elements=["float"])


def _define_instruction(signature: str, builtin: str, arguments: str, relaxed: Text | None = None) -> None:
    body = f"return __builtin_elementwise_{builtin}({arguments});"
    family.define(signature, body, FLOATS, relaxed=relaxed)


def _fract(type: Type) -> str:
    return f"*whole = round_down(x); return real_fract(x, 1 - power_of_two(-{type.precision}));"


_define_algorithms(_UNARY, "$T x", "(real)x")
_define_algorithms(_BINARY, "$T x, $T y", "(real)x, (real)y")
_define_reduced_precision(_NATIVE_UNARY, "$T x", "x")
_define_reduced_precision(_NATIVE_BINARY, "$T x, $T y", "x, y")

for _name, _builtin in _INSTRUCTIONS.items():
    _define_instruction(f"$T {_name}($T x)", _builtin, "x")
_define_instruction("$T copysign($T x, $T y)", "copysign", "x, y")
_define_instruction(
    "$T sqrt($T x)",
    "sqrt",
    "x",
    lambda type: f"return {'native_sqrt' if type.element == 'float' else '__builtin_elementwise_sqrt'}(x);",
)

for _name, _operator in (("fmax", ">"), ("fmin", "<")):
    _pick = f"y {_operator} x ? ($T)y : x"
    family.define(f"$T {_name}($T x, $T y)", f"return x != x ? y : {_pick};", FLOATS)
    family.define(f"$T {_name}($T x, $S y)", f"return x != x ? ($T)y : {_pick};", FLOATS, VECTORS)

for _name in ("fma", "mad"):
    _signature = f"$T {_name}($T x, $T y, $T z)"
    family.define(_signature, "return __builtin_elementwise_fma(x, y, z);", ("float", "double"))
    _define(_signature, "return sum_rounded_to_odd((float)x * y, z);", "exact.h", ["half"])

_define("$T pown($T x, int$N n)", "return real_pown(x, n);", "pow.h")
_define("$T rootn($T x, int$N n)", "return real_rootn(x, n);", "pow.h")
_define("$T ldexp($T x, int$N n)", "return real_ldexp(x, n);", "exact.h")
family.define("$T ldexp($T x, int n)", "return ldexp(x, (int$N)n);", FLOATS, VECTORS)
_define("int$N ilogb($T x)", "return real_ilogb(x);", "exact.h")
family.define("$T nan($U code)", "return as_$T(($U)(code | as_$U(($T)NAN)));", FLOATS)
_define(
    "$T nextafter($T x, $T y)",
    """
    $U away_from_zero = as_$U(x) + 1, toward_zero = as_$U(x) - 1;
    $U smallest = as_$U(y) & as_$U(($T)-0.0f) | 1;
    $U next = x == 0 ? smallest : (x < y) == (x > 0) ? away_from_zero : toward_zero;
    return x != x | y != y ? x + y : x == y ? y : as_$T(next);
    """,
)

_define("$T sincos($T x, $AS $T *cosine)", "*cosine = cos(x); return sin(x);")
_define("$T fract($T x, $AS $T *whole)", _fract, "exact.h")
_define("$T modf($T x, $AS $T *whole)", "*whole = round_to_zero(x); return real_modf(x);", "exact.h")
_define(
    "$T frexp($T x, $AS int$N *exponent)",
    "Parts parts = real_frexp(x); *exponent = parts.exponent; return parts.fraction;",
    "exact.h",
)
_define("$T lgamma_r($T x, $AS int$N *sign)", "*sign = gamma_sign(x); return lgamma(x);", "gamma.h")
_define(
    "$T remquo($T x, $T y, $AS int$N *quotient)",
    "*quotient = __remquo_quotient((real)x, (real)y); return remainder(x, y);",
    "remainder.h",
)

# These are not part of OpenCL C. They stand alone so that a kernel holds at most one copy of each.
_define_scalar(
    "$U __reduce_huge_angle($T x)", "return packed_huge_angle(x);", "huge_angle.h", ("float", "double")
)
_define_scalar(
    "int __remquo_quotient($T x, $T y)", "return real_quotient(x, y);", "remainder.h", ("float", "double")
)
_define_scalar("$T __relaxed_pow($T x, $T y)", "return relaxed_pow(x, y);", "native.h", ["float"])
