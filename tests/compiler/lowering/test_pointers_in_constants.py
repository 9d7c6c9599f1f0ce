"""Pointers that are in memory before the kernel starts."""

import clq.blocking
from tests.compiler.everywhere import everywhere, ints, run


@everywhere
def test_a_constant_pointer_reads_its_string(build):
    source = """constant char *constant text = "hello";
    kernel void k(global int *o) { o[get_global_id(0)] = text[get_global_id(0)]; }"""
    assert run(build, source, ints(5), size=5) == list(b"hello")


@everywhere
def test_constant_pointers_compare(build):
    source = """constant int a[2] = {1, 2}, b[2] = {3, 4};
    constant int *constant tables[2] = {a, b};
    constant int *constant *constant outer = tables;
    kernel void k(global int *o) {
        o[0] = tables[1] == b; o[1] = tables[0] != 0; o[2] = tables[0] == b; o[3] = outer[1][1];
    }"""
    assert run(build, source, ints(4)) == [1, 1, 0, 4]


def test_a_variable_keeps_a_constants_address_for_the_next_kernel():
    source = """constant char *global chosen;
    kernel void choose() { chosen = "hello"; }
    kernel void k(global int *o) { o[get_global_id(0)] = chosen[get_global_id(0)]; }"""
    with clq.blocking.open_context(["cpu"]) as ctx:
        queue, program, out = ctx.queue(), ctx.program(source, options="-cl-std=CL2.0"), ctx.buffer(ints(5))
        queue.enqueue_nd_range(program.kernel("choose"), 1).wait()
        queue.enqueue_nd_range(program.kernel("k"), 5, args=[out])
        assert queue.read(out).tolist() == list(b"hello")
