"""Programs and their kernels."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from clq.compiler.frontend import Unit, UnitKind
from clq.compiler.signature import Signature as CompiledSignature
from clq.devices.device import Device
from clq.devices.executable import Executable
from clq.errors import Error, ErrorCode
from clq.program import binary
from clq.program.builds import BuildStatus, DeviceBuild
from clq.program.dtypes import struct_dtype
from clq.program.executor import BuildExecutor
from clq.program.origins import FromBinary, Origin
from clq.program.signature import Signature, describe
from clq.program.step import BuildStep, results_of
from clq.system import fork

# `build` generates the code of up to this many kernels. Of a larger library, most are never launched.
_MAX_WARMED_KERNELS = 4


class Program:
    """OpenCL C source, a binary, or the result of a link. It is built for a device when first needed.

    Here and in its kernels, `device=None` means the first of its `devices`.
    """

    def __init__(self, executor: BuildExecutor, origins: Mapping[Device, Origin]) -> None:
        self._executor = executor
        self._builds = {device: DeviceBuild(executor, device, origin) for device, origin in origins.items()}
        self._launchers: dict[str, dict[Any, Any]] = {}

    @property
    def devices(self) -> tuple[Device, ...]:
        """The context's devices; for a binary, only those that it was given for."""
        return tuple(self._builds)

    def kernel(self, name: str) -> "Kernel":
        """The kernel of this name. Nothing is built, so a wrong name is found when it is launched."""
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a str, not {type(name).__name__}")
        return Kernel(self, name)

    async def build(self, devices: Device | Iterable[Device] | None = None) -> None:
        """Builds now what a launch would, and raises the first device's error. None means all devices."""
        builds = self._chosen(devices)
        units = [build.unit(UnitKind.EXECUTABLE) for build in builds]
        steps: list[BuildStep[Any]] = []
        for build, unit in zip(builds, units, strict=True):
            steps.append(unit)
            with suppress(Error):
                names = (await unit.result()).signatures
                if len(names) <= _MAX_WARMED_KERNELS or not build.device.available:
                    steps += map(build.executable, names)
                elif build.device._own_compiler:  # which builds all kernels for the first
                    steps.append(build.executable(next(iter(names))))
        await results_of(steps)

    async def compile(self, devices: Device | Iterable[Device] | None = None) -> None:
        """Compiles the source to an object for `Context.link`. It may use what other objects define."""
        builds = self._chosen(devices)
        if any(build.origin.kind is not None for build in builds):
            raise Error(ErrorCode.INVALID_OPERATION, "only a program made from source can be compiled")
        await results_of([build.unit(UnitKind.OBJECT) for build in builds])

    async def kernel_names(self, device: Device | None = None) -> list[str]:
        """The kernels' names, in the order of the source."""
        return list((await self._unit(device)).signatures)

    async def dtype(self, struct_name: str, device: Device | None = None) -> np.dtype[np.void]:
        """The NumPy dtype of a struct or union that a kernel takes, with the device's offsets."""
        unit = await self._unit(device)
        with fork.postponed():  # Signatures are made on first use.
            return struct_dtype(struct_name, unit.signatures.values())

    async def binary(self, device: Device | None = None) -> bytes:
        """Bytes for `Context.program_from_binary`: the object or library if it is one, else an executable."""
        build = self._on(device)
        if isinstance(build.origin, FromBinary):
            return build.origin.binary.data
        save = partial(binary.save, await self._unit(device), build.device)
        return await BuildStep(self._executor.spawn, partial(self._executor.run, save)).result()

    def build_status(self, device: Device | None = None) -> BuildStatus:
        """How far the build for this device has come, whether `build` or a launch started it."""
        return self._on(device).status

    def build_log(self, device: Device | None = None) -> str:
        """The errors and warnings so far, and notes on the code of the kernels that have been generated."""
        return self._on(device).log

    def __repr__(self) -> str:
        states = ", ".join(f"{device.spec}: {build.status.name}" for device, build in self._builds.items())
        return f"<clq.Program ({states})>"

    async def _unit(self, device: Device | None) -> Unit:
        build = self._on(device)
        return await build.unit(build.kind).result()

    def _chosen(self, devices: Device | Iterable[Device] | None) -> list[DeviceBuild]:
        given = [devices] if isinstance(devices, Device | str) else list(devices or ())
        return [self._on(device) for device in given or self.devices]

    def _on(self, device: Device | str | None, code: ErrorCode = ErrorCode.INVALID_DEVICE) -> DeviceBuild:
        if device is None:
            return self._builds[self.devices[0]]
        if not isinstance(device, Device):
            raise Error(code, f"{device!r} is not a clq.Device; use one of program.devices")
        if device not in self._builds:
            raise Error(code, f"{device!r} is not one of the program's devices, which are {self.devices}")
        return self._builds[device]


