"""A kernel on the CPU: its variants, and what its launches have to tell."""

import ctypes
from array import array
from collections.abc import Generator
from functools import partial
from itertools import chain, count
from weakref import WeakMethod, WeakValueDictionary

import trio
from attrs import evolve

from clq.compiler import printf
from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.faults import REPORT_BYTES
from clq.compiler.pointers import block_bytes
from clq.compiler.request import CodegenRequest
from clq.compiler.service import tasks
from clq.devices.cpu import encoding, library
from clq.devices.cpu.history import Build, History
from clq.devices.cpu.optimizer import Optimization
from clq.devices.cpu.sanitizer import Sanitizer
from clq.devices.cpu.variants import covers
from clq.devices.executable import Executable, ProgramState
from clq.devices.offload import in_thread
from clq.errors import Error

# The running time that one sample stands for. Each may wake the host, which optimized code would feel.
_QUICK_SAMPLE_NS, _SAMPLE_NS = 250_000, 10_000_000
_MAX_UNFINISHED, _CATCH_UP_SECONDS = 2, 3
# The host sees each launch that may make a mistake, which slows those that a test keeps from it.
_MAX_GUARDED_LAUNCHES = 32
# By the address of their native records.
EXECUTABLES: "WeakValueDictionary[int, CpuExecutable]" = WeakValueDictionary()


def _first(*errors: Error | None) -> Error | None:
    return next(filter(None, errors), None)


class Variant:
    """A build as one program's kernel has it. It serves the launches for which its facts hold."""

    def __init__(self, build: Build, sample_ns: int) -> None:
        self.build, self.sites = build, build.code.sites
        self.tolerated = array("B", bytes(len(self.sites.sites) + 1))
        self._record = encoding.variant(
            build.code,
            build.facts,
            entry=build.loaded.entry,
            admits=build.loaded.admits,
            tolerated=encoding.address_of(self.tolerated),
            last_used=encoding.address_of(build.last_used),
            sample_ns=sample_ns,
        )
        self.address = encoding.address_of(self._record)

    @property
    def is_running(self) -> bool:
        return bool(encoding.VariantHead.from_buffer(self._record).runs)


