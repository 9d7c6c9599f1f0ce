"""The integer functions against Python's exact integers, at the edges of every type."""

import random
from itertools import product

import numpy as np
import pytest

from tests.compiler.library.support import CL3, DTYPES, INTEGERS, assert_same, evaluate, limits


def references(type):
    low, high = limits(type)
    bits = (high - low).bit_length()

    def saturated(value):
        return min(max(value, low), high)

    def pattern(value):
        return value % (1 << bits)

    functions = {
        "abs(X)": lambda x, y, z: abs(x),
        "abs_diff(X, Y)": lambda x, y, z: abs(x - y),
        "add_sat(X, Y)": lambda x, y, z: saturated(x + y),
        "sub_sat(X, Y)": lambda x, y, z: saturated(x - y),
        "hadd(X, Y)": lambda x, y, z: x + y >> 1,
        "rhadd(X, Y)": lambda x, y, z: x + y + 1 >> 1,
        "min(X, Y)": lambda x, y, z: min(x, y),
        "max(X, y)": lambda x, y, z: max(x, y),
        "clamp(X, y, z)": lambda x, y, z: min(max(x, y), z),
        "clz(X)": lambda x, y, z: bits - pattern(x).bit_length(),
        "ctz(X)": lambda x, y, z: (x & -x).bit_length() - 1 if x else bits,
        "popcount(X)": lambda x, y, z: pattern(x).bit_count(),
        "rotate(X, Y)": lambda x, y, z: pattern(x) << y % bits | pattern(x) >> bits - y % bits,
        "mul_hi(X, Y)": lambda x, y, z: x * y >> bits,
        "mad_hi(X, Y, Z)": lambda x, y, z: (x * y >> bits) + z,
        "mad_sat(X, Y, Z)": lambda x, y, z: saturated(x * y + z),
        "bitselect(X, Y, Z)": lambda x, y, z: x & ~z | y & z,
    }
    if bits == 32:
        functions["mul24(X >> 16, Y >> 17)"] = lambda x, y, z: (x >> 16) * (y >> 17)
        functions["mad24(X >> 17, Y >> 17, Z >> 2)"] = lambda x, y, z: (x >> 17) * (y >> 17) + (z >> 2)
    return functions


def edge_triples(type):
    low, high = limits(type)
    root = 1 << (high - low).bit_length() // 2
    edges = {low, low + 1, -root, -1, 0, 1, 2, root - 1, root, high // 2, high // 2 + 1, high - 1, high}
    numbers = random.Random(1)
    scattered = [tuple(numbers.randint(low, high) for _ in range(3)) for _ in range(200)]
    return [*product(sorted(edge for edge in edges if edge >= low), repeat=3), *scattered]


def spelled(call, vector):
    if vector is None:
        return call.lower()
    for name in "XYZ":
        call = call.replace(name, f"({vector})({name.lower()})")
    return f"{call}.s1"


@pytest.mark.parametrize(("type", "width"), [*zip(INTEGERS, [2, 3, 4, 8, 16, 2, 3, 4], strict=True)])
def test_integer_functions(type, width):
    functions, triples = references(type), edge_triples(type)
    x, y, z = (np.array(column, DTYPES[type]) for column in zip(*triples, strict=True))
    forms = [None, f"{type}{width}"]
    got = evaluate({spelled(call, form): type for call in functions for form in forms}, CL3, x=x, y=y, z=z)
    unsigned = f"u{x.itemsize}"
    for call, function in functions.items():
        expected = [function(*triple) % (1 << 8 * x.itemsize) for triple in triples]
        for form in forms:
            assert_same(got[spelled(call, form)].view(unsigned), expected, spelled(call, form))


def test_upsample():
    values = [-(1 << 31), -32768, -129, -128, -1, 0, 1, 127, 255, 65535, (1 << 31) - 1]
    x, y = (np.array(column, np.int32) for column in zip(*product(values, repeat=2), strict=True))
    calls = {}
    for type in INTEGERS[:6]:
        low = "u" + type.removeprefix("u")
        calls[type] = f"upsample(({type})x, ({low})y)", f"upsample(({type}2)({type})x, ({low}2)({low})y).y"
    got = evaluate({call: "long" for pair in calls.values() for call in pair}, x=x, y=y)
    for type, pair in calls.items():
        highs = x.astype(DTYPES[type])
        bits = 8 * highs.itemsize
        expected = [
            (int(a) << bits | int(b) % (1 << bits)) % (1 << 64) for a, b in zip(highs, y, strict=True)
        ]
        for call in pair:
            assert_same(got[call].view(np.uint64), expected, call)