@frozen
class KernelInfo:
    """What a kernel takes, and what its code for one device needs."""

    name: str
    parameters: tuple[str, ...]  # declarations, such as "__global float *x"
    required_local_size: tuple[int, int, int] | None
    local_bytes: int  # of the __local variables that it declares
    private_bytes: int  # of one work-item's arrays
    resources: Mapping[str, int]  # the device's own figures: a CPU's vector "width", a GPU's registers
    notes: tuple[str, ...]  # such as why it was not vectorized
    sub_group_size: int | None = None  # the same in every launch; None if a driver decides


class Kernel:
    """A kernel of a program, with the arguments that a launch with `args=None` uses."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name
        # From `set_arg`, by index or name in the order of setting: for one parameter, the later wins.
        self._arguments: tuple[Any, ...] | dict[int | str, Any] = ()
        # What the queue has prepared for launching it, shared with the program's other kernels of this name.
        self._launchers = program._launchers.setdefault(name, {})

    @property
    def name(self) -> str:
        """As in the source."""
        return self._name

    @property
    def program(self) -> Program:
        """The program that it came from."""
        return self._program

    def set_arg(self, index_or_name: int | str, value: Any) -> None:
        """Sets one argument. It is checked when the kernel is launched."""
        if not isinstance(index_or_name, str | int | np.integer):
            raise TypeError(f"an argument is chosen by its index or its name, not by {index_or_name!r}")
        key = index_or_name if isinstance(index_or_name, str) else int(index_or_name)
        if isinstance(self._arguments, tuple):
            self._arguments = dict(enumerate(self._arguments))
        self._arguments.pop(key, None)
        self._arguments[key] = value

    def set_args(self, *values: Any) -> None:
        """Replaces all arguments."""
        self._arguments = values

    async def signature(self, device: Device | None = None) -> Signature:
        """Its parameters. This awaits the front end, and generates no code."""
        return describe(await self._program._on(device).signature(self._name))

    async def info(self, device: Device | None = None) -> KernelInfo:
        """Builds the kernel if need be."""
        build = self._program._on(device)
        signature = await build.signature(self._name)
        code = await build.executable(self._name).result()
        return KernelInfo(
            self._name,
            tuple(parameter.declaration for parameter in signature.parameters),
            signature.required_local_size,
            code.local_bytes,
            code.private_bytes,
            dict(code.resources),
            code.notes,
            signature.required_sub_group_size or (device or self._program.devices[0]).sub_group_size,
        )

    async def assembly(self, device: Device | None = None) -> str:
        """The code of a first launch, as text."""
        build = self._program._on(device)
        await build.signature(self._name)
        return await build.assembly(self._name).result()

    async def object_file(self, device: Device | None = None) -> bytes:
        """The code of a first launch, for disassemblers: on an AMD GPU, its HSA code object."""
        build = self._program._on(device)
        await build.signature(self._name)
        code = (await build.executable(self._name).result()).object_file
        if not code:
            raise Error(ErrorCode.INVALID_OPERATION, f"{build.device.name} does not show its code")
        return code

    def __repr__(self) -> str:
        return f"<clq.Kernel {self._name!r}>"

    async def _signature(self, device: Device) -> CompiledSignature:
        """Awaits the front end. Raises the Error that should fail the launch."""
        return await self._program._on(device, ErrorCode.INVALID_PROGRAM_EXECUTABLE).signature(self._name)

    def _executable(self, device: Device, displaced: bool = False) -> BuildStep[Executable]:
        """Starts code generation, unless it has been. Only for a kernel whose `_signature` has come."""
        return self._program._builds[device].executable(self._name, displaced)
