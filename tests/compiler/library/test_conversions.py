"""Conversions against exact arithmetic, at the edges of every type."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from tests.compiler.library.support import DTYPES, FLOATS, INTEGERS, assert_same, evaluate, limits

TO_WHOLE = {"": math.trunc, "_rtz": math.trunc, "_rte": round, "_rtp": math.ceil, "_rtn": math.floor}


def edges(type):
    powers = [1 << n for n in (0, 1, 7, 8, 11, 12, 15, 16, 24, 25, 31, 32, 53, 54, 63, 64)]
    whole = {power + step for power in powers for step in (-3, -1, 0, 1, 2, 3, 6)} | {65504, 65519, 65520}
    # Ties, and the numbers beside them that rounding twice would get wrong.
    whole |= {(1 << 62) + (1 << 62 - digits) + step for digits in (24, 53) for step in (-1, 0, 1)}
    whole |= {-value for value in whole}
    if type in INTEGERS:
        low, high = limits(type)
        return np.array(sorted(value for value in whole if low <= value <= high), DTYPES[type])
    fractions = [0.0, 0.1, 0.5, 1.5, 2.5, 126.5, 127.5, 255.5, 1 + 2**-11, 1 + 2**-24, 2**-24, 2**-25]
    fractions += [2**-149, 2**-150, 1e-300, 3.4028235e38, 1e300, math.inf, math.nan]
    with np.errstate(over="ignore"):
        values = np.array([*whole, *fractions, *(-value for value in fractions)], float).astype(DTYPES[type])
        return np.concatenate(
            [values, *(np.nextafter(values, values.dtype.type(to)) for to in (np.inf, -np.inf))]
        )


def to_integer(target, saturate, rounding, value):
    """None where the specification leaves the result open."""
    low, high = limits(target)
    if isinstance(value, int) and not saturate:
        return (value - low) % (high - low + 1) + low
    whole = TO_WHOLE[rounding](value) if math.isfinite(value) else value
    if saturate:
        return 0 if math.isnan(whole) else min(max(whole, low), high)
    return whole if low <= whole <= high else None


def to_float(target, rounding, value):
    if value == 0 or not math.isfinite(value):
        return value
    info = np.finfo(DTYPES[target])
    exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
    spacing = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    result = TO_WHOLE[rounding or "_rte"](Fraction(value) / spacing) * spacing
    if abs(result) > float(info.max):
        stops = rounding in ("_rtz", "_rtn" if value > 0 else "_rtp")
        result = float(info.max) if stops else math.inf
    return math.copysign(result, value)


def conversions(source):
    for target in INTEGERS:
        # Rounding means nothing between integers, and comes before all that depends on the target.
        for rounding in TO_WHOLE if source in FLOATS and target in ("uchar", "long") else [""]:
            for saturation in ("", "_sat"):
                yield target, saturation + rounding, partial(to_integer, target, bool(saturation), rounding)
    for target in FLOATS:
        for rounding in TO_WHOLE if source in FLOATS else ["", "_rtz", "_rtp", "_rtn"]:
            yield target, rounding, partial(to_float, target, rounding)


@pytest.mark.parametrize("source", DTYPES)
def test_conversions(source):
    x, width = edges(source), 2 + len(source) % 3
    cases = [
        (
            target,
            reference,
            (f"convert_{target}{mode}(x)", f"convert_{target}{width}{mode}(({source}{width})x).y"),
        )
        for target, mode, reference in conversions(source)
    ]
    got = evaluate({call: target for target, _, calls in cases for call in calls}, x=x)
    for _, reference, calls in cases:
        expected = [reference(value) for value in x.tolist()]
        defined = [value is not None for value in expected]
        for call in calls:
            assert_same(got[call][defined], [value for value in expected if value is not None], call)
