"""An assignment to part of a vector leaves its other elements to other work-items."""

import numpy as np
import pytest

import clq
from tests.compiler.everywhere import everywhere, ints, run


@everywhere
def test_a_subscript_keeps_the_neighbours_stores(build):
    source = "kernel void k(global int4 *o) { int i = get_global_id(0); o[i / 4][i % 4] = i + 1; }"
    assert run(build, source, ints(64), size=64) == list(range(1, 65))


@everywhere
def test_each_form_in_each_address_space(build):
    source = """
    global int4 variable;
    kernel void k(global int4 *o) {
        local struct { int3 three; volatile int8 eight; } s;
        int i = get_local_id(0);
        if (i < 3) s.three[i] = i + 1;
        s.eight[i] = 10;
        s.eight[i] += i;
        s.eight[i]++;
        if (i < 4) variable[i] = 20 + i;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (i == 0) o[0].xzy = s.three.xzy;
        if (i == 1) o[0].w = 4;
        if (i == 2) o[1].even = s.eight.lo.even;
        if (i == 3) o[1].odd = s.eight.hi.odd;
        if (i >= 4) o[2][i - 4] = variable[7 - i];
    }"""
    got = run(build, source, ints(12), size=8, local=8, options="-cl-std=CL3.0")
    assert got == [1, 2, 3, 4, 11, 16, 13, 18, 23, 22, 21, 20]


@everywhere
def test_a_subscript_outside_the_vector_reads_zero_and_stores_nothing(build):
    source = """kernel void k(global int4 *o, int n) {
        int4 own = o[0];
        own[n] = 9; own[n - 3] = 8; o[0][n] = 9; o[1][-n] = 9;
        o[1].x = o[0][n] + own[n]; o[2] = own;
    }"""
    assert run(build, source, ints(12) + 1, 5) == [1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 8, 1]


@everywhere
def test_whole_assignments_that_look_like_partial_ones(build):
    source = """
    global int4 v = (int4)(1, 2, 3, 4);
    int2 change(void) { v.x = 9; return 5; }
    kernel void k(global int4 *o) {
        v = (int4)(v.yx, o[0].zw); o[0] = v;
        o[1] = v = (int4)(v.xy, o[1].zw);
        v.zw = change(); o[2] = v;
    }"""
    got = run(build, source, np.arange(12, dtype=np.int32), options="-cl-std=CL3.0")
    assert got == [2, 1, 2, 3, 2, 1, 6, 7, 9, 1, 5, 5]


def test_an_element_outside_its_buffer_is_a_fault():
    with pytest.raises(clq.KernelFault, match="wrote out of bounds"):
        run("quick", "kernel void k(global int4 *o, int i) { o[1][i] = 1; }", ints(4), 2)
