"""Programs and kernels, their lazy builds on each device, and binaries."""

from clq.program.builds import BuildStatus
from clq.program.program import Kernel, KernelInfo, Program

__all__ = ["BuildStatus", "Kernel", "KernelInfo", "Program"]
