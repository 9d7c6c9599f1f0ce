"""Bit fields, integer dot products, AMD's media operations and float atomics, against Python's integers."""

import random

import numpy as np
import pytest

from tests.compiler.everywhere import everywhere, ints, run
from tests.compiler.library.support import CL3, DTYPES


def signed(n, bits):
    return (n + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def pieces(n, bits=8, count=4):
    return [n >> bits * at & (1 << bits) - 1 for at in range(count)]


def check(build, type, references, rows):
    """Each expression of the ulongs a, b and c, as a `type`, for each row of those."""
    lines = "".join(f"*o++ = ({type})({text});\n" for text in references)
    source = f"""kernel void k(global {type} *o, global ulong *rows) {{
        int i = get_global_id(0); o += i * {len(references)};
        ulong a = rows[3 * i], b = rows[3 * i + 1], c = rows[3 * i + 2];
        uint x = a, y = b, z = c; {lines} }}"""
    out = np.zeros(len(rows) * len(references), DTYPES[type])
    got = run(build, source, out, np.array(rows, np.uint64).ravel(), size=len(rows))
    for at, (text, reference) in enumerate(references.items()):
        assert got[at :: len(references)] == [reference(*row) % 256**out.itemsize for row in rows], text


def triples(bits):
    rng, ones = random.Random(2), (1 << bits) - 1
    edges = [
        (ones, ones, ones),
        (ones, 0, 0),
        (ones // 255 * 128, ones // 255 * 128, ones >> 1),
        (5, 255, 1 << 31),
    ]
    return edges + [tuple(rng.getrandbits(bits) for _ in range(3)) for _ in range(28)]


@everywhere
@pytest.mark.parametrize(
    ("type", "bits"), [("char", 8), pytest.param("int", 32, marks=pytest.mark.slow), ("long", 64)]
)
def test_bit_fields(build, type, bits):
    fields = [
        (0, 0),
        (0, bits),
        (bits, 0),
        (bits - 1, 1),
        *((at % bits, bits - at % bits >> at % 3) for at in range(28)),
    ]
    rows = [
        (a, b, offset | count << 8) for (a, b, _), (offset, count) in zip(triples(64), fields, strict=True)
    ]

    def field(a, c):
        return a >> (c & 255) & (1 << (c >> 8)) - 1

    references = {
        f"bitfield_insert(({type})a, ({type})b, z & 255, z >> 8)": lambda a, b, c: (
            a ^ (field(a, c) ^ field(b, c & ~255)) << (c & 255)
        ),
        f"bitfield_extract_unsigned(({type}2)a, z & 255, z >> 8).y": lambda a, b, c: field(a, c),
        f"bitfield_extract_signed((u{type})a, z & 255, z >> 8)": lambda a, b, c: (
            c >> 8 and signed(field(a, c), c >> 8)
        ),
        f"bit_reverse(({type})a)": lambda a, b, c: int(f"{a % 2**bits:0{bits}b}"[::-1], 2),
    }
    check(build, f"u{type}", references, rows)


@everywhere
def test_integer_dot_products(build):
    references = {}
    for signs in ("uu", "ss", "us", "su"):
        left, right = (f"as_{'u' * (sign == 'u')}char4" for sign in signs)
        result, low, high = ("uint", 0, 2**32 - 1) if signs == "uu" else ("int", -(2**31), 2**31 - 1)

        def dot(a, b, c, signs=signs):
            xs, ys = (
                [signed(p, 8) if sign == "s" else p for p in pieces(n)]
                for sign, n in zip(signs, (a, b), strict=True)
            )
            return sum(x * y for x, y in zip(xs, ys, strict=True))

        def saturated(a, b, c, dot=dot, low=low, high=high):
            return min(max(dot(a, b, c) + (signed(c, 32) if low else c), low), high)

        references[f"dot({left}(x), {right}(y))"] = references[f"dot_4x8packed_{signs}_{result}(x, y)"] = dot
        references[f"dot_acc_sat({left}(x), {right}(y), ({result})z)"] = saturated
        references[f"dot_acc_sat_4x8packed_{signs}_{result}(x, y, z)"] = saturated
    check(build, "uint", references, triples(32))


def sad(a, b, masked=False):
    return sum(abs(x - y) for x, y in zip(pieces(a), pieces(b), strict=True) if y or not masked)


def extract(a, b, c):
    offset, width = b & 31, c & 31
    field = a >> offset & (1 << width) - 1
    return signed(field, width) if a < 0 and width else field


@everywhere
def test_amds_media_operations(build):
    unpacked = ", ".join(f"amd_unpack{byte}(x)" for byte in (1, 0, 3, 2))
    references = {
        f"amd_pack((float4)({unpacked}))": lambda a, b, c: a >> 8 & 0xFF00FF | a << 8 & 0xFF00FF00,
        "amd_bitalign(x, y, z)": lambda a, b, c: (a << 32 | b) >> (c & 31),
        "amd_bytealign((uint4)x, (uint4)y, (uint4)z).w": lambda a, b, c: (a << 32 | b) >> 8 * (c & 3),
        "amd_lerp(x, y, z)": lambda *row: sum(
            (x + y + z % 2) // 2 << 8 * at for at, (x, y, z) in enumerate(zip(*map(pieces, row), strict=True))
        ),
        "amd_sad(x, y, z)": lambda a, b, c: c + sad(a, b),
        "amd_sadhi(x, y, z)": lambda a, b, c: c + (sad(a, b) << 16),
        "amd_sad4((uint4)(x, y, z, 0), (uint4)y, z)": lambda a, b, c: c + sad(a, b) + sad(c, b) + sad(0, b),
        "amd_msad(x, y, z)": lambda a, b, c: c + sad(a, b, masked=True),
        "amd_sadw(x, y, z)": lambda a, b, c: c + abs(a % 65536 - b % 65536) + abs((a >> 16) - (b >> 16)),
        "amd_sadd(x, y, z)": lambda a, b, c: c + abs(a - b),
        "amd_qsad(a << 16, y, c << 32) >> 32": lambda a, b, c: (
            (sad(a, b) + c) % 65536 | sad(a >> 8, b) + (c >> 16) << 16
        ),
        "amd_mqsad(a, y, c) & 65535": lambda a, b, c: (sad(a, b, masked=True) + c) % 65536,
        "amd_bfm(x, y)": lambda a, b, c: (1 << (a & 31)) - 1 << (b & 31),
        "amd_bfe(x, y, z)": extract,
        "amd_bfe((int)x | INT_MIN, y, z)": lambda a, b, c: extract(signed(a | 1 << 31, 32), b, c),
        "amd_min3(x, y, z)": min,
        "amd_max3((int)x, (int)y, (int)z)": lambda *row: max(signed(n, 32) for n in row),
        "amd_median3((float)(x >> 8), (float)(y >> 8), (float)(z >> 8))": lambda *row: sorted(row)[1] >> 8,
    }
    check(build, "uint", references, triples(32))


@everywhere
@pytest.mark.parametrize(
    "type", ["float", *(pytest.param(each, marks=pytest.mark.slow) for each in ("half", "double"))]
)
def test_float_atomics(build, type):
    source = f"""kernel void k(global atomic_{type} *o) {{
        local atomic_{type} group[2];
        {type} x = get_global_id(0) % 8;
        if (get_local_id(0) < 2) atomic_store(group + get_local_id(0), 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(group + 1, x, memory_order_relaxed, memory_scope_work_group);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add(o, x);
        atomic_fetch_sub_explicit(o + 1, 0.5f, memory_order_acq_rel);
        atomic_fetch_min(o + 2, x == 0 ? NAN : -x);
        atomic_fetch_max(o + 3, x);
        atomic_store(o + 4, atomic_load(group) + atomic_load(group + 1));
        atomic_exchange(o + 5, 3);
    }}"""
    got = run(build, source, np.zeros(6, DTYPES[type]), size=128, local=16, options=CL3)
    assert got == [448, -64, -7, 7, 58, 3]


def test_a_program_may_still_bring_its_own():
    source = """
    uint bit_reverse(uint x, int bits) { return x + bits; }
    static inline uint amd_bfe(uint x, uint offset, uint width) { return 7; }
    kernel void k(global int *o) {
        int bitfield_insert = 1;
        *o = bit_reverse(1, 2) + amd_bfe(0, 0, 0) + bitfield_insert;
    }"""
    assert run("quick", source, ints(1)) == [11]
