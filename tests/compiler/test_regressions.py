"""A kernel for each way in which the compiler has been wrong."""

import numpy as np
import pytest

import clq
from tests.compiler.cpu.paths import PATHS

pytestmark = pytest.mark.parametrize("path", PATHS, ids=str)
ITEMS = 37


async def results(path, body, n=0, local_size=None, items=ITEMS):
    out = np.zeros(items, np.int64)
    source = f"kernel void k(global long *out, int n) {{ int i = get_global_id(0); {body} }}"
    await path.run(source, (items,), out, n, local_size=local_size)
    return out.tolist()


async def test_a_division_that_its_branch_makes_safe_does_not_trap_elsewhere(path):
    body = "long d = i - 3; if (d > 0) out[i] = 1000L * i / d; if (n > 0) out[i] = 1000 / n + i % n;"
    assert await results(path, body) == [1000 * i // (i - 3) if i > 3 else 0 for i in range(ITEMS)]


async def test_an_inner_loop_that_leaves_the_outer_keeps_the_outers_values(path):
    body = """
        int a = i;
        for (int round = 0; round < n; round++) {
            a = a * 3 + 1;
            for (int j = 0; j < (i & 3); j++) if ((a + j) % 7 == 0) goto end;
            a += 2;
        }
        end: out[i] = a;"""

    def expected(i):
        a = i
        for _ in range(4):
            a = a * 3 + 1
            if any((a + j) % 7 == 0 for j in range(i & 3)):
                break
            a += 2
        return a

    assert await results(path, body, 4) == list(map(expected, range(ITEMS)))


async def test_a_switch_without_cases(path):
    assert await results(path, "switch (i) { default: out[i] = 3; } switch (n) {}") == [3] * ITEMS


async def test_a_load_is_not_joined_with_one_that_gives_its_address(path):
    pairs, out = np.arange(2 * ITEMS, dtype=np.int32)[::-1].copy(), np.zeros(ITEMS, np.int32)
    source = """kernel void k(global int *out, global int *pairs) {
        int i = get_global_id(0); out[i] = pairs[pairs[2 * i] - 1]; }"""
    await path.run(source, out.shape, out, pairs)
    assert out.tolist() == pairs[pairs[::2] - 1].tolist()


async def test_joined_stores_that_overlap_keep_their_order(path):
    out = np.zeros((64, 16), np.int32)
    source = """kernel void k(global int *out) {
        global int *own = out + 16 * get_global_id(0); own[2] = 1; vstore4(7, 0, own); }"""
    await path.run(source, (64,), out)
    assert out.tolist() == [[7] * 4 + [0] * 12] * 64


async def test_a_test_that_does_not_end_its_loop_does_not_bound_the_accesses(path):
    body = "int t = 0; do { if (t < 9) out[t] = 1; else out[t] = 2; } while (++t < n);"
    with pytest.raises(clq.KernelFault, match=f"index {ITEMS} of"):
        await results(path, body, ITEMS + 1)


async def test_clamp_gives_the_same_zero_whether_or_not_its_bounds_are_known(path):
    body = "out[i] = as_uint(clamp(as_float(i << 31), as_float(n), 1.0f));"
    assert await results(path, body) == [0] * ITEMS


async def test_bytes_are_gathered_from_the_largest_indices(path):
    data, out = np.zeros(2**31 + 3, np.uint8)[3:], np.zeros(8, np.uint8)  # its pages are never touched
    data[-8:] = range(1, 9)
    source = """kernel void k(global uchar *out, global uchar *data, global int *order) {
        out[get_global_id(0)] = data[order[get_global_id(0)]]; }"""
    await path.run(source, out.shape, out, data, np.arange(2**31 - 8, 2**31).astype(np.int32))
    assert out.tolist() == list(range(1, 9))
