"""Vector loads, stores and shuffles."""

import numpy as np
import pytest

import clq
from tests.compiler.library.support import DTYPES, assert_same, evaluate, run


@pytest.mark.parametrize(
    ("type", "n"), [("char", 16), ("short", 3), ("float", 4), ("double", 3), ("half", 2)]
)
def test_loads_and_stores_go_through_every_address_space_unaligned(type, n):
    source = f"""
    __kernel void k(__global {type} *out, __constant {type} *in) {{
        __local {type} shared[{4 * n + 1}];
        {type} own[{n + 1}];
        int i = get_global_id(0);
        vstore{n}(vload{n}(i, in + 1), i, shared + 1);
        vstore{n}(vload{n}(i, shared + 1), 0, own + 1);
        vstore{n}(vload{n}(0, own + 1), i, out + 1);
    }}"""
    data = np.arange(1, 4 * n + 2).astype(DTYPES[type])
    out, _ = run(source, np.zeros(4 * n + 2, data.dtype), data, size=(4,), local=(4,))
    assert_same(out, [0, *data[1:], 0])


def test_half_storage_with_padded_triples_and_rounding():
    source = """
    __kernel void k(__global float *floats, __global half *out, __global half *in) {
        vstore3(vload_half3(1, in), 0, floats);
        vstore3(vloada_half3(1, in), 1, floats);
        floats[6] = vload_half(3, in) + vloada_half(4, in);
        vstore_half3_rtp((float3)(2049, -2049, 1e9f), 0, out);
        vstorea_half3_rtz((double3)(2051, -2051, 1e9), 1, out);
        vstorea_half_rte(2051.0f, 8, out);
    }"""
    floats, out, _ = run(source, np.zeros(7, "f4"), np.zeros(9, "f2"), np.arange(8, dtype="f2"))
    assert_same(floats, [3, 4, 5, 4, 5, 6, 7])
    assert_same(out, [2050, -2048, np.inf, 0, 2050, -2050, 65504, 0, 2052])


def test_a_store_past_the_end_is_blamed_on_the_line_that_called_it():
    with pytest.raises(clq.KernelFault, match=r":2:\d+: .*out of bounds"):
        run("__kernel void k(__global int *out) {\n vstore4((int4)1, 1, out); }", np.zeros(7, "i4"))


def test_shuffles_use_only_the_low_bits_of_the_mask():
    m = np.arange(-3, 40, dtype=np.int32)
    expected = {
        "shuffle((float4)(10, 11, 12, 13), (uint8)m).s7": 10 + m % 4,
        "shuffle2((char2)(10, 11), (char2)(12, 13), (uchar16)m).sa": 10 + m % 4,
        "shuffle2((long8)1, (long8)2, (ulong2)(0, m)).y": 1 + m // 8 % 2,
    }
    for call, got in evaluate(dict.fromkeys(expected, "int"), m=m).items():
        assert_same(got, expected[call], call)
