"""Code for other processors than the host's."""

import pytest

from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.generate import assembly
from clq.compiler.frontend import compile_source
from clq.compiler.service import call
from clq.system.process import Stopper

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = "+avx,+avx2,+fma,+f16c"
# Each with how its widest registers are written.
TARGETS = {
    "%xmm": CpuTarget(X86, "x86-64", "+sse2", 4),
    "%ymm": CpuTarget(X86, "haswell", AVX2, 8),
    "%zmm": CpuTarget(X86, "skylake-avx512", f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl", 16),
    ".4s": CpuTarget(ARM, "generic", "+neon", 4),
}
SOURCE = """kernel void k(global float *x, global const uchar *order, global int *count) {
    local float tile[64];
    int i = get_global_id(0);
    tile[get_local_id(0)] = native_rsqrt(x[order[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tile[order[i]] > 1) x[2 * i] = exp(tile[3]) * x[i] + atomic_inc(count);
}"""


@pytest.mark.parametrize("register", TARGETS)
@pytest.mark.parametrize("facts", [None, Facts(disjoint=True)], ids=["quick", "best"])
def test_code_uses_the_targets_widest_registers(register, facts):
    text = call(assembly, (compile_source(SOURCE).request("k"), TARGETS[register], facts), Stopper())
    assert register in text
    assert register == "%zmm" or "%zmm" not in text


def test_on_arm_a_barrier_orders_writes_before_a_flag_for_other_groups():
    source = """kernel void k(volatile global int *flags, global int *x) {
        while (!flags[get_group_id(0)]) {}
        x[get_global_id(0)] += 1;
        %s
        flags[get_group_id(0) + 1] = 1;
    }"""
    without, with_barrier = (
        call(assembly, (compile_source(source % line).request("k"), TARGETS[".4s"], None), Stopper())
        for line in ("", "barrier(CLK_GLOBAL_MEM_FENCE);")
    )
    assert "dmb\tish\n" in with_barrier and "dmb\tish\n" not in without
