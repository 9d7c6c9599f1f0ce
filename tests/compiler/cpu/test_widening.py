"""Kernels that break the widener if one of its assumptions is not kept, each with its right result."""

import numpy as np
import pytest

from tests.compiler.cpu.paths import Path

every_width = pytest.mark.parametrize("path", [Path(width, "-clq-eager") for width in (4, 8, 16)], ids=str)


@every_width
async def test_stores_keep_their_order_when_packs_share_one(path):
    source = """kernel void k(global int *out, global int *winner) {
        int x = get_global_id(0), y = get_global_id(1);
        if (winner[x] == y) { out[2 * x + 1] = y; out[2 * x] = -1; out[2 * x] = y + 100; }
    }"""
    out, winner = np.zeros((16, 2), np.int32), np.arange(16, dtype=np.int32)
    await path.run(source, (16, 64), out, winner)
    assert out.tolist() == [[y + 100, y] for y in range(16)]
