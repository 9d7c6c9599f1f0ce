"""Kernels."""

from __future__ import annotations

import ctypes
from functools import cached_property
from math import prod

from clq.compiler.frontend.declarations import Argument
from clq.driver.binding import binding
from clq.driver.entries import Type
from clq.driver.state.arguments import Layout
from clq.driver.state.context import Context
from clq.driver.state.objects import HandleOwner, Object
from clq.driver.state.program import Program
from clq.queue.commands.launch import Launcher, launcher_for


class Prototype:
    """What the kernels of one name in one build share. Many libraries make a kernel anew for each launch."""

    def __init__(self, program: Program, name: str) -> None:
        """Raises Error if the program has no such kernel."""
        assert program.core is not None
        self.core = program.core.kernel(name)
        self.launcher = program.context.runtime.run(self._prepare(program))
        self.layout = Layout(self.launcher.signature)
        self.headers: dict[bytes, bytes | None] = {}  # of launch blocks, by the sizes that C has captured
        self._declarations = program.declarations

    async def _prepare(self, program: Program) -> Launcher:
        launcher = await launcher_for(self.core, program.context.runtime.runner)
        # A program's only kernel will be launched, and hosts often build the next programs first.
        if program.has_one_kernel:
            self.core._executable(program.context.device.core)
        return launcher

    @cached_property
    def arguments(self) -> list[Argument]:
        return self._declarations.arguments(self.core.name)

    @cached_property
    def attributes(self) -> list[str]:
        return self._declarations.attributes(self.core.name)

    @cached_property
    def declared_local_bytes(self) -> int:
        return self._declarations.local_bytes(self.core.name)

    @cached_property
    def private_bytes(self) -> int:
        return self._declarations.private_bytes(self.core.name)


class Kernel(HandleOwner):
    """One kernel of a built program, with its arguments. Nothing that it can be asked waits for its code."""

    type = Type.KERNEL
    context: Context

    def __init__(self, program: Program, name: str) -> None:
        """Raises Error if the program has no such kernel."""
        self.context, self.program = program.context, program
        if name not in program.prototypes:
            program.prototypes[name] = Prototype(program, name)
        self.prototype = prototype = program.prototypes[name]
        self.core, self.launcher, self.layout = prototype.core, prototype.launcher, prototype.layout
        self.signature, self.headers = self.launcher.signature, prototype.headers
        self.memory = self.layout.new_memory()
        super().__init__(program.context)
        binding.library.clq_give_arguments(self.handle, self.memory)
        program.kernels.add(self)

    def clone(self) -> Kernel:
        clone = Kernel(self.program, self.signature.name)
        ctypes.memmove(clone.memory, self.memory, len(self.memory))
        return clone

    def set_shared_argument(self, index: int, memory: Object | None, displacement: int) -> None:
        self.context.may_displace |= displacement != 0
        binding.library.clq_set_shared_argument(self.handle, index, memory and memory.handle, displacement)

    @cached_property
    def displaced_launcher(self) -> Launcher:
        """For code of its own, which also reaches what lies before each pointer."""
        return self.context.runtime.run(launcher_for(self.core, self.context.runtime.runner, displaced=True))

    def describe(self, index: int) -> str:
        return f"{self.signature.name}: argument {index} ({self.signature.parameters[index].declaration})"

    @property
    def max_group_size(self) -> int:
        most = self.context.device.core.max_work_group_size
        return min(most, prod(self.signature.required_local_size or (most,)))

    @property
    def local_bytes(self) -> int:
        return min(self.prototype.declared_local_bytes + self.layout.local_bytes(self.memory), (1 << 64) - 1)
