"""What C or LLVM leaves undefined has one value, in every build."""

import numpy as np

from tests.compiler.everywhere import always_everywhere, everywhere, ints, run


@always_everywhere
def test_a_conversion_out_of_range_does_not_delete_the_kernel(build):
    source = """kernel void k(global int *o, global int *a, float limit) {
        int n = clamp(convert_int(limit), 0, 8), sum = 7;
        for (int j = 0; j < n; j++) sum += a[j];
        o[get_global_id(0)] = sum;
    }"""
    assert run(build, source, ints(64), ints(8) + 1, float("inf"), size=64) == [15] * 64


@everywhere
def test_conversions_and_casts_agree_out_of_range(build):
    source = """kernel void k(global long *o, float big, float nan) {
        *o++ = convert_int(big); *o++ = (int)big; *o++ = convert_int2_rte((float2)-big).y;
        *o++ = convert_uint(-big); *o++ = convert_long((double)big); *o++ = convert_int(nan);
        *o++ = convert_uchar(big); *o++ = (uchar)big; *o++ = convert_char_sat(big);
        *o++ = convert_int_sat(nan);
    }"""
    top = 2**31 - 1
    wanted = [top, top, -top - 1, 0, 2**63 - 1, -top - 1, 255, 255, 127, 0]
    assert run(build, source, np.zeros(10, np.int64), 1e30, float("nan")) == wanted


@everywhere
def test_shifts_divisions_and_counts_of_bits_at_their_edges(build):
    source = """kernel void k(global int *o, int zero, int least) {
        *o++ = 3 << (zero + 33); *o++ = least >> (zero - 1); *o++ = 7 / zero; *o++ = 7 % zero;
        *o++ = least / (zero - 1); *o++ = __builtin_clz(zero); *o++ = __builtin_ctz(zero); *o++ = clz(zero);
        *o++ = __builtin_abs(least); *o++ = abs(least); *o++ = rotate(1, zero - 1);
        *o++ = convert_float_rtz(least + 1) == -0x1.fffffep30f;
    }"""
    least = -(2**31)
    assert run(build, source, ints(12), 0, least) == [6, -1, 7, 0, least, 32, 32, 32, least, least, least, 1]
