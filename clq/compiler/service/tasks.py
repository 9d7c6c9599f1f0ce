"""What the back ends ask the helper to do.

Each imports its part of the compiler only when it runs, so naming one costs the user's process nothing.
"""

from typing import TYPE_CHECKING

from clq.compiler.abi import Facts
from clq.compiler.request import CodegenRequest
from clq.compiler.targets import AMDGCN, SPIR

if TYPE_CHECKING:
    from clq.compiler.amdgpu.chips import Chip
    from clq.compiler.amdgpu.code import AmdCode
    from clq.compiler.cpu.code import CpuCode, CpuTarget

# The module that a helper should have ready for each triple. Its `warm_up` is called too.
GENERATORS = {SPIR: "clq.compiler.cpu.generate", AMDGCN: "clq.compiler.amdgpu.generate"}


def cpu_code(request: CodegenRequest, target: "CpuTarget", facts: Facts | None) -> "CpuCode":
    from clq.compiler.cpu.generate import generate
    from clq.compiler.library.prefetch import prefetch

    code = generate(request, target, facts)
    if facts is None:
        prefetch(request.ir, request.options.relaxed_math)
    return code


def cpu_assembly(request: CodegenRequest, target: "CpuTarget", facts: Facts | None = None) -> str:
    from clq.compiler.cpu.generate import assembly

    return assembly(request, target, facts)


def amd_code(request: CodegenRequest, chip: "Chip") -> "AmdCode":
    from clq.compiler.amdgpu.generate import generate

    return generate(request, chip)


def amd_assembly(request: CodegenRequest, chip: "Chip") -> str:
    from clq.compiler.amdgpu.generate import assembly

    return assembly(request, chip)


def variables(ir: str) -> bytes:
    from clq.compiler.variables import initial_variables

    return initial_variables(ir)
