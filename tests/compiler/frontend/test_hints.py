"""Each hint names a change to the source, and the changed source builds."""

import numpy as np
import pytest

import clq.blocking
from clq.compiler.frontend import compile_source
from clq.errors import BuildError

CL3 = "-cl-std=CL3.0"
KERNEL = "kernel void k(global float *f, global ulong *u, global int *i, constant int *c) {{ {} }}"
ARRAY = "void g(const int a[4]) {}"


@pytest.mark.parametrize(
    ("wrong", "hint", "right"),
    [
        (
            "atomic_add(f, 1.0f);",
            r"atomic_fetch_add on an atomic_float .*cl_ext_float_atomics, with -cl-std=CL3.0",
            "atomic_fetch_add((global atomic_float *)f, 1.0f);",
        ),
        ("atomic_cmpxchg(u, 1UL, 2UL);", r"atom_cmpxchg \(cl_khr_int64_base", "atom_cmpxchg(u, 1UL, 2UL);"),
        ("atomic_max(u, 1UL);", r"atom_max \(cl_khr_int64_extended", "atom_max(u, 1UL);"),
        ("*i = abs(*f);", "for floats use fabs", "*i = fabs(*f);"),
        ("*f = __shfl_xor(*f, 1);", "has sub_group_shuffle_xor", "*f = sub_group_shuffle_xor(*f, 1);"),
        ("*f = sinf(*f);", "leave out the f", "*f = sin(*f);"),
        ("arm_dot((char4)1, (char4)1);", "use dot and", "*i = dot((char4)1, (char4)1);"),
    ],
)
def test_the_function_to_use_instead(wrong, hint, right):
    with pytest.raises(BuildError, match=f"note: .*{hint}") as caught:
        compile_source(KERNEL.format(wrong))
    assert "cast the arguments" not in caught.value.log
    assert compile_source(KERNEL.format(right), CL3).log == ""


def test_an_integer_atomic_that_is_let_through_on_a_float():
    assert "use atomic_fetch_add" in compile_source(KERNEL.format("int n = max(1, atomic_add(f, 1));")).log


@pytest.mark.parametrize("options", ["", "-w -cl-std=CL3.0"])
def test_a_classic_atomic_on_a_long_has_all_its_bits(options):
    source = """#define COUNT(p) atomic_add(p, 1)
    kernel void k(global ulong *x) {
        COUNT(x); x[1] = atomic_cmpxchg(x + 2, 0, 5); atomic_inc((global int *)x + 6);
    }"""
    with clq.blocking.open_context(["cpu"]) as ctx:
        x, queue = ctx.buffer(np.array([2**32 - 1, 0, 2**32, 0], np.uint64)), ctx.queue()
        queue.enqueue_nd_range(ctx.program(source, options=options).kernel("k"), 1, args=[x])
        assert queue.read(x).tolist() == [2**32, 2**32, 2**32, 1]


@pytest.mark.parametrize(
    ("call", "extension"),
    [
        ("sub_group_shuffle_xor(1, 1u)", "cl_khr_subgroup_shuffle"),
        ("intel_sub_group_block_read(i)", "cl_intel_subgroups"),
        ("work_group_reduce_mul(1)", "cl_khr_work_group_uniform_arithmetic"),
    ],
)
def test_the_extension_that_a_function_belongs_to(call, extension):
    with pytest.raises(BuildError, match=rf"note: .*{extension}\)?, which this device does not") as caught:
        compile_source(KERNEL.format(f"{call};"), extensions=("cl_khr_fp16", "cl_khr_fp64"))
    assert "CL3.0" not in caught.value.log


@pytest.mark.parametrize(
    ("call", "hint", "right"),
    [
        ("int *p = i; g(p);", "write it as a pointer, with `.a`", "void g(const int *a) {}"),
        ("g(c);", "put `__constant` before its type", "void g(__constant const int a[4]) {}"),
    ],
)
def test_a_pointer_passed_for_an_array(call, hint, right):
    with pytest.raises(BuildError, match=f"note: the parameter 'a' is written as an array.*{hint}") as caught:
        compile_source(ARRAY + KERNEL.format(call), CL3)
    assert "declare both" not in caught.value.log
    assert compile_source(right + KERNEL.format(call), CL3).log == ""
