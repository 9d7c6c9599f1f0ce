from fractions import Fraction

import numpy as np
import pytest

from clq.devices.amdgpu.sim.fma import fma
from tests.devices.amdgpu.sim.bare import run

FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}
INTEGERS = {
    "char": np.int8, "uchar": np.uint8, "short": np.int16, "ushort": np.uint16,
    "int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64,
}  # fmt: skip


def samples(dtype, count, seed):
    """Any bits, small numbers, and the values at the type's edges."""
    rng = np.random.default_rng(seed)
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    if values.dtype.kind == "f":
        info = np.finfo(dtype)
        edges = np.array(
            [0, 1, 0.5, 1.5, np.inf, info.max, info.smallest_normal, info.smallest_subnormal], dtype
        )
        values[np.isnan(values)] = np.nan
        edges, small = np.concatenate([edges, -edges]), rng.normal(0, 30, count).astype(dtype)
    else:
        edges = np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        small = values >> rng.integers(0, 8 * values.itemsize, count).astype(dtype)
    return np.choose(rng.choice(3, count, p=[0.6, 0.3, 0.1]), [values, small, rng.choice(edges, count)])


def evaluate(name, expressions, a, b, uniform=False):
    """With `uniform` each wave has one value, so LLVM picks scalar instructions."""
    lines = "".join(f"out[{n * len(a)} + i] = {expression};" for n, expression in enumerate(expressions))
    source = f"""KERNEL(global {name} *restrict out, global const {name} *x, global const {name} *y) {{
        uint i = {"GROUP" if uniform else "ID"}; {name} a = x[i], b = y[i]; {lines} }}"""
    out = np.zeros((len(expressions), len(a)), a.dtype)
    run(source, len(a), 1 if uniform else 64, out, a, b)
    return dict(zip(expressions, out, strict=True))


def same_bits(got, want):
    return (got.view(f"u{got.itemsize}") == want.view(f"u{got.itemsize}")) | np.isnan(got) & np.isnan(want)


