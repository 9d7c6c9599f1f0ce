"""The relational functions. Like the operators, they give 1 for a scalar and -1 in a vector's lane."""

from clq.compiler.library.family import Family
from clq.compiler.library.types import FLOATS, NUMBERS, SIGNED, Type

family = Family("#define MAGNITUDE __builtin_elementwise_abs")
define = family.define

_COMPARISONS = {
    "isequal": "x == y",
    "isnotequal": "x != y",
    "isgreater": "x > y",
    "isgreaterequal": "x >= y",
    "isless": "x < y",
    "islessequal": "x <= y",
    "islessgreater": "(x < y) | (x > y)",
    "isordered": "(x == x) & (y == y)",
    "isunordered": "(x != x) | (y != y)",
}
for name, test in _COMPARISONS.items():
    define(f"$R {name}($T x, $T y)", f"return {test};", FLOATS)

_SMALLEST_NORMAL = {"half": "HALF_MIN", "float": "FLT_MIN", "double": "DBL_MIN"}

define("$R isfinite($T x)", "return MAGNITUDE(x) < ($S)INFINITY;", FLOATS)
define("$R isinf($T x)", "return MAGNITUDE(x) == ($S)INFINITY;", FLOATS)
define("$R isnan($T x)", "return x != x;", FLOATS)
define(
    "$R isnormal($T x)",
    lambda t: f"return (MAGNITUDE(x) >= {_SMALLEST_NORMAL[t.element]}) & (MAGNITUDE(x) < ($S)INFINITY);",
    FLOATS,
)
define("$R signbit($T x)", "return as_$I(x) < ($I)0;", FLOATS)


def _top_bit_of_all_lanes(operator: str, type: Type) -> str:
    return f"return ({operator.join(f'x{lane}' for lane in type.lanes)}) < 0;"


define("int any($T x)", lambda t: _top_bit_of_all_lanes("|", t), SIGNED)
define("int all($T x)", lambda t: _top_bit_of_all_lanes("&", t), SIGNED)

define(
    "$T bitselect($T a, $T b, $T c)",
    "return as_$T(($U)(as_$U(a) & ~as_$U(c) | as_$U(b) & as_$U(c)));",
    NUMBERS,
)
# The operator, too, tests a scalar for zero and a vector's lanes for their top bits.
for condition in ("$I", "$U"):
    define(f"$T select($T a, $T b, {condition} c)", "return as_$I(c) ? b : a;", NUMBERS)
