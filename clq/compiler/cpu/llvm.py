"""Hands finished IR to LLVM."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from clq.compiler.cpu.code import CpuTarget

_FULL_PIPELINE_LINES = 1600  # longer code has been unrolled already, and O2 would mostly cost time
# These decode a loop anew each time if one of its jumps crosses a boundary of 32 bytes.
_JCC_ERRATUM = ("skylake", "skylake-avx512", "cascadelake", "cooperlake")


class Effort(IntEnum):
    LEAST = 0  # whose time is linear in the code's length
    QUICK = 1
    THOROUGH = 2
    VECTORIZE_LOOPS = 3  # thorough, for code that clq has not widened


@cache
def _initialize(*, is_native: bool) -> None:
    if is_native:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()


@contextmanager
def _options(target: CpuTarget, effort: Effort) -> Iterator[None]:
    """LLVM has these only for the whole process, so each is put back."""
    chosen: dict[str, bool] = {}
    if effort is Effort.QUICK:  # They take a quarter of LLVM's time, and gain little on checked, rolled code.
        chosen |= {"disable-lsr": True, "enable-misched": False}
    if effort >= Effort.THOROUGH and target.cpu in _JCC_ERRATUM:
        chosen["x86-branches-within-32B-boundaries"] = True
    try:
        for name, value in chosen.items():
            llvm.set_option("clq", f"--{name}={value:d}")
        yield
    finally:
        for name, value in chosen.items():
            llvm.set_option("clq", f"--{name}={not value:d}")


@cache
def _machine(triple: str, cpu: str, features: str, level: int) -> Any:
    _initialize(is_native=triple == llvm.get_process_triple())
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=level, reloc="pic", codemodel="small")


def machine_code(text: str, target: CpuTarget, effort: Effort, *, as_text: bool = False) -> bytes:
    thorough = effort >= Effort.THOROUGH
    machine = _machine(target.triple, target.cpu, target.features, min(effort.value, 2))
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{target.triple}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(header + text, context) as module:
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        vectorizes = effort is Effort.VECTORIZE_LOOPS
        options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = vectorizes
        with options, llvm.create_pass_builder(machine, options) as builder:
            is_small = text.count("\n") <= _FULL_PIPELINE_LINES
            passes = builder.getModulePassManager() if thorough and is_small else _few_passes(effort)
            with passes:
                passes.run(module, builder)
        with _options(target, effort):
            return machine.emit_assembly(module).encode() if as_text else bytes(machine.emit_object(module))


def _few_passes(effort: Effort) -> Any:
    """Those that clq's own passes leave work for."""
    passes = llvm.create_new_module_pass_manager()
    if effort is not Effort.LEAST:
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
    if effort >= Effort.THOROUGH:
        passes.add_jump_threading_pass()
        passes.add_instruction_combine_pass()
        passes.add_new_gvn_pass()
        passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
    return passes
