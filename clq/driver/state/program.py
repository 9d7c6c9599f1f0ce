"""Programs: their source or binary, and what the last build made of it."""

from __future__ import annotations

import os
import shlex
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING
from weakref import WeakSet, ref

from attrs import evolve

import clq
from clq.compiler.frontend import Unit, UnitKind
from clq.compiler.frontend.declarations import Declarations
from clq.compiler.frontend.options import parse_options
from clq.compiler.frontend.source import line_directive
from clq.driver import reports, settings
from clq.driver.entries import Type
from clq.driver.state.context import Context
from clq.driver.state.objects import HandleOwner
from clq.errors import BuildError, Error, ErrorCode, KernelWarning
from clq.program import BuildStatus
from clq.program.origins import FromBinary

if TYPE_CHECKING:
    from clq.driver.state.kernel import Kernel, Prototype

_ARGUMENT_INFO = "-cl-kernel-arg-info"


class Program(HandleOwner):
    """Unlike a clq.Program, it gets its options with each build. So each build makes a new one of those.

    A build runs the front end, which finds every error. Code is generated when a kernel is launched.
    """

    type = Type.PROGRAM
    context: Context

    def __init__(self, context: Context, source: bytes | None = None, binary: bytes | None = None) -> None:
        """With neither, it is for a link. Raises Error for a binary that is not valid."""
        self.context, self.source, self._runtime = context, source, context.runtime
        self.is_linked = source is None and binary is None
        self.core: clq.Program | None = None  # what has, or can give, its binary
        self.kind: UnitKind | None = None
        self.status, self.options = BuildStatus.NONE, b""
        self.kernels: WeakSet[Kernel] = WeakSet()
        self.prototypes: dict[str, Prototype] = {}
        self.building = Lock()
        self._unit: Unit | None = None
        self.keeps_argument_info = binary is not None  # as -cl-kernel-arg-info asks
        self._failure = ""
        self._binary = binary
        if binary is not None:
            self.core = self._runtime.core.program_from_binary({context.device.core: binary})
            self.kind = self.core._on(None).kind
        super().__init__(context)

    @property
    def is_executable(self) -> bool:
        return self.status is BuildStatus.SUCCESS and self.kind is UnitKind.EXECUTABLE

    @property
    def log(self) -> str:
        return self._unit.log if self._unit else self._failure

    @property
    def kernel_names(self) -> list[str]:
        assert self._unit is not None
        return list(self._unit.signatures)

    @property
    def has_one_kernel(self) -> bool:
        assert self._unit is not None
        return len(self._unit.signatures) == 1

    @property
    def declarations(self) -> Declarations:
        assert self._unit is not None
        return Declarations(self._unit.module)

    def binary(self) -> bytes:
        """Empty if there is none."""
        if self._binary is None and self.core is not None:
            self._binary = self._runtime.run(self.core.binary())
        return self._binary or b""

    def build(self, options: bytes, kind: UnitKind, headers: Mapping[str, bytes] | None = None) -> None:
        text = f"{os.fsdecode(options)} {os.environ.get(settings.OPTIONS, '')}"
        with self._recording(options), _folder_of(headers or {}) as include:
            if self.source is None:
                core = self._from_binary(sanitize=parse_options(text).code.sanitize)
            else:
                self.core = self.kind = self._binary = None
                self.keeps_argument_info = _ARGUMENT_INFO in text
                core = self._runtime.core.program(self.source, options=include + text)
            self._take(core, kind)

    def _from_binary(self, *, sanitize: bool) -> clq.Program:
        """A binary keeps the options that it was built with, but `clq run --sanitize` is for all programs."""
        assert self.core is not None
        origin = self.core._on(None).origin
        if not sanitize or not isinstance(origin, FromBinary) or origin.binary.options.sanitize:
            return self.core
        core = self._runtime.core.program_from_binary({self.context.device.core: origin.binary.data})
        options = evolve(origin.binary.options, sanitize=True, checked=True)
        core._on(None).origin = FromBinary(evolve(origin.binary, options=options))
        return core

    def refuse(self, options: bytes, code: ErrorCode, problem: str) -> None:
        """Fails a build before it has begun, with that in the log."""
        with self._recording(options):
            raise Error(code, problem)

    def link(self, options: bytes, parts: Sequence[Program]) -> None:
        with self._recording(options):
            self.keeps_argument_info = any(part.keeps_argument_info for part in parts)
            cores = [part.core for part in parts if part.core]
            core = self._runtime.run(self._runtime.core.link(cores, options=os.fsdecode(options)))
            self._take(core, core._on(None).kind)

    def _take(self, core: clq.Program, kind: UnitKind) -> None:
        async def front_end() -> Unit:
            return await core._on(None).unit(kind).result()

        self._unit = self._runtime.run(front_end())
        core._on(None).state.warning_sink = partial(_warn, ref(self.context), self._unit.options.sanitize)
        self.core, self.kind = core, kind

    @contextmanager
    def _recording(self, options: bytes) -> Iterator[None]:
        self.status, self.options, self._unit, self._failure = BuildStatus.IN_PROGRESS, options, None, ""
        self.prototypes = {}
        try:
            yield
        except BaseException as error:
            self._failure = f"{error.log if isinstance(error, BuildError) else error}\n"
            self.status = BuildStatus.ERROR
            raise
        self.status = BuildStatus.SUCCESS


def _warn(context: ref[Context], is_sanitized: bool, sentence: str, category: type[Warning]) -> None:
    reports.report(f"{settings.WARNING}{sentence}", context())
    if is_sanitized and issubclass(category, KernelWarning):
        reports.record_fault(f"{settings.WARNING}{sentence}")


@contextmanager
def _folder_of(headers: Mapping[str, bytes]) -> Iterator[str]:
    """The option that finds clCompileProgram's headers, for as long as they are on disk."""
    if not headers:
        yield ""
        return
    with TemporaryDirectory(prefix="clq-") as root:
        # Deep enough that no name's `..` leads out of it.
        folder = Path(root, *["include"] * max(Path(name).parts.count("..") for name in headers))
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in headers.items():
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(line_directive(name) + text.removeprefix(BOM_UTF8))
            except (FileExistsError, IsADirectoryError, NotADirectoryError):
                problem = f"the header's name {name!r} is also that of a folder, or goes through a header"
                raise Error(ErrorCode.INVALID_VALUE, problem) from None
        yield f"-I {shlex.quote(str(folder))} "
