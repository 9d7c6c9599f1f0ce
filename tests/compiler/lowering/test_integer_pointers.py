"""Pointers that pass through integers."""

import numpy as np
import pytest

from tests.compiler.everywhere import BUILDS, ints, run

# `starts` holds the addresses of a[0] and a[8], and `own` those of o[0] and o[1].
ADDRESSES = {
    "starts[i & 1] + ((ulong)(o + i) & 4)": [100, 109, 100, 109],
    "starts[i & 1] + (uint)(ulong)(o + i) % 8": [100, 109, 100, 109],
    "((ulong)(o + i) & mask) | starts[i & 1]": [100, 109, 100, 109],
    "(ulong)(o + i) - own[i & 1] + starts[i & 1]": [100, 108, 102, 110],
    "((ulong)(a + i) + 7 & -8) + ((ulong)o & 15)": [100, 102, 102, 104],
    "(ulong)(o + i) ^ own[0] ^ (ulong)a": [100, 101, 102, 103],
}


@pytest.mark.parametrize("build", BUILDS)
def test_an_integer_takes_the_object_of_its_top_bits(build):
    stores = "".join(f"o[4 * {n} + i] = *(global int *)({address});" for n, address in enumerate(ADDRESSES))
    source = f"""kernel void k(global int *o, global int *a, ulong mask) {{
        int i = get_global_id(0);
        ulong starts[2] = {{(ulong)a, (ulong)(a + 8)}}, own[2] = {{(ulong)o, (ulong)(o + 1)}};
        {stores}
    }}"""
    got = run(build, source, ints(4 * len(ADDRESSES)), np.arange(100, 116, dtype=np.int32), 4, size=4)
    assert dict(zip(ADDRESSES, np.reshape(got, (-1, 4)).tolist(), strict=True)) == ADDRESSES
