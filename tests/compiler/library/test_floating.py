"""The common, geometric and relational functions."""

from itertools import product

import numpy as np
import pytest

from tests.compiler.library.support import DTYPES, FLOATS, assert_same, evaluate


def special_pairs(type):
    info = np.finfo(DTYPES[type])
    values = [0, info.smallest_subnormal, info.tiny, 1, 2.5, info.max, np.inf, np.nan]
    values += [-float(value) for value in values]
    return (np.array(column, DTYPES[type]) for column in zip(*product(values, repeat=2), strict=True))


@pytest.mark.parametrize("type", FLOATS)
def test_relations_give_one_for_a_scalar_and_minus_one_in_a_vector(type):
    x, y = special_pairs(type)
    truths = {
        "isequal(X, Y)": x == y,
        "isnotequal(X, Y)": x != y,
        "isgreater(X, Y)": x > y,
        "isgreaterequal(X, Y)": x >= y,
        "isless(X, Y)": x < y,
        "islessequal(X, Y)": x <= y,
        "islessgreater(X, Y)": (x < y) | (x > y),
        "isordered(X, Y)": ~np.isnan(x) & ~np.isnan(y),
        "isunordered(X, Y)": np.isnan(x) | np.isnan(y),
        "isfinite(X)": np.isfinite(x),
        "isinf(X)": np.isinf(x),
        "isnan(X)": np.isnan(x),
        "isnormal(X)": np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny),
        "signbit(X)": np.signbit(x),
    }
    expected = {call.lower(): truth for call, truth in truths.items()}
    for call, truth in truths.items():
        expected[call.replace("X", f"({type}3)x").replace("Y", f"({type}3)y") + ".z"] = -1 * truth
    for call, got in evaluate(dict.fromkeys(expected, "int"), x=x, y=y).items():
        assert_same(got, expected[call], call)


def test_select_any_and_all_look_at_top_bits_except_for_a_scalar_select():
    c = np.array([0, 1, -1, -(1 << 31), (1 << 31) - 1], np.int32)
    expected = {
        "select(3.0f, 4.0f, c)": np.where(c != 0, 4, 3),
        "select((float2)3, (float2)4, (uint2)c).y": np.where(c < 0, 4, 3),
        "select((char4)3, (char4)4, (char4)c).w": np.where(c.astype(np.int8) < 0, 4, 3),
        "bitselect(3.0f, -3.0f, as_float(c))": np.where(c < 0, -3, 3),
        "any(c)": c < 0,
        "any((int3)(1, 0, c))": c < 0,
        "all((long16)((long8)-1, (long4)-2, (long3)-3, c))": c < 0,
    }
    for call, got in evaluate(dict.fromkeys(expected, "int"), c=c).items():
        assert_same(got, expected[call], call)


@pytest.mark.parametrize("type", FLOATS)
def test_common_functions(type):
    x = np.array([-3, -0.5, 0, 0.25, 1, 1.5, 7], DTYPES[type])
    t = np.clip((x + 1) / 4, 0, 1)
    expected = {
        f"clamp(x, ({type})0, ({type})1)": np.clip(x, 0, 1),
        f"clamp(({type})NAN, x, ({type})9)": x,
        f"max(({type}2)x, ({type})1).y": np.maximum(x, 1),
        f"min(x, ({type})1)": np.minimum(x, 1),
        f"mix(({type}4)2, ({type}4)6, x).w": 2 + 4 * x,
        f"step(({type})1, ({type}3)x).z": x >= 1,
        f"smoothstep(({type})-1, ({type})3, x)": t * t * (3 - 2 * t),
        "degrees(x)": np.degrees(x),
        "radians(x)": np.radians(x),
        "sign(x)": np.sign(x),
        f"sign(x * ({type})NAN)": 0 * x,
        f"signbit(sign(({type})-0.0f))": 1 + 0 * x,
    }
    for call, got in evaluate(dict.fromkeys(expected, type), x=x).items():
        np.testing.assert_allclose(got, expected[call], rtol=2 * np.finfo(x.dtype).eps, err_msg=call)


@pytest.mark.parametrize("type", FLOATS)
def test_geometry_survives_squares_that_overflow_or_vanish(type):
    info = np.finfo(DTYPES[type])
    x = np.array([info.smallest_subnormal, info.tiny, info.tiny**0.5 / 16, 1, info.max / 16], DTYPES[type])
    p = f"({type}3)(3 * x, -4 * x, 12 * x)"
    expected = {
        f"length({p})": 13 * x,
        f"distance({p}.xy, ({type}2)0)": 5 * x,
        "length(-x)": x,
        f"normalize({p}).y": -4 / 13,
        f"normalize(({type}4)(x, -INFINITY, 0, 0)).y": -1,
        f"normalize(({type}4)(x, -INFINITY, 0, 0)).x": 0,
        f"normalize(({type}2)0).x": 0,
        f"normalize(({type}2)(x, NAN)).x": np.nan,
        f"length(({type}2)(x, INFINITY))": np.inf,
        f"dot(({type}4)(x, x, 1, x), ({type}4)(1, 2, 0, 4))": 7 * x,
        f"cross(({type}4)(x, 0, 0, 5), ({type}4)(0, 2, 0, 5)).z": 2 * x,
        f"cross(({type}4)(x, 0, 0, 5), ({type}4)(0, 2, 0, 5)).w": 0,
    }
    for call, got in evaluate(dict.fromkeys(expected, type), x=x).items():
        np.testing.assert_allclose(got, expected[call], rtol=3 * info.eps, err_msg=call)


def test_fast_geometry():
    x = np.array([0, 1e-3, 1, 1e6], np.float32)
    expected = {
        "fast_length((float2)(3 * x, 4 * x))": 5 * x,
        "fast_distance((float2)(3 * x, 0), (float2)(0, 4 * x))": 5 * x,
        "fast_normalize((float3)(3 * x, 0, 4 * x)).z": 0.8 * (x > 0),
    }
    for call, got in evaluate(dict.fromkeys(expected, "float"), x=x).items():
        np.testing.assert_allclose(got, expected[call], rtol=1e-3, err_msg=call)


def test_subnormals_are_flushed_only_in_the_kernels_that_ask_for_it():
    x = np.array([1e-45, 1e-38, 1e-37, 3], np.float32)
    expressions = {"x / 16": "float", "x * 0x1p100f": "float"}
    flushed = evaluate(expressions, "-cl-denorms-are-zero", x=x)
    assert_same(flushed["x / 16"], [0, 0, 0, 3 / 16])
    assert_same(flushed["x * 0x1p100f"], [0, 0, *x[2:] * 2.0**100])
    assert_same(evaluate(expressions, x=x)["x / 16"], x / 16)
