import numpy as np

from tests.compiler.everywhere import everywhere, run


@everywhere
def test_a_move_within_one_array_reads_before_it_writes(build):
    source = """kernel void k(global uchar *x, int n) {
        __builtin_memmove(x + 1, x, n);
        __builtin_memmove(x + 20, x + 22, n);
        __builtin_memmove(x + 43, x + 40, 400);
    }"""
    wanted = np.arange(500).astype(np.uint8)
    got = run(build, source, wanted.copy(), 9)
    for to, start, length in (1, 0, 9), (20, 22, 9), (43, 40, 400):
        wanted[to : to + length] = wanted[start : start + length].copy()
    assert got == wanted.tolist()
