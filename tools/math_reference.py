"""What the math functions should return, and how far off they may be. The tests and the sweep share it."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

Array = Any


class Function(NamedTuple):
    allowed: float  # in ulps, from the OpenCL C specification
    exact: Callable[..., Any]  # mpmath, for finite and non-zero arguments inside the domain
    double: Callable[..., Array]  # NumPy, with every special value
    parameters: str = "x"  # "n" is an int, and any other letter has the result's type


def each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.tolist()), np.float64, len(x))


def sinpi(x: Array) -> Array:
    rest = x - np.rint(x)
    return np.where(rest == 0, np.copysign(0, x), np.sin(np.pi * rest) * (1 - 2 * (np.rint(x) % 2)))


def cospi(x: Array) -> Array:
    return sinpi(0.5 - abs(x) % 2) + 0


def is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def tgamma(x: Array) -> Array:
    overflows = (x > 171.6243769563027) | (abs(1 / x) == np.inf)
    value = each(math.gamma)(np.where(is_pole(x) | overflows, 1, x))
    return np.select([overflows, is_pole(x)], [np.copysign(np.inf, x), np.nan], value)


def lgamma(x: Array) -> Array:
    infinite = is_pole(x) | (x > 2.5599833278516383e305)
    return np.where(infinite, np.inf, each(math.lgamma)(np.where(infinite, 1, x)))


def powr(x: Array, y: Array) -> Array:
    return np.where(np.isnan(y * np.log(x)), np.nan, np.power(abs(x), y))


def rootn(x: Array, n: Array) -> Array:
    root = np.power(abs(x), 1 / n)
    return np.select([n % 2 == 1, (n == 0) | (x < 0)], [np.copysign(root, x), np.nan], root)


def remainder(x: Array, y: Array) -> Array:
    defined = np.isfinite(x) & (y != 0)
    return np.array([math.remainder(a, b) if ok else np.nan for a, b, ok in zip(x, y, defined, strict=True)])


def exact_remainder(rounding: Callable[[Fraction], int]) -> Callable[..., Any]:
    def function(x: Any, y: Any) -> Any:
        a, b = Fraction(float(x)), Fraction(float(y))
        return mp.mpf(float(a - b * rounding(a / b)))

    return function


FUNCTIONS = {
    "acos": Function(4, mp.acos, np.arccos),
    "acosh": Function(4, mp.acosh, np.arccosh),
    "acospi": Function(5, lambda x: mp.acos(x) / mp.pi, lambda x: np.arccos(x) / np.pi),
    "asin": Function(4, mp.asin, np.arcsin),
    "asinh": Function(4, mp.asinh, np.arcsinh),
    "asinpi": Function(5, lambda x: mp.asin(x) / mp.pi, lambda x: np.arcsin(x) / np.pi),
    "atan": Function(5, mp.atan, np.arctan),
    "atan2": Function(6, mp.atan2, np.arctan2, "xy"),
    "atan2pi": Function(6, lambda y, x: mp.atan2(y, x) / mp.pi, lambda y, x: np.arctan2(y, x) / np.pi, "xy"),
    "atanh": Function(5, mp.atanh, np.arctanh),
    "atanpi": Function(5, lambda x: mp.atan(x) / mp.pi, lambda x: np.arctan(x) / np.pi),
    "cbrt": Function(2, lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt),
    "cos": Function(4, mp.cos, np.cos),
    "cosh": Function(4, mp.cosh, np.cosh),
    "cospi": Function(4, mp.cospi, cospi),
    "erf": Function(16, mp.erf, each(math.erf)),
    "erfc": Function(16, lambda x: mp.erfc(min(max(x, -30), 30)), each(math.erfc)),
    "exp": Function(3, mp.exp, np.exp),
    "exp10": Function(3, lambda x: 10**x, lambda x: 10**x),
    "exp2": Function(3, lambda x: 2**x, np.exp2),
    "expm1": Function(3, mp.expm1, np.expm1),
    "fmod": Function(0, exact_remainder(math.trunc), np.fmod, "xy"),
    "hypot": Function(4, mp.hypot, np.hypot, "xy"),
    "ldexp": Function(
        0.5, lambda x, n: mp.ldexp(x, int(n)), lambda x, n: np.ldexp(x, n.astype(np.int32)), "xn"
    ),
    # The specification sets no bound for lgamma. This one is ours.
    "lgamma": Function(16, lambda x: mp.loggamma(x).real, lgamma),
    "log": Function(3, mp.log, np.log),
    "log10": Function(3, mp.log10, np.log10),
    "log1p": Function(2, mp.log1p, np.log1p),
    "log2": Function(3, lambda x: mp.log(x, 2), np.log2),
    "pow": Function(16, mp.power, np.power, "xy"),
    "pown": Function(16, mp.power, np.power, "xn"),
    "powr": Function(16, mp.power, powr, "xy"),
    "remainder": Function(0, exact_remainder(round), remainder, "xy"),
    "rootn": Function(16, lambda x, n: mp.sign(x) * abs(x) ** (1 / n), rootn, "xn"),
    "rsqrt": Function(2, lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x)),
    "sin": Function(4, mp.sin, np.sin),
    "sinh": Function(4, mp.sinh, np.sinh),
    "sinpi": Function(4, mp.sinpi, sinpi),
    "sqrt": Function(0.5, mp.sqrt, np.sqrt),  # float may be off by 3, but is not
    "tan": Function(5, mp.tan, np.tan),
    "tanh": Function(5, mp.tanh, np.tanh),
    "tanpi": Function(6, lambda x: mp.sinpi(x) / mp.cospi(x), lambda x: sinpi(x) / cospi(x)),
    "tgamma": Function(16, mp.gamma, tgamma),
}


def ulp_errors(name: str, x: Array, got: Array, reference: Array, rest: Array = 0) -> Array:
    """How far `got` is from the doubles `reference`, in ulps of its own type. `x` is the first argument.

    `rest` is what the reference lacks of the exact value, as a share of it. A wrong special value or
    sign of zero is infinitely far off.
    """
    info = np.finfo(got.dtype)
    size = abs(reference)
    if name == "lgamma":  # between its negative poles are zeros, where only the absolute error is small
        size = np.where(x < 0, np.maximum(size, 1), size)
    exponent = np.frexp(np.clip(size, info.tiny, info.max))[1] - 1 - info.nmant
    scaled = np.ldexp(reference, -exponent)
    errors = abs(np.ldexp(got.astype(np.float64), -exponent) - scaled - scaled * rest)
    errors[np.isnan(errors) | (np.signbit(got) != np.signbit(reference)) & (got == 0)] = np.inf
    errors[np.isinf(got) & (got == reference.astype(got.dtype)) | np.isnan(got) & np.isnan(reference)] = 0
    return errors


def errors_against_mpmath(name: str, arguments: list[Array], got: Array) -> Array:
    function = FUNCTIONS[name]
    with np.errstate(all="ignore"), mp.workprec(100):
        doubles = [argument.astype(np.float64) for argument in arguments]
        reference, rest = function.double(*doubles), np.zeros(len(got))
        ordinary = np.all([np.isfinite(values) & (values != 0) for values in doubles], axis=0)
        for i in np.flatnonzero(ordinary & np.isfinite(reference)):
            exact = function.exact(*(mp.mpf(values[i]) for values in doubles))
            if float(exact):  # mpmath's zero has no sign
                reference[i], rest[i] = exact, exact / float(exact) - 1
        return ulp_errors(name, doubles[0], got, reference, rest).round(9)


def special_values(dtype: Any) -> Array:
    info = np.finfo(dtype)
    large = 2.0 ** (info.nmant + 1)
    extremes = [0, np.inf, np.nan, info.smallest_subnormal, info.tiny, info.max]
    values = [*extremes, 0.5, 1, 1.5, 2, 3, large - 1, large]
    return np.array([*values, *np.negative(values)], dtype)


def edge_values(dtype: Any) -> Array:
    """The numbers around where results overflow, underflow or cancel, and where algorithms change."""
    info = np.finfo(dtype)
    limits = np.array([info.max, info.tiny, info.smallest_subnormal], np.float64)
    logarithms = [*np.log(limits), *np.log2(limits), *np.log10(limits), np.log(limits[0]) + np.log(2)]
    # No float, and no double, is nearer to a multiple of pi/2 than these are.
    hard_angles = [np.ldexp(16367173.0, 72), np.ldexp(6381956970095103.0, 797)]
    angles = np.pi / 4 * np.array([1, 2, 3, 4, 6, 8, 644, 100_000, 2**30])
    others = [0.5, 0.5**0.5, 1, 2**0.5, 2, 4, 6, 8, 10, 16, 20, 27, 35, 40, 41.5, 171, 177.5, 2**17, 2**40]
    centres = np.array([*limits, *np.sqrt(limits), *logarithms, *hard_angles, *angles, *others])
    with np.errstate(all="ignore"):
        values = centres.astype(dtype)
        values = np.concatenate([values, np.nextafter(values, dtype(0)), np.nextafter(values, dtype(np.inf))])
    return np.concatenate([values, -values])


def random_values(dtype: Any, count: int, rng: np.random.Generator) -> Array:
    """A mix of any bit patterns, everyday sizes, and numbers near one."""
    info, share = np.finfo(dtype), count // 5
    kinds = [
        np.frombuffer(rng.bytes(share * info.bits // 8), dtype),
        rng.uniform(-1, 1, share),
        rng.uniform(-1, 1, share) * 2 ** rng.uniform(0, np.log2(info.maxexp) + 0.5, share),
        rng.uniform(-1, 1, share) * 2 ** rng.uniform(-12, 12, share),
        1 + rng.uniform(-0.5, 0.5, share) * 2.0 ** -rng.integers(0, info.nmant, share),
    ]
    return rng.permutation(np.concatenate([kind.astype(dtype) for kind in kinds]))


def sample_arguments(name: str, dtype: Any, count: int) -> list[Array]:
    """Special values, edges and about `count` seeded random ones, for each parameter."""
    rng, parameters = np.random.default_rng(5), FUNCTIONS[name].parameters
    specials = special_values(dtype)
    x = np.concatenate([edge_values(dtype), random_values(dtype, count, rng)])
    if parameters == "x":
        return [np.concatenate([specials, x])]
    with np.errstate(all="ignore"):
        # Exponents that spread x^y over the whole range, where the error of log(x) counts most.
        spread = rng.uniform(-1.1, 1.1, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
        if parameters == "xn":
            y_specials = np.array([0, 1, -1, 2, -2, 3, -3, 2**31 - 1, -(2**31)])
            choices = [np.nan_to_num(spread).clip(-2e9, 2e9), rng.integers(-9, 10, len(x))]
            choices.append(rng.uniform(-2.5, 2.5, len(x)) * np.finfo(dtype).maxexp)
        else:
            y_specials = specials
            choices = [spread, np.rint(spread), rng.permutation(x), x * rng.uniform(-2, 2, len(x))]
        y = np.choose(rng.integers(len(choices), size=len(x)), choices)
        grid_x, grid_y = np.meshgrid(specials, y_specials)
        return [np.append(grid_x, x), np.append(grid_y, y).astype(np.int32 if parameters == "xn" else dtype)]
