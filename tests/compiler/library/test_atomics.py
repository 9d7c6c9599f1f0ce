"""Atomics under contention, from many work-groups."""

import numpy as np
import pytest

from tests.compiler.library.support import CL3, DTYPES, run

COUNT = 4096


@pytest.mark.parametrize(("type", "prefix"), [("int", "atomic"), ("uint", "atom"), ("long", "atom")])
def test_classic_atomics(type, prefix):
    source = f"""
    #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
    __kernel void k(__global {type} *out, __global {type} *tickets, __global {type} *in) {{
        __local {type} subtotal;
        {type} x = in[get_global_id(0)], old;
        if (get_local_id(0) == 0) subtotal = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        {prefix}_add(&subtotal, x);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) {prefix}_sub(out, subtotal);
        {prefix}_min(out + 1, x); {prefix}_max(out + 2, x); {prefix}_xor(out + 3, x);
        {prefix}_or(out + 4, x); {prefix}_and(out + 5, x | 6); {prefix}_dec(out + 6);
        do old = out[7]; while ({prefix}_cmpxchg(out + 7, old, old + x) != old);
        tickets[{prefix}_inc(out + 8)] = {prefix}_xchg(out + 9, x);
    }}"""
    x = np.random.default_rng(1).integers(-(1 << 17), 1 << 17, COUNT).astype(DTYPES[type])
    start = np.array([0, 1 << 20, 0, 0, 0, 15, COUNT, 0, 0, 5], x.dtype)
    out, tickets, _ = run(source, start, np.zeros_like(x), x, size=(COUNT,), local=(64,))
    total = x.sum(dtype=x.dtype)
    assert out[:9].tolist() == [
        *(np.negative(total), x.min(), x.max(), np.bitwise_xor.reduce(x), np.bitwise_or.reduce(x)),
        *(6, 0, total, COUNT),
    ]
    assert sorted([*tickets, out[9]]) == sorted([*x, 5])


def test_c11_atomics_with_orders_and_scopes():
    source = """
    void count(atomic_int *anywhere) { atomic_fetch_add_explicit(anywhere, 2, memory_order_relaxed); }
    __kernel void k(__global atomic_int *ints, __global atomic_double *reals, __global atomic_flag *flag) {
        __local atomic_int group;
        int i = get_global_id(0);
        if (get_local_id(0) == 0) atomic_init(&group, 1);
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_device);
        count(&group);
        count(ints);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_store_explicit(ints + 1, atomic_load(&group), memory_order_release, memory_scope_device);
        atomic_fetch_min(ints + 2, -i);
        if (!atomic_flag_test_and_set(flag)) atomic_fetch_sub(ints + 3, 1);
        atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device);
        double seen = -1;
        while (!atomic_compare_exchange_weak(reals, &seen, seen + 0.5)) {}
        atomic_fetch_max(reals + 1, i * 0.5);
        atomic_exchange(reals + 2, 1.5);
    }"""
    arrays = np.zeros(4, "i4"), np.zeros(3), np.zeros(1, "i4")
    ints, reals, flag = run(source, *arrays, size=(COUNT,), local=(32,), options=CL3)
    assert ints.tolist() == [2 * COUNT, 65, 1 - COUNT, -1]
    assert reals.tolist() == [COUNT / 2, (COUNT - 1) / 2, 1.5]
    assert flag[0] != 0


def test_a_lock_built_from_atomics_protects_plain_memory():
    source = """
    __kernel void k(volatile __global int *lock, __global int *total) {
        while (atomic_cmpxchg(lock, 0, 1)) {}
        *total += 3;
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        atomic_xchg(lock, 0);
    }"""
    _, total = run(source, np.zeros(1, "i4"), np.zeros(1, "i4"), size=(COUNT,))
    assert total[0] == 3 * COUNT
