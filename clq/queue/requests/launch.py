"""A launch that cannot be made at once: the first of its kernel, and one in a recorded graph."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
from attrs import define

from clq.errors import Error
from clq.events.command import Command
from clq.memory.buffer import Buffer
from clq.program import Kernel
from clq.queue.arguments.converters import Local
from clq.queue.arguments.values import show
from clq.queue.commands.launch import Launcher, launcher_for
from clq.queue.requests.base import Param, Request
from clq.queue.runners.device import DeviceRunner


@define(eq=False)
class LaunchRequest(Request):
    """The operands of `enqueue_nd_range`."""

    _groups = ("args",)
    kernel: Kernel
    global_size: Any
    local_size: Any
    global_offset: Any
    args: Any
    launcher: Launcher | Error | None = None  # or why the kernel has none

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"kernel {self.kernel.name}"

    async def prepared(self, runner: DeviceRunner) -> "LaunchRequest":
        """Captures the operands, and then awaits the front end for the kernel's signature."""
        request = self.captured()
        await request.find_launcher(runner)
        return request

    async def find_launcher(self, runner: DeviceRunner) -> None:
        try:
            self.launcher = self.kernel._launchers.get(runner) or await launcher_for(self.kernel, runner)
        except Error as error:
            self.launcher = copy(error)

    def command(self, runner: DeviceRunner) -> Command:
        if not isinstance(self.launcher, Launcher):
            assert self.launcher is not None
            raise copy(self.launcher)
        return self.launcher.launch(
            self.kernel, self.global_size, self.local_size, self.global_offset, self.args
        )

    def targets(self) -> Iterable[Any]:
        return self.args.values() if isinstance(self.args, dict) else self.args

    def varies(self) -> bool:
        return not isinstance(self.launcher, Launcher) or super().varies()

    def identity(self) -> Hashable:
        args = tuple(self.args.items()) if isinstance(self.args, dict) else self.args
        operands = (self.global_size, self.local_size, self.global_offset, args)
        return self.launcher, isinstance(self.args, dict), _identity(operands)


def arguments_of(kernel: Any, args: Any) -> Any:
    """What `Launcher.launch` takes. Raises for a misuse of Python."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"a launch takes a clq.Kernel, from program.kernel(name), not {kernel!r}")
    if args is None:
        return kernel._arguments
    if isinstance(args, str | bytes | Buffer | Mapping) or not np.iterable(args):
        raise TypeError(f"args takes a sequence with one value for each parameter, not {show(args)}")
    return tuple(args)


def _identity(operand: Any) -> Hashable:
    if isinstance(operand, Buffer):
        return operand._read, operand._layout
    if isinstance(operand, tuple | list):
        return type(operand), *map(_identity, operand)
    if isinstance(operand, int | float | str | Param | Local | np.number | None):
        return type(operand).__name__, repr(operand)  # -0.0 equals 0.0, and 1.0 equals 1
    return id(operand)