class CpuExecutable(Executable):
    """A kernel's native record and its variants. The first is the quick build, which serves every launch."""

    def __init__(
        self,
        program: ProgramState,
        request: CodegenRequest,
        target: CpuTarget,
        quick: Build,
        history: History,
    ) -> None:
        code = quick.code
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
        self._request, self._target = request, target
        self._quick, self._history = quick, history
        self._eager: Build | None = None
        self._sanitizer = code.sanitizer and Sanitizer(request.signature, code.pointers, code.sanitizer)
        self.block_bytes = (
            self._sanitizer.words.end if self._sanitizer else block_bytes(request.signature, code.pointers)
        )
        self._mistakes = list(code.mistakes)  # that have not been warned of
        self._judged_launches = 0
        variables = program.variables.address if program.variables else 0
        printf_bytes = printf.BUFFER_BYTES if code.prints else 0
        self._record = encoding.kernel(request.signature, code.written, variables, printf_bytes)
        self._address = encoding.address_of(self._record)
        encoding.KernelHead.from_buffer(self._record).sanitizer = (
            self._sanitizer.address if self._sanitizer else 0
        )
        self._watch_for_mistakes()
        self._variants: dict[int, Variant] = {}  # by address; also replaced ones, which may still run
        self._adopt()
        self.head = encoding.launch_head(self._address, self.block_bytes)
        EXECUTABLES[self._address] = self

    async def catch_up(self) -> None:
        """Makes the builds that contexts have twice been too short-lived for, if that does not take long."""
        with trio.move_on_after(_CATCH_UP_SECONDS):
            for facts, attempts in list(self._history.unfinished.items()):
                if attempts == _MAX_UNFINISHED and self._history.claim(facts):
                    await self._optimization(facts, is_awaited=True).run()

    async def specialize(self, block: bytes) -> None:
        if self._eager is None:
            facts = self._facts_of(self._sanitizer.completed(block) if self._sanitizer else block)
            code = await self.program.generate(tasks.cpu_code, self._request, self._target, facts)
            self._eager = await in_thread("loading a kernel", partial(Build, code, facts))
            self._adopt()

    def sample(self, note: encoding.Note) -> Optimization | None:
        """Returns a build that has become worth making."""
        # The ring's lock has been taken since these were replaced, so no launch is about to start on them.
        for address in self._variants.keys() - self._installed():
            if not self._variants[address].is_running:
                del self._variants[address]
        if self._adopted is not self._history.builds:  # through another program
            self._adopt()
        block = ctypes.string_at(note.block, self.block_bytes)
        facts = evolve(self._facts_of(block), admitted=True)
        if not all(build.admits(block) for build in self._adopted if covers(build.facts, facts)):
            facts = evolve(facts, admitted=False)
        wanted = self._history.observe(facts, note.sampled_ns)
        return None if wanted is None else self._optimization(wanted, is_awaited=bool(note.is_running))

    def review_in_steps(self, note: encoding.Note) -> Generator[None, None, Error | None]:
        """Passes on what a launch printed and read astray. Returns the error that fails it, if any."""
        variant, report = self._variants[note.variant], ctypes.string_at(note.report, REPORT_BYTES)
        unprinted = None
        if note.printed:
            printed = (ctypes.c_char * printf.BUFFER_BYTES).from_address(note.printed)
            unprinted = yield from self.print_in_steps(memoryview(printed))
        if not note.upgraded:
            return _first(self._judge_for(variant, report), self._judge_findings(variant, note), unprinted)
        early = self._judge_for(variant, encoding.report_part(report, upgraded=False))
        late = self._judge_for(self._variants[note.upgraded], encoding.report_part(report, upgraded=True))
        return _first(early, late, self._judge_findings(self._variants[note.upgraded], note), unprinted)

    def _judge_findings(self, variant: Variant, note: encoding.Note) -> Error | None:
        errors, sanitizer, found = [], self._sanitizer, variant.build.code.sanitizer
        # By itself, -clq-strict is about reads out of bounds.
        is_strict = self._request.options.strict and self._request.options.sanitize
        block = ctypes.string_at(note.block, self.block_bytes)
        for mistake in self._mistakes:
            if report := mistake.report(self._request.signature.name, block):
                errors.append(self.warn_once(report, is_fatal=is_strict))
        self._judged_launches += not any(errors)
        if self._judged_launches == _MAX_GUARDED_LAUNCHES:
            self._mistakes = [each for each in self._mistakes if not each.guards]
        self._watch_for_mistakes()
        for key, report in sanitizer.reports(found.legend, note.block) if sanitizer and found else ():
            errors.append(self.warn_once(report, is_fatal=is_strict))
            if sanitizer and errors[-1] is None:
                sanitizer.tolerate(key)
        return _first(*errors)

    def _watch_for_mistakes(self) -> None:
        self._mistakes = [each for each in self._mistakes if each not in self.program.warned]
        axes = {axis for mistake in self._mistakes for axis in mistake.axes}
        encoding.KernelHead.from_buffer(self._record).suspect_axes = sum(1 << axis for axis in axes)

    def _judge_for(self, variant: Variant, report: bytes) -> Error | None:
        error = self.judge(variant.sites, report)
        # Where pointers are followed, a place that has read outside may next read a buffer that is gone.
        if self.program.warned and not (self.pointers and self.pointers.follows):
            for number, site in enumerate(variant.sites.sites):
                variant.tolerated[number] = site.place in self.program.warned
        return error

    def _facts_of(self, block: bytes) -> Facts:
        return self._history.tuner.facts_of(block, library.load().clq_disjoint(self._address, block))

    def _optimization(self, facts: Facts, *, is_awaited: bool) -> Optimization:
        adopt = WeakMethod(self._adopt)

        def on_end() -> None:
            if alive := adopt():
                alive()

        return Optimization(
            self._history, self._request, self._target, facts, self.program, on_end, is_awaited
        )

    def _installed(self) -> list[int]:
        """By the native record, which is right however `_adopt` was interrupted."""
        return list(filter(None, self._record[: encoding.MAX_VARIANTS]))

    def _adopt(self) -> None:
        """Installs the history's new builds, in the places of those that it has dropped."""
        builds = self._history.builds
        wanted = [self._quick, *builds, *filter(None, [self._eager])]
        installed = [self._variants[address].build for address in self._installed()]
        free = chain((at for at, build in enumerate(installed) if build not in wanted), count(len(installed)))
        for build, index in zip((each for each in wanted if each not in installed), free, strict=False):
            is_final = self._history.tuner.is_exact(build.facts)
            variant = Variant(
                build, _QUICK_SAMPLE_NS if build is self._quick else 0 if is_final else _SAMPLE_NS
            )
            self._variants[variant.address] = variant
            library.load().clq_set_variant(self._address, index, variant.address)
        self.notes = (*self._quick.code.notes, *self._history.failures)
        self._adopted = builds
