"""What the back ends ask the helper to do.

Each imports its part of the compiler only when it runs, so naming one costs the user's process nothing.
"""

from typing import TYPE_CHECKING

from clq.compiler.abi import Facts
from clq.compiler.job import Job
from clq.compiler.targets import AMDGCN, SPIR

if TYPE_CHECKING:
    from clq.compiler.amdgpu.chips import Chip
    from clq.compiler.amdgpu.code import AmdCode
    from clq.compiler.cpu.code import CpuCode, CpuTarget

# The module that a helper should have ready for each triple. Its `warm_up` is called too.
GENERATORS = {SPIR: "clq.compiler.cpu.generate", AMDGCN: "clq.compiler.amdgpu.generate"}


def cpu_code(job: Job, target: "CpuTarget", facts: Facts | None) -> "CpuCode":
    from clq.compiler.cpu.generate import generate

    return generate(job, target, facts)


def cpu_assembly(job: Job, target: "CpuTarget", facts: Facts | None = None) -> str:
    from clq.compiler.cpu.generate import assembly

    return assembly(job, target, facts)


def amd_code(job: Job, chip: "Chip") -> "AmdCode":
    from clq.compiler.amdgpu.generate import generate

    return generate(job, chip)


def amd_assembly(job: Job, chip: "Chip") -> str:
    from clq.compiler.amdgpu.generate import assembly

    return assembly(job, chip)


def variables(ir: str) -> bytes:
    from clq.compiler.variables import initial_variables

    return initial_variables(ir)
