"""The functions with one right answer, and the vector and pointer forms."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tools.math_kernels import Call, evaluate
from tools.math_reference import FUNCTIONS, is_pole, random_values, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.float16, np.float32, np.float64]
INT = np.iinfo(np.int32)


def operands(dtype):
    rng = np.random.default_rng(5)
    near_ties = [np.nextafter(dtype(0.5), dtype(0)), 2.5, -2.5, 2 ** np.finfo(dtype).nmant + 1]
    specials = np.append(special_values(dtype), near_ties).astype(dtype)
    columns = [np.append(grid, random_values(dtype, 1000, rng)) for grid in np.meshgrid(specials, specials)]
    return [values * dtype(1) for values in (*columns, rng.permutation(columns[0]))]  # NaNs turn quiet


def assert_same(got, expected, label):
    """Equal with the sign of zero, but all NaNs are alike."""
    expected = np.asarray(expected).astype(got.dtype)
    np.testing.assert_array_equal(got, expected, err_msg=label)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]), err_msg=label)


def fmax(x, y):
    return np.where((x < y) | np.isnan(x), y, x)


def fmin(x, y):
    return np.where((y < x) | np.isnan(x), y, x)


def fract(x):
    below_one = 1 - np.finfo(x.dtype).epsneg
    return np.where((x == 0) | np.isinf(x), np.copysign(0, x), np.minimum(x - np.floor(x), below_one))


def quotient(x, y):
    if not (np.isfinite(x) and np.isfinite(y) and y):
        return 0
    exact = round(Fraction(float(x)) / Fraction(float(y)))
    return abs(exact) % 128 * (-1 if exact < 0 else 1)


def gamma_sign(x):
    return np.select([is_pole(x) | np.isnan(x), (x < 0) & (np.floor(x) % 2 == 1)], [0, -1], 1)


def expectations(x, y):
    ordinary = np.isfinite(x) & (x != 0)
    fraction, exponent = np.frexp(x)
    reals = {
        "ceil(x)": np.ceil(x),
        "copysign(x, y)": np.copysign(x, y),
        "fabs(x)": abs(x),
        "fdim(x, y)": np.where(x <= y, 0, x - y),
        "floor(x)": np.floor(x),
        "fmax(x, y)": fmax(x, y),
        "fmin(x, y)": fmin(x, y),
        "fract(x, &other)": fract(x),
        "fract(x, &other), other": np.floor(x),
        "frexp(x, &integer)": fraction,
        "logb(x)": np.where(ordinary, exponent - 1, np.log(abs(x))),
        "maxmag(x, y)": np.select([abs(x) > abs(y), abs(y) > abs(x)], [x, y], fmax(x, y)),
        "minmag(x, y)": np.select([abs(x) < abs(y), abs(y) < abs(x)], [x, y], fmin(x, y)),
        "modf(x, &other)": np.modf(x)[0],
        "modf(x, &other), other": np.trunc(x),
        "nextafter(x, y)": np.where(x == y, y, np.nextafter(x, y)),
        "remquo(x, y, &integer)": FUNCTIONS["remainder"].double(x, y),
        "rint(x)": np.rint(x),
        "round(x)": np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
        "trunc(x)": np.trunc(x),
    }
    integers = {
        "frexp(x, &integer), integer": np.where(ordinary, exponent, 0),
        "ilogb(x)": np.select([ordinary, x == 0], [exponent - 1, INT.min], INT.max),
        "lgamma_r(x, &integer), integer": gamma_sign(x),
        "remquo(x, y, &integer), integer": list(map(quotient, x, y)),
    }
    return reals, integers


@pytest.mark.parametrize(("dtype", "width"), [*((dtype, 1) for dtype in DTYPES), (np.float32, 3)])
def test_exact_functions(dtype, width):
    x, y, _ = operands(dtype)
    reals, integers = expectations(x, y)
    calls = {text: Call(text, [x, y], np.int32 if text in integers else dtype) for text in reals | integers}
    for text, got in evaluate(calls, width=width).items():
        assert_same(got, (reals | integers)[text], text)


def rounded_once(x, y, z):
    if not np.isfinite([x, y, z]).all():
        return z if np.isfinite([x, y]).all() else x * y + z
    exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
    if exact == 0:
        return x * y + z
    info = np.finfo(type(x))
    exponent = (
        abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    )  # the latter is a power of 2
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(abs(exact) / ulp) * ulp
    return math.copysign(np.inf if size > float(info.max) else size, -1 if exact < 0 else 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_fma_rounds_once(dtype):
    x, y, z = operands(dtype)
    z[::3] = -(x * y)[::3]
    # The product is a tie, which the tiny addend must decide.
    x[-1], y[-1], z[-1] = 3 * 2**10, 1 + np.finfo(dtype).eps, -np.finfo(dtype).smallest_subnormal
    for name, got in evaluate({name: Call(f"{name}(x, y, z)", [x, y, z]) for name in ("fma", "mad")}).items():
        assert_same(got, list(map(rounded_once, x, y, z)), name)


def test_nan_is_nan_for_any_code():
    codes = {dtype: np.array([0, 1, -1]).astype(f"u{np.finfo(dtype).bits // 8}") for dtype in DTYPES}
    for got in evaluate({dtype: Call("nan(x)", [codes[dtype]], dtype) for dtype in DTYPES}).values():
        assert np.isnan(got).all()


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 4), (np.float64, 3), (np.float16, 2)])
def test_each_form_agrees_with_the_scalar_function(dtype, width):
    x, y, _ = operands(dtype)
    n = np.resize(np.arange(-9, 10, dtype=np.int32), len(x))
    plain_forms = {
        ("exp(x)", "exp(x)"): [x],
        ("sincos(x, &other)", "sin(x)"): [x],
        ("sincos(x, &other), other", "cos(x)"): [x],
        ("lgamma_r(x, &integer)", "lgamma(x)"): [x],
        ("atan2(x, y)", "atan2(x, y)"): [x, y],
        ("pown(x, y)", "pown(x, y)"): [x, n],
        ("ldexp(x, y)", "ldexp(x, y)"): [x, n],
        ("ldexp(x, 3)", "x * 8"): [x],
        ("fmax(x, y.s0 - y.s0)", "fmax(x, y)"): [x, np.zeros_like(x)],
    }
    vectors = evaluate({key: Call(key[0], values) for key, values in plain_forms.items()}, width=width)
    scalars = evaluate({key: Call(key[1], values) for key, values in plain_forms.items()})
    for key in plain_forms:
        assert_same(vectors[key], scalars[key], key[0])
