"""Derives the constants and polynomials of the math library.

`python -m tools.fit_math` rewrites float.h and double.h, and prints the error of each polynomial.
"""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

mp.mp.prec = 256
FOLDER = Path(__file__).parents[1] / "clq/compiler/library/math"
GRID_POINTS = 400
LAWSON_STEPS = 300

Real = Any  # mpmath has no annotations


class Format(NamedTuple):
    name: str
    precision: int
    exponent_bits: int
    suffix: str

    def either(self, for_float: Any, for_double: Any) -> Any:
        return for_float if self.name == "float" else for_double

    def round(self, value: Real) -> Real:
        return mp.fadd(value, 0, prec=self.precision)

    def literal(self, value: Real) -> str:
        digits, exponent = float(self.round(value)).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.suffix}"


class Fit(NamedTuple):
    """The polynomial P of `terms` terms that minimizes the largest |P - function| * weight."""

    name: str
    terms: int
    low: Real
    high: Real
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real] | None = None  # the default measures P's relative error


def tail_of(name: str, terms: int, limit: Real, function: Callable[[Real], Real], power: int) -> Fit:
    """The P in function(x) = x^power (1 + z P(z)), where z = x^2."""

    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z) ** power

    return Fit(name, terms, 0, limit**2, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z))


def exponential(name: str, terms: int, base: Real) -> Fit:
    """The P in base^r = 1 + r P(r)."""
    limit = 0.504 / mp.log(base, 2)
    return Fit(name, terms, -limit, limit, lambda r: (base**r - 1) / r, lambda r: r / base**r)


def log_atanh(g: Real) -> Real:
    return 2 * mp.atanh(g / 2)


def stirling_remainder(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def scaled_erfc(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 3)


def fits(format: Format) -> Iterator[Fit]:
    either = format.either
    half_ln2, low, high = 0.504 * mp.ln2, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
    quarter_pi, g = 1.02 * mp.pi / 4, 2 * high / (2 + high)
    for name, terms, scale in (("EXP", either(5, 10), mp.exp), ("EXPM1", either(5, 10), mp.expm1)):
        yield Fit(
            name,
            terms,
            -half_ln2,
            half_ln2,
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r, s=scale: r**2 / s(r),
        )
    yield exponential("EXP2", either(6, 11), mp.mpf(2))
    yield exponential("EXP10", either(6, 11), mp.mpf(10))
    yield Fit(
        "LOG", either(8, 20), low, high, lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f)
    )
    yield either(
        tail_of("WIDE_LOG", 4, g, log_atanh, 1),
        Fit(
            "WIDE_LOG", 7, 0, g**2, lambda z: (log_atanh(z**0.5) / z**0.5 - 1 - z / 12) / z**2, lambda z: z**2
        ),
    )
    yield Fit("CBRT", either(5, 10), low, high, lambda f: mp.cbrt(1 + f))
    yield tail_of("SIN", either(3, 6), quarter_pi, mp.sin, 1)
    yield tail_of("COS", either(3, 6), quarter_pi, mp.cos, 0)
    yield tail_of("TAN", either(7, 14), quarter_pi, mp.tan, 1)
    yield tail_of("ASIN", either(5, 12), mp.mpf(0.5), mp.asin, 1)
    yield tail_of("ATAN", either(8, 19), mp.mpf(1), mp.atan, 1)
    yield Fit(
        "ERF",
        either(8, 22),
        0,
        either(4, 6),
        lambda x: mp.log(mp.erfc(x), 2) / x,
        lambda x: x * mp.ln2 * mp.erfc(x) / mp.erf(x),
    )
    yield Fit("ERFC", either(10, 22), -1, either(0.56, 0.81), scaled_erfc)
    yield Fit("RECIPROCAL_GAMMA", either(9, 17), -0.5, 0.5, lambda f: (mp.rgamma(1 + f) - 1) / f)
    yield Fit("LGAMMA", either(9, 19), -0.5, 0.5, lambda f: mp.loggamma(2 + f) / f)
    yield Fit("STIRLING", either(2, 5), 0, mp.mpf(1) / 64, stirling_remainder, lambda z: mp.sqrt(z) / 8)
    if format.name == "float":
        yield Fit("NATIVE_EXP2", 5, -0.5, 0.5, lambda r: 2 * (2**r - 1) / r, lambda r: r / 2 ** (r + 1))
        yield Fit("NATIVE_LOG2", 8, low, high, lambda f: mp.log(1 + f, 2) / f, lambda f: f)
        yield tail_of("NATIVE_SIN", 4, mp.pi / 2, mp.sin, 1)
        yield Fit("NATIVE_COS", 4, 0, mp.pi**2 / 4, lambda z: (mp.cos(z**0.5) - 1) / z, lambda z: z)


