"""Programs and their kernels."""

from __future__ import annotations

import clq
from clq.blocking.facade import Attribute, Facade, awaited, locked


class Program(Facade[clq.Program]):
    """OpenCL C source, a binary, or the result of a link. It is built for a device when first needed."""

    devices = Attribute[tuple[clq.Device, ...]]()
    build = awaited(clq.Program.build)
    compile = awaited(clq.Program.compile)
    kernel_names = awaited(clq.Program.kernel_names)
    dtype = awaited(clq.Program.dtype)
    binary = awaited(clq.Program.binary)
    build_status = locked(clq.Program.build_status)
    build_log = locked(clq.Program.build_log)

    def kernel(self, name: str) -> Kernel:
        """The kernel of this name. Nothing is built, so a wrong name is found when it is launched."""
        return Kernel(self._async.kernel(name), self)


class Kernel(Facade[clq.Kernel]):
    """A kernel of a program, with the arguments that a launch with `args=None` uses."""

    name = Attribute[str]()
    set_arg = locked(clq.Kernel.set_arg)
    set_args = locked(clq.Kernel.set_args)
    signature = awaited(clq.Kernel.signature)
    info = awaited(clq.Kernel.info)
    assembly = awaited(clq.Kernel.assembly)
    object_file = awaited(clq.Kernel.object_file)

    def __init__(self, target: clq.Kernel, program: Program) -> None:
        super().__init__(target)
        self._program = program

    @property
    def program(self) -> Program:
        """The program that it came from."""
        return self._program