@pytest.mark.parametrize("name", FLOATS)
def test_float_operations_are_correctly_rounded(name):
    a, b = (samples(FLOATS[name], 1 << 14, seed) for seed in (1, 2))
    with np.errstate(all="ignore"):
        wanted = {
            "a + b": a + b,
            "-a * __builtin_elementwise_abs(b)": -a * abs(b),
            "a / b": a / b,
            "__builtin_elementwise_sqrt(a)": np.sqrt(a),
            "__builtin_elementwise_floor(a)": np.floor(a),
            "__builtin_elementwise_roundeven(a)": np.rint(a),
            "__builtin_elementwise_maxnum(a, b) + 0": np.fmax(a, b) + 0,
            "__builtin_isnormal(a)": np.isfinite(a) & (abs(a) >= np.finfo(a.dtype).smallest_normal),
            "a < b ? a : -b": np.where(a < b, a, -b),
            "(half)a": a.astype(np.float16),
            "(float)a": a.astype(np.float32),
            "a > -6e4f && a < 6e4f ? (long)a : 0": np.where(abs(a) < 6e4, np.trunc(a) + 0, 0),
        }
    for expression, got in evaluate(name, list(wanted), a, b).items():
        wrong = ~same_bits(got, wanted[expression].astype(a.dtype))
        assert not wrong.any(), (expression, a[wrong][:3], b[wrong][:3], got[wrong][:3])


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("name", INTEGERS)
def test_integer_operations(name, uniform):
    a, b = (samples(INTEGERS[name], 512, seed) for seed in (3, 4))
    b[(b == 0) | (b == -1)] = 3
    bits, limits = 8 * a.itemsize, np.iinfo(a.dtype)
    unsigned = name if name.startswith("u") else f"u{name}"
    wanted = {
        "a - b": lambda a, b: a - b,
        "a * b + 7": lambda a, b: a * b + 7,
        "a / b": quotient,
        "a % b": lambda a, b: a - b * quotient(a, b),
        "a / 7": lambda a, b: quotient(a, 7),
        f"a >> (b & {bits - 1})": lambda a, b: a >> b % bits,
        f"a << (b & {bits - 1}) | b": lambda a, b: a << b % bits | b,
        f"__builtin_rotateright{bits}(a, b)": lambda a, b: a % 2**bits * (2**bits + 1) >> b % bits,
        "a >> 3 & 15": lambda a, b: a >> 3 & 15,
        "a < b ? a : ~b": lambda a, b: a if a < b else ~b,
        "__builtin_elementwise_add_sat(a, b)": lambda a, b: min(max(a + b, limits.min), limits.max),
        "__builtin_elementwise_sub_sat(a, b)": lambda a, b: min(max(a - b, limits.min), limits.max),
        "__builtin_elementwise_bitreverse(a)": lambda a, b: int(f"{a % 2**bits:0{bits}b}"[::-1], 2),
        f"__builtin_popcountg(({unsigned})a)": lambda a, b: (a % 2**bits).bit_count(),
        f"__builtin_clzg(({unsigned})a, 99)": lambda a, b: bits - (a % 2**bits).bit_length() if a else 99,
        f"__builtin_ctzg(({unsigned})a, 99)": lambda a, b: (a & -a).bit_length() - 1 if a else 99,
    }
    for expression, got in evaluate(name, list(wanted), a, b, uniform).items():
        exact = [wanted[expression](x, y) % 2**bits for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        assert got.view(f"u{a.itemsize}").tolist() == exact, expression


@pytest.mark.parametrize("width", [4, 8])
def test_dot_products_of_a_words_parts(width):
    a, b = (samples(np.uint32, 256, seed) for seed in (9, 10))
    count, sign = 32 // width, 1 << width - 1
    x, y = (word.astype(int)[:, None] >> np.arange(0, 32, width) & 2 * sign - 1 for word in (a, b))
    wanted = {
        f"__builtin_amdgcn_udot{count}(a, b, 7, false)": x * y,
        f"__builtin_amdgcn_sudot{count}(true, a, false, b, 7, false)": ((x ^ sign) - sign) * y,
    }
    for expression, got in evaluate("uint", list(wanted), a, b).items():
        assert (got.view(np.int32) == wanted[expression].sum(axis=1) + 7).all(), expression


def test_a_power_of_zero_ignores_an_infinite_logarithm():
    a, b = np.array([[0, np.inf, 4], [0, 0, 1.5]], np.float32)
    (got,) = evaluate("float", ["__builtin_elementwise_pow(a, b)"], a, b).values()
    assert got.tolist() == [1, 1, 8]


def nearest(exact, dtype):
    info = np.finfo(dtype)
    exponent = abs(exact).numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(exact / unit) * unit
    return float(rounded) if abs(rounded) <= float(info.max) else np.inf * (1 if exact > 0 else -1)


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_fma_rounds_once(dtype):
    rng, info, count = np.random.default_rng(5), np.finfo(dtype), 1000
    a, b, c = (np.nan_to_num(samples(dtype, count, seed), posinf=2, neginf=-2) for seed in (6, 7, 8))
    with np.errstate(all="ignore"):
        # Products just short of half of the addend's last place, and sums that nearly cancel.
        tiny = np.ldexp(rng.integers(1, 900, count).astype(dtype), info.minexp - info.nmant)
        addend = np.where(rng.random(count) < 0.5, c, tiny)
        near_tie = (
            np.full(count, 2**-12 * (1 + info.eps), dtype),
            np.spacing(addend) * dtype(2**11) * (1 - info.eps),
            addend,
        )
        for x, y, z in [(a, b, c), (a, b, -(a * b)), near_tie]:
            x, y, z = (term[np.isfinite(y) & np.isfinite(z)][None] for term in (x, y, z))
            terms = zip(*(map(Fraction, term[0].tolist()) for term in (x, y, z)), strict=True)
            assert fma(x, y, z)[0].tolist() == [nearest(p * q + r, dtype) for p, q, r in terms]


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_fma_of_special_values(dtype):
    big = np.finfo(dtype).max
    cases = [
        (big, big, -np.inf, -np.inf),
        (np.inf, 0, 1, np.nan),
        (-0.0, 1, -0.0, -0.0),
        (big, 2, -big, big),
        (1, 1, -1, 0),
    ]
    a, b, c, want = np.array(cases, dtype).T[:, None].copy()
    with np.errstate(all="ignore"):
        assert same_bits(fma(a, b, c), want).all()
