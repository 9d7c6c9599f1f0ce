"""A kernel on the CPU: its variants, and what its launches have to tell."""

import ctypes
from array import array
from contextlib import suppress
from weakref import WeakValueDictionary

from clq.compiler import abi, printf
from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuCode, CpuTarget
from clq.compiler.faults import REPORT_BYTES
from clq.compiler.job import Job
from clq.compiler.service import tasks
from clq.devices.cpu import encoding, library
from clq.devices.cpu.variants import Tuner
from clq.devices.executable import Executable, ProgramState
from clq.errors import Error

# By the address of their native records.
EXECUTABLES: "WeakValueDictionary[int, CpuExecutable]" = WeakValueDictionary()


class _Variant:
    def __init__(self, code: CpuCode, facts: Facts) -> None:
        from clq.devices.cpu.loader import LoadedCode

        self.sites = code.sites
        self.tolerated = array("B", bytes(len(code.sites.sites) + 1))
        self._loaded = LoadedCode(code.object_file)
        self._record = encoding.variant(self._loaded.entry, code, facts, self.tolerated)
        self.address = encoding.address_of(self._record)


class CpuExecutable(Executable):
    def __init__(self, program: ProgramState, job: Job, target: CpuTarget, code: CpuCode) -> None:
        super().__init__(
            program,
            local_bytes=code.local_bytes,
            private_bytes=code.private_bytes,
            written=code.written,
            notes=code.notes,
            resources={"width": code.width},
            object_file=code.object_file,
        )
        self._job, self._target = job, target
        self._tuner = Tuner(job.signature)
        self._block_bytes = abi.slot_offsets(job.signature)[-1]
        variables = program.variables.address if program.variables else 0
        printf_bytes = printf.BUFFER_BYTES if code.prints else 0
        self._record = encoding.kernel(job.signature, code.written, variables, printf_bytes)
        self._address = encoding.address_of(self._record)
        self._variants: dict[int, _Variant] = {}
        self._add(code, Facts())
        self.head = encoding.launch_head(self._address, self._block_bytes)
        EXECUTABLES[self._address] = self

    async def specialize(self, block: bytes) -> None:
        if len(self._variants) == 1:
            facts = self._facts_of(block)
            self._tuner.plan(facts)
            self._add(await self.program.generate(tasks.cpu_code, self._job, self._target, facts), facts)

    def sample(self, note: encoding.Note) -> Facts | None:
        """Returns the facts of a variant that has become worth building."""
        facts = self._facts_of(ctypes.string_at(note.block, self._block_bytes))
        return self._tuner.observe(facts, note.sampled_ns)

    async def improve(self, facts: Facts) -> None:
        with suppress(Exception):  # The code that it has is right, only slower.
            self._add(
                await self.program.generate_later(tasks.cpu_code, self._job, self._target, facts), facts
            )

    def review(self, note: encoding.Note) -> Error | None:
        """Passes on what a launch printed and read astray. Returns the error that fails it, if any."""
        variant = self._variants[note.variant]
        unprinted = None
        if note.printed:
            unprinted = self.emit(
                memoryview((ctypes.c_char * printf.BUFFER_BYTES).from_address(note.printed))
            )
        error = self.judge(variant.sites, ctypes.string_at(note.report, REPORT_BYTES))
        if self.program.warned:
            for number, site in enumerate(variant.sites.sites):
                variant.tolerated[number] = site.place in self.program.warned
        return error or unprinted

    def _facts_of(self, block: bytes) -> Facts:
        return self._tuner.facts_of(block, library.load().clq_disjoint(self._address, block))

    def _add(self, code: CpuCode, facts: Facts) -> None:
        index = len(self._variants)
        if index < encoding.MAX_VARIANTS:
            variant = _Variant(code, facts)
            self._variants[variant.address] = variant
            library.load().clq_add_variant(self._address, index, variant.address)
