"""Barriers keep their flags, and atomics their order and scope, from the source into the IR."""

import pytest

from clq.compiler.frontend import compile_source
from clq.compiler.ir.memory import Fenced, Order, Scope
from clq.compiler.reader.linker import read_kernel
from clq.compiler.targets import AMDGCN, SPIR


def marks(body, triple=SPIR):
    source = f"""
    void helper(global atomic_int *p, memory_order order) {{ atomic_fetch_or_explicit(p, 1, order); }}
    kernel void k(global atomic_int *a, global int *p, int n) {{ {body} }}"""
    kernel = read_kernel(
        compile_source(source, "-cl-std=CL3.0", triple).request("k"), {}, fused=True, thorough=False
    )
    return [
        (
            instr.op,
            *(getattr(instr.attr, name) for name in ("flags", "order", "scope") if hasattr(instr.attr, name)),
        )
        for instr in kernel.function.instructions()
        if instr.op in ("barrier", "fence") or getattr(instr.attr, "order", None)
    ]


@pytest.mark.parametrize("triple", [SPIR, AMDGCN])
def test_atomics(triple):
    body = """
    atomic_add(p, 1); atomic_xchg(p, 1); atomic_load(a);
    atomic_store_explicit(a, 1, memory_order_release, memory_scope_work_group);
    helper(a, memory_order_acquire);
    atomic_compare_exchange_weak_explicit(a, p, 1, memory_order_release, memory_order_acquire);
    atomic_exchange_explicit(a, 1, n, n);
    atomic_load_explicit(a, memory_order_release);"""
    assert marks(body, triple) == [
        ("atomic", Order.RELAXED, Scope.DEVICE),
        ("atomic", Order.SEQ_CST, Scope.DEVICE),
        ("load", Order.SEQ_CST, Scope.DEVICE),
        ("store", Order.RELEASE, Scope.WORK_GROUP),
        ("atomic", Order.ACQUIRE, Scope.DEVICE),
        ("atomic", Order.ACQ_REL, Scope.DEVICE),
        ("atomic", Order.SEQ_CST, Scope.ALL_DEVICES),
        ("load", Order.SEQ_CST, Scope.DEVICE),
    ]


def test_clangs_own_atomics():
    body = "__opencl_atomic_fetch_add(a, 1, memory_order_release, memory_scope_work_group);"
    assert marks(body, AMDGCN) == [("atomic", Order.RELEASE, Scope.WORK_GROUP)]


def test_barriers_and_fences():
    body = """
    barrier(CLK_LOCAL_MEM_FENCE); barrier(0); work_group_barrier(n);
    work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_work_group);
    write_mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_work_item_fence(CLK_LOCAL_MEM_FENCE, memory_order_relaxed, memory_scope_device);
    atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);"""
    assert marks(body) == [
        ("barrier", Fenced.LOCAL, Scope.WORK_GROUP),
        ("barrier", Fenced(0), Scope.WORK_GROUP),
        ("barrier", Fenced.ALL, Scope.WORK_GROUP),
        ("barrier", Fenced.GLOBAL, Scope.WORK_GROUP),
        ("fence", Fenced.GLOBAL, Order.RELEASE, Scope.DEVICE),
        ("fence", Fenced.IMAGE, Order.ACQ_REL, Scope.WORK_ITEM),
    ]
