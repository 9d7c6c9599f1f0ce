"""The common functions."""

from clq.compiler.library.family import Family
from clq.compiler.library.types import FLOATS, VECTORS, WIDTHS

family = Family("#pragma OPENCL FP_CONTRACT ON")

# `$P` marks the parameters that may also be scalars beside a vector.
_WITH_SCALAR_FORMS = {
    "$T clamp($T x, $P low, $P high)": """
        x = x > low ? x : ($T)low;
        return x < high ? x : ($T)high;
    """,
    "$T max($T x, $P y)": "return x < y ? ($T)y : x;",
    "$T min($T x, $P y)": "return y < x ? ($T)y : x;",
    "$T mix($T x, $T y, $P share)": "return x + (y - x) * share;",
    "$T step($P edge, $T x)": "return x < edge ? ($T)0 : ($T)1;",
    "$T smoothstep($P low, $P high, $T x)": """
        $T t = clamp((x - low) / (high - low), ($T)0, ($T)1);
        return t * t * (3 - 2 * t);
    """,
}
for signature, body in _WITH_SCALAR_FORMS.items():
    family.define(signature.replace("$P", "$T"), body, FLOATS, WIDTHS)
    family.define(signature.replace("$P", "$S"), body, FLOATS, VECTORS)

family.define("$T degrees($T x)", "return x * ($S)(180 / M_PI);", FLOATS)
family.define("$T radians($T x)", "return x * ($S)(M_PI / 180);", FLOATS)
family.define("$T sign($T x)", "return x > 0 ? ($T)1 : x < 0 ? ($T)-1 : x == 0 ? x : ($T)0;", FLOATS)
