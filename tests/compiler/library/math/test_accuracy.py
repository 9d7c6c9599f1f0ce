"""The functions that may round: their error bounds and special values, against mpmath."""

from functools import cache

import numpy as np
import pytest
from attrs import evolve

import clq
from tools.math_kernels import Call, evaluate
from tools.math_reference import FUNCTIONS, errors_against_mpmath, sample_arguments, ulp_errors

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def call(name, arguments):
    return Call(f"{name}({', '.join('xy'[: len(arguments)])})", arguments)


def assert_within(allowed, errors, arguments, got):
    worst = errors.argmax()
    assert errors[worst] <= allowed, f"{[values[worst] for values in arguments]} gave {got[worst]!r}"


@cache
def results(dtype):
    calls = {name: call(name, sample_arguments(name, dtype, 500)) for name in FUNCTIONS}
    return calls, evaluate(calls)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_is_within_the_bound(dtype, name):
    calls, values = results(dtype)
    arguments, got = calls[name].arguments, values[name]
    assert_within(FUNCTIONS[name].allowed, errors_against_mpmath(name, arguments, got), arguments, got)


@pytest.mark.parametrize(("options", "lanes"), [("", 1), ("-clq-eager", 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_do_not_depend_on_the_widening(dtype, options, lanes):
    device = evolve(clq.get_devices()[0], width=lanes)
    calls, values = results(dtype)
    some = {name: calls[name] for name in ("exp", "fmod", "pow", "rsqrt", "sin", "tgamma")}
    for name, got in evaluate(some, options, device=device).items():
        np.testing.assert_array_equal(got, values[name], err_msg=name)


def test_every_half_is_within_one_ulp():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    rng = np.random.default_rng(5)
    arguments = {"x": [x], "xy": [x, rng.permutation(x)], "xn": [x, rng.integers(-30, 30, len(x), np.int32)]}
    calls = {name: call(name, arguments[function.parameters]) for name, function in FUNCTIONS.items()}
    for name, got in evaluate(calls).items():
        function = FUNCTIONS[name]
        # The product quiets NaNs. C's pow of a signalling one and 0 is NaN, where OpenCL's is 1.
        reference = function.double(*(values.astype(np.float64) * 1 for values in calls[name].arguments))
        errors = ulp_errors(name, x, got, reference)
        assert_within(min(function.allowed, 1), errors, [np.full(len(x), name), *calls[name].arguments], got)


# What the specification's section on edge cases demands exactly, and what people take for granted.
EXACT = {
    "acospi(x)": ([1, -1], [0, 1]),
    "atanpi(x)": ([np.inf, -np.inf], [0.5, -0.5]),
    "atan2pi(x, x)": ([np.inf, -np.inf, 0, -0.0], [0.25, -0.75, 0, -1]),
    "atan2pi(x, x - x)": ([3, -3], [0.5, -0.5]),
    "cbrt(x)": (np.arange(-200, 200) ** 3, np.arange(-200, 200)),
    "cos(x)": ([0, -0.0], [1, 1]),
    "cosh(x)": ([0], [1]),
    "cospi(x)": ([0, 0.5, -0.5, 1, 1.5, 2], [1, 0, 0, -1, 0, 1]),
    "erf(x)": ([np.inf, 6, -6], [1, 1, -1]),
    "erfc(x)": ([0, np.inf, -np.inf], [1, 0, 2]),
    "exp(x)": ([0, -0.0], [1, 1]),
    "exp2(x)": (np.arange(-149, 128), 2.0 ** np.arange(-149, 128)),
    "exp10(x)": (np.arange(5), 10 ** np.arange(5)),
    "expm1(x)": ([-np.inf], [-1]),
    "hypot(x, x + 1)": ([3, 20], [5, 29]),
    "lgamma(x)": ([1, 2], [0, 0]),
    "log2(x)": (2.0 ** np.arange(-149, 128), np.arange(-149, 128)),
    "log10(x)": (10 ** np.arange(11), np.arange(11)),
    "pow(x, x - x)": ([0, -1, 5], [1, 1, 1]),
    "pow(x, x - x + 1)": (np.arange(-200, 200), np.arange(-200, 200)),
    "pow(x, x - x + 2)": (np.arange(-200, 200), np.arange(-200, 200) ** 2),
    "pow(x, x - x + 3)": (np.arange(-200, 200), np.arange(-200, 200) ** 3),
    "pow(x - x + 2, x)": (np.arange(-149, 128), 2.0 ** np.arange(-149, 128)),
    "pow(x - x + 10, x)": (np.arange(11), 10 ** np.arange(11)),
    "rsqrt(x)": ([0.25, 1, 4, 16], [2, 1, 0.5, 0.25]),
    "sinpi(x)": ([0.5, 1, -1, 2, -2], [1, 0, -0.0, 0, -0.0]),
    "tanh(x)": ([np.inf, -20], [1, -1]),
    "tanpi(x)": ([0.5, 1, 1.5, 2, -0.5, -1, -2], [np.inf, -0.0, -np.inf, 0, -np.inf, 0, -0.0]),
    "tgamma(x)": (np.arange(1, 14), np.cumprod([1, *range(1, 13)])),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_cases(dtype):
    values = evaluate({text: Call(text, [np.array(x, dtype)]) for text, (x, _) in EXACT.items()})
    for text, (_, expected) in EXACT.items():
        assert list(map(repr, values[text])) == list(map(repr, np.array(expected, dtype))), text


def test_bounded_functions_never_pass_one():
    x = np.linspace(-8, 8, 100_001)
    names = ["sin", "cos", "sinpi", "cospi", "tanh", "erf"]
    calls = {(name, dtype): call(name, [x.astype(dtype)]) for name in names for dtype in "fd"}
    for key, got in evaluate(calls).items():
        assert abs(got).max() <= 1, key


def test_half_precision_names_keep_the_special_values():
    names = ["cos", "exp", "exp2", "exp10", "log", "log2", "log10", "powr", "rsqrt", "sin", "sqrt", "tan"]
    calls = {name: call(f"half_{name}", sample_arguments(name, np.float32, 100)) for name in names}
    for name, got in evaluate(calls).items():
        arguments = calls[name].arguments
        assert_within(8192, errors_against_mpmath(name, arguments, got), arguments, got)


def test_a_steep_arctangent_does_not_inherit_the_rounding_of_pi():
    """Programs compare it with NumPy's to within two ulps, of which NumPy's own error takes one."""
    x = np.linspace(1, 10, 20_000, dtype=np.float32)
    got = evaluate({"atan": call("atan", [x])})["atan"]
    assert (abs(got - np.arctan(x.astype(np.float64))) < 1.3 * np.spacing(got)).all()
