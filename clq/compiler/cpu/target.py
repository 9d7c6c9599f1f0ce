"""Which CPU to generate code for."""

from functools import cache

import llvmlite.binding as llvm

from clq.compiler.cpu.code import CpuTarget
from clq.system.machine import HAS_RED_ZONE, KERNEL_TRIPLE, usable_cpus


@cache
def host_target(width: int | None = None) -> CpuTarget:
    """By default a vector has as many work-items as a register has floats."""
    features = llvm.get_host_cpu_features()
    if "sse4a" in features:  # LLVM shuffles bytes with its insertq, which stalls among AVX instructions.
        features["sse4a"] = False
    native = 16 if features.get("avx512bw") else 8 if features.get("avx2") else 4
    triple, cpu = KERNEL_TRIPLE or llvm.get_process_triple(), llvm.get_host_cpu_name()
    # Arm has no gather, AMD's is microcode, and Intel's became so from Skylake to Tiger Lake.
    fast_gathers = bool(features.get("avxvnni")) and not cpu.startswith("znver")
    return CpuTarget(
        triple, cpu, features.flatten(), width or native, usable_cpus(), fast_gathers, HAS_RED_ZONE
    )


def is_x86(target: CpuTarget) -> bool:
    return target.triple.startswith("x86_64")


@cache
def has_feature(target: CpuTarget, name: str) -> bool:
    return f"+{name}" in target.features.split(",")


def has_avx2_only(target: CpuTarget) -> bool:
    """Its vectors have 256 bits, but it has no mask registers, and shuffles well only within 128."""
    return has_feature(target, "avx2") and not has_feature(target, "avx512f")


def has_fast_masks(target: CpuTarget, element_bytes: int, *, stores: bool) -> bool:
    """Else a masked access takes a branch for each lane, or microcode, as AMD's older stores do."""
    if has_feature(target, "avx512bw"):
        return True
    return element_bytes >= 4 and has_feature(target, "avx") and not (stores and is_zen_with_avx2(target))


def is_zen_with_avx2(target: CpuTarget) -> bool:
    """There a masked store takes as long as a dozen plain ones, and LLVM splits a gather into loads."""
    return target.cpu.startswith("znver") and has_avx2_only(target)


def fuses(target: CpuTarget) -> bool:
    """Whether a multiplication and an addition are one instruction."""
    return not is_x86(target) or has_feature(target, "fma")
