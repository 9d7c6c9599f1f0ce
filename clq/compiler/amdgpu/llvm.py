"""Hands finished IR to LLVM, and its object file to lld."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from clq.compiler.amdgpu.chips import Chip
from clq.compiler.targets import AMDGCN
from clq.system.toolchain import run_tool

# Older runtimes reject LLVM's default, version 6.
_VERSION = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}\n'


@cache
def target() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(AMDGCN)


@cache
def _machine(chip: Chip) -> Any:
    features = f"+wavefrontsize{chip.wave_size}"
    return target().create_target_machine(chip.name, features, opt=2, reloc="pic", codemodel="small")


def machine_code(text: str, chip: Chip, *, as_text: bool = False) -> bytes:
    machine = _machine(chip)
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{AMDGCN}"\n{_VERSION}'
    with llvm.create_context() as context, llvm.parse_assembly(header + text, context) as module:
        module.verify()
        _optimize(module, machine)
        return machine.emit_assembly(module).encode() if as_text else bytes(machine.emit_object(module))


def _optimize(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # clq has unrolled what pays, and more copies of a check only cost time.
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = False
    with (
        options,
        llvm.create_pass_builder(machine, options) as builder,
        builder.getModulePassManager() as passes,
    ):
        passes.run(module, builder)


def link(object_file: bytes) -> bytes:
    return run_tool(["ld.lld", "-shared", "--no-undefined", "--threads=1", "-o", "-"], [object_file])