def pieces(name: str, value: Real, *precisions: int) -> Iterator[tuple[str, Real]]:
    """Positive numbers of these precisions that add up to the value."""
    for number, precision in enumerate(precisions, 1):
        piece = mp.fadd(value, 0, prec=precision, rounding="n" if number == len(precisions) else "d")
        yield f"{name}_PART{number}", piece
        value -= piece


def constants(format: Format) -> Iterator[tuple[str, Real]]:
    full = format.precision
    short = full - format.exponent_bits  # its product with any exponent is exact
    yield from {
        "PI": mp.pi,
        "PI_REST": mp.pi - format.round(mp.pi),
        "INVERSE_PI": 1 / mp.pi,
        "LN2": mp.ln2,
        "LOG2_E": 1 / mp.ln2,
        "LOG2_10": mp.log(10, 2),
        "LOG10_E": 1 / mp.ln10,
        "SQRT_HALF": mp.sqrt(0.5),
        "CBRT2": mp.cbrt(2),
        "CBRT_HALF": mp.cbrt(0.5),
        "TWELFTH": mp.mpf(1) / 12,
        "TWELFTH_REST": mp.mpf(1) / 12 - format.round(mp.mpf(1) / 12),
        "STIRLING_OFFSET": (mp.log(2 * mp.pi) - 1) / 2,
    }.items()
    yield from pieces("LN2", mp.ln2, short, full)
    yield from pieces("LOG10_2", mp.log10(2), short, full)
    yield from pieces("HALF_PI", mp.pi / 2, full, full, full)


def two_over_pi_limbs(count: int) -> list[str]:
    """2/pi in 32-bit digits, of which the first lies before the point."""
    with mp.workprec(32 * count + 64):
        digits = int(mp.ldexp(2 / mp.pi, 32 * (count - 1)))
    return [f"0x{digits >> 32 * place & 0xFFFFFFFF:08x}" for place in reversed(range(count))]


def minimax_step(basis: Any, target: Any) -> Any:
    """The combination of the rows of `basis` with the least largest error, by Lawson's iteration."""
    weights = np.ones(len(target))
    for _ in range(LAWSON_STEPS):
        solution = np.linalg.lstsq((basis * weights) @ basis.T, (basis * weights) @ target)[0]
        weights *= abs(target - solution @ basis)
        weights /= weights.sum()
    return solution


def solve(fit: Fit, format: Format) -> tuple[list[Real], Real]:
    """The coefficients, lowest first, and their error. Each is rounded, then the later ones are refitted."""
    shares = [(1 - mp.cospi((i + mp.mpf(0.5)) / GRID_POINTS)) / 2 for i in range(GRID_POINTS)]
    points = np.array([fit.low + (fit.high - fit.low) * share for share in shares])
    values = np.array([fit.function(x) for x in points])
    weights = abs(np.array([fit.weight(x) for x in points]) if fit.weight else 1 / values)
    powers = [weights * points**degree for degree in range(fit.terms)]
    # Orthonormal from the highest power down: only the last row holds any of the lowest power.
    basis: list[Any] = []
    for power in reversed(powers):
        row = power - sum(earlier * mp.fdot(earlier, power) for earlier in basis)
        basis.append(row / mp.norm(list(row)))
    error, coefficients = values * weights, []
    for power in powers:
        residual = error - sum(row * mp.fdot(row, error) for row in basis)
        step = minimax_step(np.array(basis, dtype=float), residual.astype(float))
        last = basis.pop()
        coefficients.append(format.round((mp.fdot(last, error) + step[-1]) / mp.fdot(last, power)))
        error = error - power * coefficients[-1]
    return coefficients, max(abs(error))


def macro(name: str, values: list[str]) -> str:
    return " \\\n    ".join(textwrap.wrap(f"#define {name} {', '.join(values)}", 100))


def header(format: Format) -> Iterator[str]:
    yield "// Generated by tools/fit_math.py. Polynomials list their lowest coefficient first."
    for name, value in constants(format):
        yield macro(name, [format.literal(value)])
    yield macro("TWO_OVER_PI_LIMBS", two_over_pi_limbs(format.either(8, 38)))
    for fit in fits(format):
        coefficients, error = solve(fit, format)
        print(f"{format.name} {fit.name}: {float(error * 2**format.precision):.2g} * 2^-{format.precision}")
        yield macro(f"{fit.name}_POLYNOMIAL", [format.literal(value) for value in coefficients])


def main() -> None:
    for format in (Format("float", 24, 8, "f"), Format("double", 53, 11, "")):
        (FOLDER / f"{format.name}.h").write_text("\n".join([*header(format), ""]))


if __name__ == "__main__":
    main()
