"""The three ways in which a context makes a program."""

from collections.abc import Iterable, Mapping
from functools import partial

from clq.compiler.frontend import Source, Unit, UnitKind, linker
from clq.compiler.frontend.options import LinkOptions, parse_link_options
from clq.compiler.frontend.source import SourceLike
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.program import binary
from clq.program.executor import BuildExecutor
from clq.program.origins import FromBinary, FromLink, FromSource
from clq.program.program import Program
from clq.program.step import BuildStep, results_of

__all__ = ["SourceLike", "from_binaries", "from_source", "link"]


def from_source(executor: BuildExecutor, source: SourceLike, options: str) -> Program:
    origin = FromSource(Source.capture(source), _text(options))
    return Program(executor, dict.fromkeys(executor.devices, origin))


def from_binaries(executor: BuildExecutor, binaries: Mapping[Device, bytes]) -> Program:
    if not isinstance(binaries, Mapping):
        raise TypeError(f"binaries are given as {{device: bytes}}, not as {type(binaries).__name__}")
    if not binaries:
        raise Error(ErrorCode.INVALID_VALUE, "a program needs a binary for at least one device")
    for device in binaries:
        if device not in executor.devices:
            raise Error(ErrorCode.INVALID_DEVICE, f"{device!r} is not one of ctx.devices")
    return Program(executor, {device: _from_binary(device, data) for device, data in binaries.items()})


async def link(executor: BuildExecutor, programs: Iterable[Program], options: str) -> Program:
    programs = list(programs)
    parsed = parse_link_options(_text(options))
    devices = _common_devices(executor, programs)
    steps = [
        BuildStep(executor.spawn, partial(_link_for, executor, each, programs, parsed)) for each in devices
    ]
    units = await results_of(steps)
    linked = Program(executor, {device: FromLink(unit) for device, unit in zip(devices, units, strict=True)})
    await results_of([build.unit(build.kind) for build in linked._builds.values()])
    return linked


def _text(options: str) -> str:
    if not isinstance(options, str):
        raise TypeError(f"options are one str, such as '-DN=4 -I include', not {type(options).__name__}")
    return options


def _from_binary(device: Device, data: bytes) -> FromBinary:
    loaded = binary.decode(bytes(memoryview(data)))
    if loaded.target != device._binary_kind:
        raise Error(
            ErrorCode.INVALID_BINARY,
            f"the binary is for {loaded.target!r} devices, and {device.name} needs one for"
            f" {device._binary_kind!r}; build it again from source",
        )
    return FromBinary(loaded)


def _common_devices(executor: BuildExecutor, programs: list[Program]) -> list[Device]:
    if not programs:
        raise Error(ErrorCode.INVALID_VALUE, "there are no programs to link")
    for number, program in enumerate(programs):
        if not isinstance(program, Program):
            raise TypeError(f"only programs can be linked, not {type(program).__name__}")
        if program._executor is not executor:
            raise Error(ErrorCode.INVALID_CONTEXT, f"program {number} belongs to another context")
    devices = [each for each in executor.devices if all(each in program._builds for program in programs)]
    if not devices:
        raise Error(ErrorCode.INVALID_OPERATION, "the programs to link have no device in common")
    return devices


async def _link_for(
    executor: BuildExecutor, device: Device, programs: list[Program], options: LinkOptions
) -> Unit:
    device._check_options(options.code)
    builds = [program._builds[device] for program in programs]
    kinds = [build.origin.kind or UnitKind.OBJECT for build in builds]
    if UnitKind.EXECUTABLE in kinds:
        raise Error(
            ErrorCode.INVALID_OPERATION,
            f"program {kinds.index(UnitKind.EXECUTABLE)} is an executable, and only objects and libraries can"
            " be linked; make it with `compile`, or link it with -create-library",
        )
    units = await results_of([build.unit(kind) for build, kind in zip(builds, kinds, strict=True)])
    with executor.span(f"link for {device.spec}"):
        return await executor.run(partial((device._own_compiler or linker).link, units, options))
