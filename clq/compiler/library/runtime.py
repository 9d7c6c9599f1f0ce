"""What C's libraries would give to clang's code: the rest of its math, and arithmetic on 128 bits.

No source calls these by name. See `substitutes.py` and `reader/defined.py`.
"""

from functools import partial

from clq.compiler.library.family import Family
from clq.compiler.library.types import FLOATS, SCALAR

family = Family()
define = partial(family.define, elements=FLOATS, widths=SCALAR)

define("long __lround($T x)", "return round(x);")
define("long __lrint($T x)", "return rint(x);")
define("$T __scalbln($T x, long n)", "return ldexp(x, convert_int_sat(n));")
define("$T __frexp_fraction($T x)", "int exponent; return frexp(x, &exponent);")
define("int __frexp_exponent($T x)", "int exponent; frexp(x, &exponent); return exponent;")
define("$T __modf_fraction($T x)", "$T whole; return modf(x, &whole);")
for element in ("float", "double"):
    define(
        f"$T __remquo_{element}($T x, $T y, __generic int *quotient)",
        "return remquo(x, y, quotient);",
        elements=(element,),
        overloaded=False,
    )

# Nothing here may divide or convert 128 bits, which would call itself.
_WIDE = """
typedef __uint128_t Wide;
HELPER int length_of(Wide x) { return 128 - __builtin_clzg(x, 128); }
"""
define_wide = partial(define, elements=("ulong",), header=_WIDE, overloaded=False)

define_wide(
    "__uint128_t __udiv128(__uint128_t a, __uint128_t b)",
    """
    if ((a | b) >> 64 == 0) return (ulong)a / (ulong)b;
    Wide quotient = 0;
    for (int shift = length_of(a) - length_of(b); shift >= 0; shift--) {
        bool fits = a >= b << shift;
        a -= fits ? b << shift : 0;
        quotient = quotient << 1 | fits;
    }
    return quotient;
    """,
)
# The last of the 64 bits that stay tells whether any below were set, so the result rounds only once.
for element in ("float", "double"):
    define_wide(
        f"{element} __u128_to_{element}(__uint128_t x)",
        f"""
        int shift = __builtin_elementwise_max(length_of(x) - 64, 0);
        ulong top = (ulong)(x >> shift) | (x >> shift << shift != x);
        return ({element})top * as_float(127 + shift << 23);
        """,
    )
define_wide(
    "__uint128_t __double_to_u128(double x)",
    """
    if (x >= 0x1p128) return -1;
    ulong high = x * 0x1p-64, low = x - high * 0x1p64;
    return x >= 1 ? (Wide)high << 64 | low : 0;
    """,
)
