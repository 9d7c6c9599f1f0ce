"""Pointers that are in memory before the kernel starts."""

import numpy as np
import pytest

import clq.blocking
from clq.compiler.frontend import compile_source
from clq.compiler.passes.pipeline import prepare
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


WORDS = [f"word {n} " + "x" * (n % 7) for n in range(200)]
TABLE = "constant char *constant words[] = {" + ", ".join(f'"{word}"' for word in WORDS) + ", 0};\n"
MEASURE = """kernel void k(global int *o) {
    int i = get_global_id(0), n = 0;
    while (words[i][n]) n++;
    o[i] = n * 1000 + words[i][5] + (words[i] == words[0]);
}"""


@everywhere
def test_a_table_of_strings(build):
    wanted = [len(word) * 1000 + ord(word[5]) + (word == WORDS[0]) for word in WORDS]
    assert run(build, TABLE + MEASURE, ints(200), size=200) == wanted


def test_the_code_for_a_table_of_strings_does_not_grow_with_it():
    kernel = prepare(compile_source(TABLE + MEASURE).request("k"), {}, fused=True, thorough=False)
    assert kernel.function.size() < len(WORDS)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "o[0] = words[i + 3][i + 11];",
            r"read out of bounds: index 11 of a string literal, which has 11 el",
        ),
        ("o[0] = words[i + 1][i - 1];", r"read out of bounds: index -1 of a string literal, which has 9 el"),
        ("o[0] = words[i + 200][0];", "read through a null or invalid pointer"),
        ("*(global char *)(size_t)words[i] = 1;", r"wrote index 0 of a string literal, which is constant"),
    ],
)
def test_an_access_outside_one_string_of_a_table_names_it(statement, message):
    source = f"{TABLE} kernel void k(global int *o) {{ int i = get_global_id(0); {statement} }}"
    with pytest.raises(clq.KernelFault, match=message):
        run("quick", source, ints(1), options="-clq-strict")


@everywhere
def test_a_pointer_may_be_a_buffer_or_one_of_many_constants(build):
    source = """constant int a = 1, b = 2, c = 3, d = 4, e = 5;
    kernel void k(global int *o, constant int *given) {
        constant int *all[6] = {&a, &b, given, &c, &d, &e};
        o[get_global_id(0)] = *all[get_global_id(0)];
    }"""
    assert run(build, source, ints(6), ints(1) + 9, size=6) == [1, 2, 9, 3, 4, 5]


def test_a_pointer_keeps_its_bits_through_a_kernel_that_does_not_know_its_object():
    source = """typedef struct { global int *p; } holder;
    kernel void k(global holder *h) { global int *p = h[0].p; h[1].p = p + 1; }"""
    pointer = (77 << 48) + 16
    assert run("quick", source, np.array([pointer, 0], np.uint64)) == [pointer, pointer + 4]
