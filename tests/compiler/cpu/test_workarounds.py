"""Kernels that LLVM's back ends get wrong when they know all that they could."""

import attrs
import numpy as np
import pytest

from clq.compiler.cpu.target import has_feature, host_target
from tests.compiler.cpu.paths import EAGER, alter_builds


@pytest.mark.parametrize(("type", "dtype"), [("uchar", np.uint8), ("short", np.int16), ("int", np.int32)])
async def test_a_narrowed_value_of_a_last_lane_alone_leaves_the_next_bytes(type, dtype):
    source = f"""kernel void k(global {type} *out, global const long *in) {{
        int i = get_global_id(0), l = get_local_id(0); out[i] = in[max(i, l)] >> 3;
    }}"""
    out = np.full(74, 77, dtype)
    await EAGER.run(source, 66, out, np.arange(66) << 3, local_size=33)
    assert out.tolist() == [*range(66), *[77] * 8]


@pytest.mark.skipif(not has_feature(host_target(), "sse2"), reason="needs x86-64")
@pytest.mark.parametrize(("type", "dtype"), [("uint", np.uint32), ("ulong", np.uint64)])
@pytest.mark.parametrize(
    "distance",
    [
        "abs_diff(a, b)",
        "(a > b ? a : b) - (a < b ? a : b)",
        "a > b ? a - b : b - a",
        "a + b - min(a, b) - min(a, b)",
    ],
)
async def test_an_unsigned_distance_keeps_its_top_bit(type, dtype, distance, monkeypatch):
    def retarget(request, target, facts):
        return request, attrs.evolve(target, cpu="x86-64", features="+sse2"), facts

    alter_builds(monkeypatch, retarget)
    source = f"""kernel void k(global {type} *out, int n) {{
        int x = get_global_id(0), y = get_global_id(1);
        {type} a = y - x / n, b = x - 16;
        out[6 * y + x] = {distance};
    }}"""
    out, (y, x) = np.zeros((8, 6), dtype), np.indices((8, 6))
    await EAGER.run(source, (6, 8), out, 3, local_size=(3, 4))
    a, b = (y - x // 3).astype(dtype), (x - 16).astype(dtype)
    np.testing.assert_array_equal(out, np.maximum(a, b) - np.minimum(a, b))
