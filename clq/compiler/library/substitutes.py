"""The built-ins that stand in for C's math library, which no device has.

clang turns `__builtin_sinf` into `llvm.sin.f32`, and `__builtin_erff` into a call of `erff`.
"""

import re

from clq.compiler.library.catalog import is_builtin

_SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim
    floor fma fmax fmin fmod hypot ilogb ldexp lgamma log log10 log1p log2 logb nextafter pow remainder rint
    round sin sinh sqrt tan tanh tgamma trunc
"""
# Each function's results, of which an intrinsic may have two.
_RESULTS = {name: (name,) for name in _SAME_NAME.split()} | {
    "powi": ("pown",),
    "scalbn": ("ldexp",),
    "scalbln": ("__scalbln",),
    "remquo": ("__remquo",),
    "sincos": ("sin", "cos"),
    "frexp": ("__frexp_fraction", "__frexp_exponent"),
    "modf": ("__modf_fraction", "trunc"),
    **dict.fromkeys(("lround", "llround"), ("__lround",)),
    **dict.fromkeys(("lrint", "llrint"), ("__lrint",)),
}
# The reader has these intrinsics as they are.
_INSTRUCTIONS = ("ceil", "copysign", "fabs", "floor", "fma", "rint", "sqrt", "trunc")
_NAME = re.compile(r"llvm\.([a-z\d]+)(?:\.(?:v\d+)?[if]\d+)+|([a-z\d]+?)(?:f|l|f16)?")
_PARAMETER = re.compile(r"[(,] ?(?:<\d+ x )?(\w+)")
_CODES = {"half": "Dh", "float": "f", "double": "d", "i32": "i", "i64": "l"}


def substitutes(symbol: str, prototype: str) -> tuple[str, ...]:
    """For each result of a function that a module only declares: the built-in that gives one lane of it.

    The prototype's types choose the overload, so a program may also declare `float sinf(float)` itself.
    """
    match = _NAME.fullmatch(symbol)
    if match is None or match[1] in _INSTRUCTIONS:
        return ()
    names = _RESULTS.get(symbol) or _RESULTS.get(match[1] or match[2], ())
    if not names:
        return ()
    types = _PARAMETER.findall(re.sub(r"addrspace\(\d+\)", "", prototype.partition(symbol)[2]))
    found = tuple(overload(name, types) for name in names)
    return found if all(map(is_builtin, found)) and (len(found) == 1 or match[1]) else ()


def overload(name: str, types: list[str]) -> str:
    """The symbol of a built-in for scalars of these LLVM types."""
    if "ptr" in types:  # A pointer is mangled differently on each target, so these have plain names.
        return f"{name}_{types[0]}"
    return f"_Z{len(name)}{name}" + "".join(_CODES.get(type, "?") for type in types)
