"""Programs and kernels, their lazy builds on each device, and binaries."""

from clq.program.builds import BuildStatus
from clq.program.program import Kernel, Program

__all__ = ["BuildStatus", "Kernel", "Program"]
