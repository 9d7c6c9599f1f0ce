"""One program on one device: what has been built, and what is being built."""

from difflib import get_close_matches
from enum import IntEnum
from functools import partial
from typing import Any

from attrs import evolve

from clq.compiler.frontend import Unit, UnitKind
from clq.compiler.request import CodegenRequest
from clq.compiler.signature import Signature, with_displacements
from clq.devices.device import Device
from clq.devices.executable import Executable, ProgramState
from clq.errors import BuildError, Error, ErrorCode
from clq.program.executor import BuildExecutor
from clq.program.origins import Origin
from clq.program.step import BuildStep
from clq.system import fork

_MAX_LISTED_KERNELS = 30


class BuildStatus(IntEnum):
    """How far a program's build for one device has come. The numbers are OpenCL's."""

    SUCCESS = 0
    NONE = -1
    ERROR = -2
    IN_PROGRESS = -3


class DeviceBuild:
    """The steps of one program's build for one device.

    A step that has succeeded, or has found a fault in the program, stands. Any other is run again.
    """

    def __init__(self, executor: BuildExecutor, device: Device, origin: Origin) -> None:
        self._executor, self.device, self.origin = executor, device, origin
        self._units: dict[UnitKind, BuildStep[Unit]] = {}
        self._latest: BuildStep[Unit] | None = None
        self._kernels: dict[tuple[str, bool], BuildStep[Executable]] = {}
        self.state = ProgramState(executor.generate, executor.generate_later, executor.print_sink)

    def unit(self, kind: UnitKind) -> BuildStep[Unit]:
        step = self._units.get(kind)
        if step is None or step.is_worth_retrying:
            step = self._units[kind] = BuildStep(self._executor.spawn, partial(self._make_unit, kind))
        self._latest = step
        return step

    @property
    def kind(self) -> UnitKind:
        """What the program is now. Source is an executable, unless it was last compiled to an object."""
        if self.origin.kind is not None:
            return self.origin.kind
        compiled = self._units.get(UnitKind.OBJECT)
        if compiled and self._latest and (self._latest is compiled or self._latest.error):
            return UnitKind.OBJECT
        return UnitKind.EXECUTABLE

    async def signature(self, name: str) -> Signature:
        unit = await self.unit(UnitKind.EXECUTABLE).result()
        with fork.postponed():  # Signatures are made on first use.
            if name not in unit.signatures:
                raise Error(ErrorCode.INVALID_KERNEL_NAME, _no_such_kernel(name, unit))
            return unit.signatures[name]

    def executable(self, name: str, displaced: bool = False) -> BuildStep[Executable]:
        """`displaced` asks for code that takes the signature `with_displacements`."""
        step = self._kernels.get(key := (name, displaced))
        if step is None or step.is_worth_retrying:
            step = self._kernels[key] = BuildStep(self._executor.spawn, partial(self._load, *key))
        return step

    def assembly(self, name: str) -> BuildStep[str]:
        return BuildStep(self._executor.spawn, partial(self._assemble, name))

    @property
    def status(self) -> BuildStatus:
        steps = self._steps()
        if not steps:
            return BuildStatus.NONE
        if any(step.error for step in steps):
            return BuildStatus.ERROR
        return BuildStatus.SUCCESS if all(step.done for step in steps) else BuildStatus.IN_PROGRESS

    @property
    def log(self) -> str:
        parts = [self._latest.value.log] if self._latest and self._latest.value else []
        parts += (note for step in self._kernels.values() if step.value for note in step.value.notes)
        errors = (step.error for step in self._steps() if step.error)
        parts += (error.log if isinstance(error, BuildError) else str(error) for error in errors)
        return "".join(f"{part.rstrip()}\n" for part in dict.fromkeys(parts) if part)

    def _steps(self) -> list[BuildStep[Any]]:
        steps: list[BuildStep[Any]] = [self._latest, *self._kernels.values()] if self._latest else []
        return [step for step in steps if not step.was_cancelled]

    async def _make_unit(self, kind: UnitKind) -> Unit:
        if self.origin.kind not in (None, kind):
            raise Error(
                ErrorCode.INVALID_BINARY,
                f"on {self.device.spec!r} the program is a compiled {self.kind.value}, not an executable;"
                " link it first, with `await ctx.link([program, ...])`",
            )
        with self._executor.span(f"build a program for {self.device.spec}"):
            return await self._executor.run(partial(self.origin.unit, self.device, kind))

    async def _load(self, name: str, displaced: bool) -> Executable:
        request = await self._request(name)
        if displaced:
            request = evolve(request, signature=with_displacements(request.signature))
        with self._executor.span(f"generate {name} for {self.device.spec}"):
            return await self.device._load(request, self.state)

    async def _assemble(self, name: str) -> str:
        return await self.device._assembly(await self._request(name), self.state)

    async def _request(self, name: str) -> CodegenRequest:
        unit = await self.unit(UnitKind.EXECUTABLE).result()
        self.state.eager = unit.eager
        return await self._executor.run(lambda _: unit.request(name))


def _no_such_kernel(name: str, unit: Unit) -> str:
    names = list(unit.signatures)
    if not names:
        return f"no kernel {name!r}: the program has none. Is `__kernel` missing?\n{unit.log}".rstrip()
    listed = ", ".join(names[:_MAX_LISTED_KERNELS])
    if len(names) > _MAX_LISTED_KERNELS:
        listed += f" and {len(names) - _MAX_LISTED_KERNELS} more"
    guess = "".join(f". Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
    if name in unit.module.functions:
        guess = f". {name!r} is a function without `__kernel`"
    return f"no kernel {name!r}: the program has {listed}{guess}\n{unit.log}".rstrip()
