"""The integer functions."""

from clq.compiler.library.family import Family
from clq.compiler.library.types import INTEGERS, SIGNED, UNSIGNED, VECTORS, Type

family = Family()
define = family.define

_NARROW = tuple(name for name in INTEGERS if Type(name).bits < 64)


def _with_casts(builtin: str, *arguments: str) -> str:
    # Scalars narrower than int are promoted on their way into an operator, so the casts matter.
    return f"return __builtin_elementwise_{builtin}({', '.join(f'($T)({a})' for a in arguments)});"


for name in ("min", "max"):
    define(f"$T {name}($T x, $T y)", _with_casts(name, "x", "y"), INTEGERS)
    define(f"$T {name}($T x, $S y)", _with_casts(name, "x", "y"), INTEGERS, VECTORS)

_CLAMP = _with_casts("min", "__builtin_elementwise_max(x, ($T)low)", "high")
define("$T clamp($T x, $T low, $T high)", _CLAMP, INTEGERS)
define("$T clamp($T x, $S low, $S high)", _CLAMP, INTEGERS, VECTORS)

define("$U abs($T x)", "return as_$U(($T)__builtin_elementwise_abs(x));", SIGNED)
define("$U abs($T x)", "return x;", UNSIGNED)
define(
    "$U abs_diff($T x, $T y)",
    "return as_$U(__builtin_elementwise_max(x, y)) - as_$U(__builtin_elementwise_min(x, y));",
    INTEGERS,
)

define("$T add_sat($T x, $T y)", _with_casts("add_sat", "x", "y"), INTEGERS)
define("$T sub_sat($T x, $T y)", _with_casts("sub_sat", "x", "y"), INTEGERS)
define("$T hadd($T x, $T y)", "return (x & y) + ((x ^ y) >> 1);", INTEGERS)
define("$T rhadd($T x, $T y)", "return (x | y) - ((x ^ y) >> 1);", INTEGERS)

define("$T clz($T x)", "return __builtin_elementwise_clzg(x, ($T)$BITS);", INTEGERS)
define("$T ctz($T x)", "return __builtin_elementwise_ctzg(x, ($T)$BITS);", INTEGERS)
define("$T popcount($T x)", "return __builtin_elementwise_popcount(x);", INTEGERS)
define("$T rotate($T x, $T count)", "return __builtin_elementwise_fshl(x, x, count);", INTEGERS)

# Beyond 24 bits the result is the implementation's choice, and code in the wild relies on a full product.
define("$T mul24($T x, $T y)", "return x * y;", ("int", "uint"))
define("$T mad24($T x, $T y, $T z)", "return x * y + z;", ("int", "uint"))

define(
    "$T mul_hi($T x, $T y)",
    lambda t: f"return $CAST($CAST(x, {t.doubled}) * $CAST(y, {t.doubled}) >> $BITS, $T);",
    ("int", "uint"),
)
define(
    "$T mul_hi($T x, $T y)",
    "return $CAST($CAST(x, uint$N) * $CAST(y, uint$N) >> $BITS, $T);",
    ("char", "uchar", "short", "ushort"),
)
# LLVM would recognize the usual ways to carry, and then multiply a lane at a time.
define(
    "$T mul_hi($T x, $T y)",
    """
    $T x0 = x & 0xffffffffUL, x1 = x >> 32, y0 = y & 0xffffffffUL, y1 = y >> 32;
    return x1 * y1 + (hadd(x1 * y0 + (x0 * y0 >> 32), x0 * y1) >> 31);
    """,
    ("ulong",),
)
# Read as unsigned, a negative factor is 2^64 too large, which adds the other factor to the high half.
define(
    "$T mul_hi($T x, $T y)",
    "return as_$T(mul_hi(as_$U(x), as_$U(y)) - as_$U(x >> 63 & y) - as_$U(y >> 63 & x));",
    ("long",),
)
define("$T mad_hi($T x, $T y, $T z)", "return as_$T(($U)(as_$U(mul_hi(x, y)) + as_$U(z)));", INTEGERS)

define(
    "$T mad_sat($T x, $T y, $T z)",
    lambda t: (
        f"""
    {t.doubled} exact = $CAST(x, {t.doubled}) * $CAST(y, {t.doubled}) + $CAST(z, {t.doubled});
    return convert_${{T}}_sat(exact);
    """
    ),
    _NARROW,
)
define(
    "$T mad_sat($T x, $T y, $T z)",
    "return mul_hi(x, y) == 0 ? __builtin_elementwise_add_sat(x * y, z) : ($T)ULONG_MAX;",
    ("ulong",),
)
define(
    "$T mad_sat($T x, $T y, $T z)",
    """
    $U low = as_$U(x) * as_$U(y) + as_$U(z);
    $T high = mul_hi(x, y) + (z >> 63) + (low < as_$U(z) ? ($T)1 : ($T)0);
    return high == as_$T(low) >> 63 ? as_$T(low) : high >> 63 ^ LONG_MAX;
    """,
    ("long",),
)

define(
    lambda t: f"{t.doubled} upsample($T high, $U low)",
    lambda t: (
        f"""
    {t.doubled.unsigned} both = $CAST(high, {t.doubled.unsigned}) << $BITS | $CAST(low, {t.doubled.unsigned});
    return as_{t.doubled}(both);
    """
    ),
    _NARROW,
)
