"""A kernel on the CPU: its variants, and what its launches have to tell."""

import ctypes
from array import array
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from attrs import evolve

from clq.compiler import printf
from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuCode, CpuTarget
from clq.compiler.faults import REPORT_BYTES
from clq.compiler.pointers import block_bytes
from clq.compiler.request import CodegenRequest
from clq.compiler.service import tasks
from clq.devices.cpu import encoding, library
from clq.devices.cpu.variants import Tuner
from clq.devices.executable import Executable, Generate, ProgramState
from clq.devices.offload import in_thread
from clq.errors import BuildError, Error
from clq.system.process import is_transient

# By the address of their native records.
EXECUTABLES: "WeakValueDictionary[int, CpuExecutable]" = WeakValueDictionary()


class Variant:
    """One loaded build of a kernel, which serves the launches for which its facts hold."""

    def __init__(self, code: CpuCode, facts: Facts) -> None:
        from clq.devices.cpu.loader import LoadedCode

        self.sites = code.sites
        self.tolerated = array("B", bytes(len(code.sites.sites) + 1))
        self._loaded = LoadedCode(code.object_file)
        self._record = encoding.variant(self._loaded.entry, code, facts, self.tolerated)
        self.address = encoding.address_of(self._record)


async def load_variant(code: CpuCode, facts: Facts) -> Variant:
    return await in_thread("loading a kernel", partial(Variant, code, facts))


class CpuExecutable(Executable):
    """A kernel's native record and its variants. The first serves every launch; none is ever removed."""

    def __init__(
        self,
        program: ProgramState,
        request: CodegenRequest,
        target: CpuTarget,
        code: CpuCode,
        generic: Variant,
    ) -> None:
        super().__init__(
            program,
            local_bytes=code.local_bytes,
            private_bytes=code.private_bytes,
            written=code.written,
            pointers=code.pointers,
            notes=code.notes,
            resources={"width": code.width},
            object_file=code.object_file,
        )
        self._request, self._target = evolve(request, pointers_escape=code.pointers is not None), target
        self._tuner = Tuner(request.signature)
        self._block_bytes = block_bytes(request.signature, code.pointers)
        variables = program.variables.address if program.variables else 0
        printf_bytes = printf.BUFFER_BYTES if code.prints else 0
        self._record = encoding.kernel(request.signature, code.written, variables, printf_bytes)
        self._address = encoding.address_of(self._record)
        self._variants: dict[int, Variant] = {}
        self._add(generic)
        self._has_warned = False
        self.head = encoding.launch_head(self._address, self._block_bytes)
        EXECUTABLES[self._address] = self

    async def specialize(self, block: bytes) -> None:
        if self._free_index() == 1:
            facts = self._facts_of(block)
            await self._build(self.program.generate, facts)
            self._tuner.plan(facts)

    def sample(self, note: encoding.Note) -> Facts | None:
        """Returns the facts of a variant that has become worth building."""
        facts = self._facts_of(ctypes.string_at(note.block, self._block_bytes))
        return self._tuner.observe(facts, note.sampled_ns)

    async def improve(self, facts: Facts) -> None:
        """Builds a variant in the background. If that fails, the code that it has is right, only slower."""
        try:
            await self._build(self.program.generate_later, facts)
        except BaseException as error:
            if not isinstance(error, Error) or is_transient(error):
                self._tuner.withdraw(facts)
            if not isinstance(error, Exception):
                raise
            self._report_failure(error)

    def review_in_steps(self, note: encoding.Note) -> Generator[None, None, Error | None]:
        """Passes on what a launch printed and read astray. Returns the error that fails it, if any."""
        variant, report = self._variants[note.variant], ctypes.string_at(note.report, REPORT_BYTES)
        unprinted = None
        if note.printed:
            printed = (ctypes.c_char * printf.BUFFER_BYTES).from_address(note.printed)
            unprinted = yield from self.print_in_steps(memoryview(printed))
        error = self.judge(variant.sites, report)
        # Where pointers are followed, a place that has read outside may next read a buffer that is gone.
        if self.program.warned and not (self.pointers and self.pointers.follows):
            for number, site in enumerate(variant.sites.sites):
                variant.tolerated[number] = site.place in self.program.warned
        return error or unprinted

    def _facts_of(self, block: bytes) -> Facts:
        return self._tuner.facts_of(block, library.load().clq_disjoint(self._address, block))

    async def _build(self, generate: Generate, facts: Facts) -> None:
        code = await generate(tasks.cpu_code, self._request, self._target, facts)
        self._add(await load_variant(code, facts))

    def _report_failure(self, error: Exception) -> None:
        cause = (
            error.log
            if isinstance(error, BuildError)
            else str(error)
            if isinstance(error, Error)
            else repr(error)
        )
        problem = f"{self._request.signature.name}: the specialized build failed, so slower code runs"
        self.notes = tuple(dict.fromkeys([*self.notes, f"{problem}:\n{cause}"]))
        if not self._has_warned:
            self._has_warned = True
            summary = cause.partition("\n")[0]
            with suppress(Exception):  # A filter may make it an error, but no command has failed.
                self.program.warn(f"{problem}; see the build log: {summary}")

    def _free_index(self) -> int:
        """By the native record, which is right however `_add` was interrupted."""
        return sum(map(bool, self._record[: encoding.MAX_VARIANTS]))

    def _add(self, variant: Variant) -> None:
        index = self._free_index()
        if index < encoding.MAX_VARIANTS:
            self._variants[variant.address] = variant
            library.load().clq_add_variant(self._address, index, variant.address)
