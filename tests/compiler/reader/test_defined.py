"""What C or LLVM leaves undefined has one value, in every build."""

import numpy as np

from tests.compiler.everywhere import everywhere, ints, run


@everywhere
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
