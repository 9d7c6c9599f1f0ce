"""The geometric functions."""

from clq.compiler.library.family import Family
from clq.compiler.library.types import FLOATS, Type

_WIDTHS = (1, 2, 3, 4)
_WIDE = ("float", "double")

# The smallest normal number, and powers of two that bring the sum of any vector's squares into the
# normal range from below and from above.
_RESCALING = {"float": ("FLT_MIN", "0x1p86f", "0x1p-66f"), "double": ("DBL_MIN", "0x1p563", "0x1p-514")}

family = Family("#pragma OPENCL FP_CONTRACT ON")
define = family.define


def _rescale(type: Type) -> str:
    smallest, up, down = _RESCALING[type.element]
    return f"""
    $S rough = dot(p, p);
    p *= rough < {smallest} ? {up} : rough == INFINITY ? {down} : 1;
    $S undo = rough < {smallest} ? 1 / {up} : rough == INFINITY ? 1 / {down} : 1;
    """


define(
    "$S dot($T p, $T q)",
    lambda t: f"return {' + '.join(f'p{lane} * q{lane}' for lane in t.lanes)};",
    FLOATS,
    _WIDTHS,
)
define(
    "$T cross($T p, $T q)",
    """
    // Fusing only one of the products would leave cross(p, p) short of zero.
    #pragma OPENCL FP_CONTRACT OFF
    $T result = 0;
    result.xyz = p.yzx * q.zxy - p.zxy * q.yzx;
    return result;
    """,
    FLOATS,
    (3, 4),
)

define(
    "$S length($T p)",
    lambda t: _rescale(t) + "return __builtin_elementwise_sqrt(dot(p, p)) * undo;",
    _WIDE,
    _WIDTHS,
    relaxed="return __builtin_elementwise_sqrt(dot(p, p));",
)
define("$S length($T p)", "return length(convert_float$N(p));", ("half",), _WIDTHS)
define("$S distance($T p, $T q)", "return length(p - q);", FLOATS, _WIDTHS)

_UNIT_VECTOR = """
    $S square = dot(p, p);
    return p * (square == 0 ? 1 : 1 / __builtin_elementwise_sqrt(square));
"""
_INFINITIES_AS_ONES = """
    $T limit = __builtin_elementwise_abs(p) == INFINITY ? ($T)1 : ($T)0;
    p = dot(p, p) == INFINITY ? __builtin_elementwise_copysign(limit, p) : p;
"""
define(
    "$T normalize($T p)",
    lambda t: _rescale(t) + _INFINITIES_AS_ONES + _UNIT_VECTOR,
    _WIDE,
    _WIDTHS,
    relaxed=_UNIT_VECTOR,
)
define("$T normalize($T p)", "return convert_$T(normalize(convert_float$N(p)));", ("half",), _WIDTHS)

define("float fast_length($T p)", "return __builtin_elementwise_sqrt(dot(p, p));", ("float",), _WIDTHS)
define("float fast_distance($T p, $T q)", "return fast_length(p - q);", ("float",), _WIDTHS)
define(
    "$T fast_normalize($T p)",
    "float square = dot(p, p); return p * (square < FLT_MIN ? 1 : half_rsqrt(square));",
    ("float",),
    _WIDTHS,
)
