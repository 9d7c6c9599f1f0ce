"""`__int128`, `long long` and `_BitInt`, against Python's integers."""

import random

import numpy as np
import pytest

from tests.compiler.everywhere import everywhere, run

EDGES = [0, 1, -1, 2**127 - 1, -(2**127), 2**64, 2**64 - 1, -(2**63), (2**24 + 1 << 80) + 1, 10**30, 7]


def halves(numbers):
    return np.array([[n % 2**64, (n >> 64) % 2**64] for n in numbers], np.uint64).ravel()


def joined(words):
    return [low | high << 64 for low, high in zip(words[::2], words[1::2], strict=True)]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else a


def to_float(n):
    """Rounds to 24 bits once, which a detour through a double would not."""
    shift = max(abs(n).bit_length() - 50, 0)
    sticky = abs(n) >> shift | (abs(n) % (1 << shift) != 0)
    return int(np.float32(sticky)) * 2**shift * (-1 if n < 0 else 1)


@pytest.mark.slow
@everywhere
def test_arithmetic_on_128_bits(build):
    source = """kernel void k(global __int128 *o, global __int128 *x, global __int128_t *y) {
        int i = get_global_id(0);
        __int128 a = x[i], b = y[i];
        o += 9 * i;
        *o++ = a * b - (a >> (i * 5)) + (b << i);
        *o++ = a / b; *o++ = a % b;
        *o++ = (unsigned __int128)a / (__uint128_t)b;
        *o++ = (a < b) + 2 * __builtin_mul_overflow(a, b, o + 1) + 4 * __builtin_clzg((__uint128_t)a, 128);
        *o++ = (double)a; *o++ = (float)a; *o++ = (unsigned long long)(double)(ulong)a; *o++ = a / 10;
    }"""
    rng = random.Random(1)
    xs = EDGES + [rng.getrandbits(rng.randrange(1, 128)) * rng.choice((1, -1)) for _ in range(13)]
    ys = [3, 0, 5, -1, -1, *xs[:4:-1]]
    wanted = []
    for i, (a, b) in enumerate(zip(xs, ys, strict=True)):
        marks = (a < b) + 2 * (not -(2**127) <= a * b < 2**127) + 4 * (128 - (a % 2**128).bit_length())
        wanted += [a * b - (a >> i * 5) + (b << i), quotient(a, b), a - quotient(a, b) * (b or 1)]
        wanted += [quotient(a % 2**128, b % 2**128), marks, min(int(float(a)), 2**127 - 1)]
        wanted += [min(to_float(a), 2**127 - 1), int(float(a % 2**64)), quotient(a, 10)]
    got = run(build, source, halves([0] * len(wanted)), halves(xs), halves(ys), size=len(xs), options="-w")
    assert joined(got) == [n % 2**128 for n in wanted]


@everywhere
def test_128_bits_in_structs_arguments_constants_and_across_barriers(build):
    source = """
    #pragma pack(push, 8)
    typedef struct { long tag; __int128 value; } Loose;
    #pragma pack(pop)
    constant Loose table[2] = {{1, (__int128)5 << 70}, {2, -1}};
    kernel void k(global __int128 *o, __int128 given) {
        local __int128 shared[4];
        int i = get_local_id(0);
        Loose own[2] = {table[1], table[0]};
        __int128 kept = own[i & 1].value * given;
        shared[i] = kept + sizeof(Loose);
        barrier(CLK_LOCAL_MEM_FENCE);
        o[i] = shared[3 - i] - kept * 2;
    }"""
    given = 2**64 + 3
    kept = [-given, (5 << 70) * given] * 2
    got = run(build, source, halves([0] * 4), (3, 1), size=4, local=4)
    assert joined(got) == [(kept[3 - i] + 24 - kept[i] * 2) % 2**128 for i in range(4)]


@everywhere
def test_odd_widths(build):
    source = """kernel void k(global long *o, global float *f) {
        int i = get_global_id(0);
        _BitInt(37) a = f[i], table[2] = {a, -a};
        unsigned _BitInt(7) b = 100 + i * 20;
        _BitInt(100) c = a;
        o += 4 * i;
        *o++ = table[i & 1] / 3; *o++ = b >> (i + 7); *o++ = (c << (i + 150)) / (c + 1) >> 45;
        *o++ = (float)a;
    }"""
    values = [2**35, -(2**33), 12, 7]
    wanted = [
        number
        for i, a in enumerate(values)
        for number in (
            quotient(-a if i & 1 else a, 3),
            (100 + i * 20) % 128 >> i,
            quotient(a << i + 50, a + 1) >> 45,
            a,
        )
    ]
    assert run(build, source, np.zeros(16, np.int64), np.array(values, np.float32), size=4) == wanted
