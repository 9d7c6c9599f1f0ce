"""Loops with two entries, of which constants close one or both."""

import numpy as np
import pytest

from tests.compiler.everywhere import everywhere, run

LOOP = "if (n > 5) { if (%s) goto b; a: o[i] ^= 3; b: x++; if (x < 6) goto a; }"


def source(n, condition):
    start = f"int i = get_global_id(0), x = o[i], n = {n};"
    return f"kernel void k(global int *o) {{ {start} {LOOP % condition} o[i] += x; }}"


@everywhere
def test_a_dead_one_builds(build):
    assert run(build, source(1, "x & 1"), np.arange(4, dtype=np.int32), size=4) == [0, 2, 4, 6]


@pytest.mark.parametrize(("condition", "wanted"), [("n == 7", [9, 7, 7, 9]), ("n != 7", [6, 8, 8, 6])])
def test_one_with_an_entry_left_runs(condition, wanted):
    assert run("quick", source(7, condition), np.arange(4, dtype=np.int32), size=4) == wanted
