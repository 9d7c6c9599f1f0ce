"""Builds for a driver's device. All of this runs off the event loop.

The driver makes the code, from the source. clq's own front end reads the source too, for the signatures:
a driver knows neither a struct's layout nor what is behind a typedef.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import partial

import pyopencl as cl
from attrs import frozen

from clq.compiler.frontend import Source, Target, Translation, Unit, UnitKind, linker
from clq.compiler.frontend.options import VENDORS_OPTION, LinkOptions, bad_option, parse_options, split_words
from clq.compiler.library import EXTENSIONS
from clq.compiler.llvm_text.module import Module
from clq.compiler.request import CodegenRequest, CodeOptions
from clq.compiler.signature import Signature
from clq.compiler.targets import SPIR
from clq.devices.opencl import programs, samplers
from clq.devices.opencl.kernel import DriverKernel
from clq.devices.opencl.programs import DriverProgram
from clq.devices.opencl.signatures import DriverSignatures
from clq.errors import BuildError
from clq.system.process import CompilerDied, Stopper

_STANDARD_OPTION = re.compile(r"-cl-\S+|-w|-Werror")


@frozen
class DriverRequest(CodegenRequest):
    kernel: DriverKernel = None  # type: ignore[assignment]


@frozen(eq=False)
class DriverUnit(Unit):
    """clq's signatures for a program, with the driver's code."""

    program: DriverProgram

    def request(self, kernel: str) -> DriverRequest:
        if kernel in self.module.kernels:
            samplers.check_declared(self.module, self.module.reachable(self.module.kernels[kernel]), kernel)
        return DriverRequest("", self.signatures[kernel], kernel=self.program.kernel(kernel))


@frozen
class DriverCompiler:
    """The OwnCompiler of a driver's device."""

    _device: cl.Device
    _extensions: Sequence[str]

    def translate(self, source: Source, options: str, kind: UnitKind, stopper: Stopper) -> Unit:
        words = split_words(options)
        portable = shlex.join(word for word in words if not VENDORS_OPTION.fullmatch(word))
        text, flags = _for_driver(source, portable, words)
        make = partial(programs.from_source, self._device, text, as_object=kind is UnitKind.OBJECT)
        target = Target(SPIR, tuple(name for name in EXTENSIONS if name in self._extensions))
        try:
            unit = Translation(source, portable, target, kind).run(stopper)
        except CompilerDied:
            raise  # What took clq's compiler down would take this process down in the driver's.
        except BuildError as refusal:
            program = DriverProgram(self._device, partial(make, flags + b" -cl-kernel-arg-info"))
            return _vendors_own(kind, program, refusal)
        program = DriverProgram(self._device, partial(make, flags))
        if kind is UnitKind.OBJECT:
            samplers.check_declared(unit.module, unit.module.functions, source.name)
            program.handle()
        return DriverUnit(kind, unit.module, unit.signatures, unit.options, False, unit.log, program)

    def link(self, units: Sequence[Unit], options: LinkOptions, stopper: Stopper) -> Unit:
        parts = [_program(unit).handle() for unit in units]
        flags = b"-create-library" if options.library else b""
        program = DriverProgram(self._device, partial(programs.link, self._device, parts, flags))
        signatures = {name: signature for unit in units for name, signature in unit.signatures.items()}
        try:
            log = program.log
        except BuildError:
            if all(unit.ir for unit in units):
                linker.link(units, options, stopper)  # It names the symbol, which a driver may not.
            raise
        return _unit(UnitKind.LIBRARY if options.library else UnitKind.EXECUTABLE, signatures, program, log)

    def save(self, unit: Unit) -> bytes:
        return _program(unit).binary()

    def restore(self, code: bytes, kind: UnitKind, signatures: Mapping[str, Signature]) -> Unit:
        make = partial(programs.from_binary, self._device, code, executable=kind is UnitKind.EXECUTABLE)
        return _unit(kind, signatures, DriverProgram(self._device, make), "")


def _unit(kind: UnitKind, signatures: Mapping[str, Signature], program: DriverProgram, log: str) -> Unit:
    return DriverUnit(kind, Module(""), signatures, CodeOptions(checked=False), False, log, program)


def _program(unit: Unit) -> DriverProgram:
    assert isinstance(unit, DriverUnit)
    return unit.program


def _vendors_own(kind: UnitKind, program: DriverProgram, refusal: BuildError) -> Unit:
    """Source that clq's front end refuses may have a vendor's extension or assembly. The driver decides."""
    try:
        program.handle()
    except BuildError as error:
        raise type(error)(f"{refusal.log}\nThe driver refuses it too:\n{error.log}") from None
    if kind is UnitKind.OBJECT:
        raise BuildError(
            f"{refusal.log}\nnote: only a whole program, not an object, can use a vendor's extensions"
        )
    return _unit(kind, DriverSignatures(program, refusal.log), program, "")


def _for_driver(source: Source, portable: str, words: Sequence[str]) -> tuple[bytes, bytes]:
    """The text and the options. Macros go into the text, since no two drivers split options alike."""
    options = parse_options(portable)
    text = b"".join([options.directives, *source.spelled_out()])
    flags = [word for word in words if _STANDARD_OPTION.fullmatch(word) and not word.startswith("-cl-std=")]
    if options.version > 120:  # 1.2 is the default, and PoCL 7 loses its image functions if it is named.
        flags.append(f"-cl-std={options.standard}")
    if b"include" in text:
        folders = (
            os.path.join(source.working_folder, each)
            for each in (*source.folders, *options.include_folders, "")
        )
        flags += (f"-I {_quoted(os.path.normpath(folder))}" for folder in dict.fromkeys(folders))
    return text, os.fsencode(" ".join(flags))


def _quoted(folder: str) -> str:
    if '"' in folder:
        raise bad_option(f"a driver cannot be told of the folder {folder!r}, which has a quote in its name")
    return f'"{folder}"' if re.search(r"\s", folder) else folder
