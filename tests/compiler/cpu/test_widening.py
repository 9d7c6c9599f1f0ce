"""Kernels that break the widener if one of its assumptions is not kept, each with its right result."""

import numpy as np
import pytest

from clq.compiler import abi
from tests.compiler.cpu.paths import Path, forget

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


@every_width
@pytest.mark.parametrize("type", ["int", "ulong"])
async def test_a_divisor_that_is_zero_in_a_pack_that_is_off(path, type):
    source = f"""kernel void k(global int *out, global uchar *a) {{
        int x = get_local_id(0), y = get_local_id(1), i = y * 16 + x;
        out[i] = 7;
        if (a[x] < y) out[i] = a[({type})a[i] / y];
    }}"""
    out = np.zeros((4, 16), np.int32)
    await path.run(source, (16, 4), out, np.arange(64, dtype=np.uint8), local_size=(16, 4))
    assert out.tolist() == [[(y * 16 + x) // y if x < y else 7 for x in range(16)] for y in range(4)]


@every_width
async def test_a_remainder_by_zero_in_a_pack_that_is_off_does_not_reach_a_check(path, monkeypatch):
    forget(monkeypatch, lambda offset: offset >= abi.HEADER.size + 2 * abi.POINTER.size)  # the table's size
    source = """kernel void k(global uint *out, global uint *flags, global uint *table) {
        int x = get_global_id(0), y = get_global_id(1), i = x * 2 + y;
        uint v = 8;
        if ((int)(flags[i * 2 + 1] & 3) < y) v += table[(int)(table[x] & 255) % y];
        out[i] = v;
    }"""
    out = np.zeros(128, np.uint32)
    await path.run(source, (64, 2), out, np.zeros(256, np.uint32), np.arange(1, 513, dtype=np.uint32))
    assert out.tolist() == [8, 9] * 64


async def test_switches_before_a_private_index():
    """An analysis that followed each path to the index would take hours."""
    arms = "".join(f"case {case}: j += {3 * case + 1}; break;" for case in range(96))
    switches = "".join(f"switch (a[i + {at}]) {{ {arms} }}" for at in range(5))
    source = f"""kernel void k(global int *out, global int *a) {{
        int i = get_global_id(0), j = i; char own[1024] = {{0}}; {switches}
        own[j] = 3; out[i] = own[a[i] + 5] + j;
    }}"""
    out = np.zeros(4, np.int32)
    await Path(16).run(source, out.shape, out, np.zeros(9, np.int32))
    assert out.tolist() == [8, 6, 7, 8]


@pytest.mark.parametrize("path", [Path(1), Path(4)], ids=str)
async def test_divisors_that_outlast_a_barrier_keep_their_guards(path):
    source = """kernel void k(global long *out, global int *n) {
        long i = get_global_id(0), own = out[i], sum = own == 0;
        int all = n[get_group_id(0)];
        for (int t = 0; t < all; t++) { sum += (99 + t) / own + (7 + t) % all; barrier(CLK_LOCAL_MEM_FENCE); }
        out[i] = sum;
    }"""
    out = np.arange(16, dtype=np.int64)
    await path.run(source, out.shape, out, np.int32([2]), local_size=(16,))
    assert out.tolist() == [(i == 0) + 99 // max(i, 1) + 100 // max(i, 1) + 1 for i in range(16)]
