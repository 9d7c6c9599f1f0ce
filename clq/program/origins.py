"""Where a program's code comes from: source, a binary or a link. All of this runs off the event loop."""

from functools import partial
from typing import Protocol

from attrs import evolve, frozen

from clq.compiler import bitcode, service
from clq.compiler.frontend import Source, Target, Translation, Unit, UnitKind
from clq.compiler.frontend.options import parse_options
from clq.compiler.frontend.signatures import Signatures
from clq.compiler.llvm_text.module import Module
from clq.compiler.service.tasks import GENERATORS
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.program.binary import Binary
from clq.system.process import Stopper


class Origin(Protocol):
    """What a program was made from. It never changes, so a build that failed can start from it again."""

    @property
    def kind(self) -> UnitKind | None:
        """None if it can become either an object or an executable."""

    def unit(self, device: Device, kind: UnitKind, stopper: Stopper) -> Unit: ...


def start_compiler(device: Device) -> None:
    """Has the helper that generates the device's code start now, ahead of its first job."""
    if not device._own_compiler:
        service.FOREGROUND.prepare([GENERATORS[device._triple]])


@frozen
class FromSource:
    """A program's origin in OpenCL C, which compiles to any kind of unit."""

    source: Source
    options: str
    kind = None

    def unit(self, device: Device, kind: UnitKind, stopper: Stopper) -> Unit:
        device._check_options(parse_options(self.options).code)
        if compiler := device._own_compiler:
            return compiler.translate(self.source, self.options, kind, stopper)
        target = Target(device._triple, (*device.extensions, *device.features))
        # Code generation will miss the cache too. Its helper can start while clang works.
        on_miss = partial(start_compiler, device)
        return Translation(self.source, self.options, target, kind).run(stopper, on_miss)


@frozen
class FromBinary:
    """A program's origin in a saved binary, whose kind is fixed."""

    binary: Binary

    @property
    def kind(self) -> UnitKind:
        return self.binary.kind

    def unit(self, device: Device, kind: UnitKind, stopper: Stopper) -> Unit:
        binary = self.binary
        device._check_options(binary.options)
        if compiler := device._own_compiler:
            return compiler.restore(binary.code, binary.kind, binary.signatures)
        module = Module(service.call(bitcode.to_text, [binary.code], stopper))
        if module.kernels.keys() != binary.signatures.keys():
            raise Error(
                ErrorCode.INVALID_BINARY, "the binary's code and its signatures name different kernels"
            )
        guess = Signatures(module).may_load_pointers  # which binaries do not record
        signatures = {
            name: evolve(each, may_load_pointers=guess(each.parameters))
            for name, each in binary.signatures.items()
        }
        return Unit(binary.kind, module, signatures, binary.options, binary.eager, log="")


@frozen
class FromLink:
    """A program's origin in other programs' objects and libraries."""

    linked: Unit

    @property
    def kind(self) -> UnitKind:
        return self.linked.kind

    def unit(self, device: Device, kind: UnitKind, stopper: Stopper) -> Unit:
        return self.linked
