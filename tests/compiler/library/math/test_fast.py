"""The native_ functions and -cl-fast-relaxed-math keep the bounds that docs/math.md states."""

import numpy as np
import pytest

from tools.math_kernels import Call, evaluate
from tools.math_reference import FUNCTIONS, ulp_errors

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RELAXED = "-cl-fast-relaxed-math"
rng = np.random.default_rng(5)


def between(low, high):
    return rng.uniform(low, high, 20_000).astype(np.float32)


def allowed_for_exp(x, _):
    return 3 + np.floor(abs(2 * x))


def allowed_for_log(x, result):
    return np.where((x >= 0.5) & (x <= 2), 2**-21 / np.spacing(abs(result)), 3)


def allowed_for_sin(_, result):
    return 2**-22 / np.spacing(abs(result))


POSITIVE = np.concatenate([2 ** between(-125, 125), between(0.1, 8)])
ANGLES = np.concatenate([between(-4, 4), between(-1e5, 1e5)])
BOUNDS = {
    "exp": ([np.concatenate([between(-86.9, 88.7), between(-1, 1)])], allowed_for_exp),
    "exp2": ([np.concatenate([between(-125, 127.9), between(-1, 1)])], allowed_for_exp),
    "exp10": ([between(-37, 38)], lambda x, _: 3 + abs(4 * x)),
    "log": ([POSITIVE], allowed_for_log),
    "log2": ([POSITIVE], allowed_for_log),
    "log10": ([POSITIVE], lambda x, result: allowed_for_log(x, result) + 1),
    "sin": ([ANGLES], allowed_for_sin),
    "cos": ([ANGLES], allowed_for_sin),
    "tan": ([between(-1.5, 1.5)], lambda *_: 64),
    "powr": ([between(0.01, 100), between(-15, 15)], lambda *_: 256),
    "sqrt": ([POSITIVE], lambda *_: 2),
    "rsqrt": ([POSITIVE], lambda *_: 8),
}


@pytest.mark.parametrize(("prefix", "options"), [("native_", ""), ("", RELAXED)])
def test_error_is_within_the_bound(prefix, options):
    calls = {
        name: Call(f"{prefix}{name}({', '.join('xy'[: len(arguments)])})", arguments)
        for name, (arguments, _) in BOUNDS.items()
    }
    for name, got in evaluate(calls, options).items():
        arguments, allowed = BOUNDS[name]
        reference = FUNCTIONS[name].double(*(values.astype(np.float64) for values in arguments))
        errors = ulp_errors(name, arguments[0], got, reference)
        assert (errors / allowed(arguments[0], reference.astype(np.float32))).max() <= 1, name


def test_division():
    x, y = between(-1e3, 1e3), between(-1e3, 1e3)
    for prefix in ("native", "half"):
        got = evaluate(
            {"divide": Call(f"{prefix}_divide(x, y)", [x, y]), "recip": Call(f"{prefix}_recip(x)", [y])}
        )
        np.testing.assert_allclose(got["divide"], x / y, rtol=2**-21)
        np.testing.assert_allclose(got["recip"], 1 / y, rtol=2**-21)


def test_native_limits():
    inf, nan = np.inf, np.nan
    cases = {
        "native_exp(x)": ([0, -200, -inf, 200, inf, nan], [1, 0, 0, inf, inf, nan]),
        "native_log2(x)": ([1, 8], [0, 3]),
        "native_cos(x)": ([0, inf], [1, nan]),
        "native_recip(x)": ([0, -0.0, inf, nan], [inf, -inf, 0, nan]),
        "native_rsqrt(x)": ([0, inf, -1], [inf, 0, nan]),
        "native_sqrt(x)": ([0, 4, inf, -1], [0, 2, inf, nan]),
        "native_powr(x - x, x)": ([0.01, 3], [0, 0]),
    }
    for text, got in evaluate({text: Call(text, [np.float32(x)]) for text, (x, _) in cases.items()}).items():
        np.testing.assert_array_equal(got, cases[text][1], err_msg=text)


def test_relaxed_pow_takes_negative_bases_and_zero():
    x, y = np.float32([[-3, -3, -3, -0.5, 0, 7], [2, 3, 4, -5, 0.5, 0]])
    np.testing.assert_allclose(evaluate({"pow": Call("pow(x, y)", [x, y])}, RELAXED)["pow"], x**y, rtol=2e-6)


def test_relaxed_logarithms_take_subnormals_and_zero():
    x = np.float32([2.0**-136, 2.0**-149, 0])
    calls = {name: Call(f"{name}(x)", [x]) for name in ("log", "log2", "log10")}
    for name, got in evaluate(calls, RELAXED).items():
        np.testing.assert_allclose(got, getattr(np, name)(x), rtol=3e-7)


def test_relaxed_math_leaves_double_precise():
    x = np.linspace(0.1, 50, 1000)
    calls = {name: Call(f"{name}(x)", [x]) for name in ("exp", "log", "sin", "sqrt")}
    for name, got in evaluate(calls, RELAXED).items():
        np.testing.assert_allclose(got, FUNCTIONS[name].double(x), rtol=1e-15)
