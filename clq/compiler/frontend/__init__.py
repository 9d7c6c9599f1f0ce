"""The front end: from OpenCL C to IR and signatures, with every error that needs no code generation."""

import os
import pickle
import re
import time
from collections.abc import Callable, Sequence

from attrs import frozen

from clq.compiler.fingerprint import fingerprint
from clq.compiler.frontend import clang, comments, hints, includes, local_variables, shadows, verify
from clq.compiler.frontend.clang import Target
from clq.compiler.frontend.options import Options, bad_option, parse_options
from clq.compiler.frontend.signatures import Signatures
from clq.compiler.frontend.source import Source, SourceLike
from clq.compiler.frontend.unit import Unit, UnitKind
from clq.compiler.library import EXTENSIONS
from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.targets import SPIR
from clq.errors import BuildError
from clq.system import cache
from clq.system.gate import COMPILERS
from clq.system.process import Stopper

__all__ = ["Source", "Target", "Translation", "Unit", "UnitKind", "compile_source"]


def compile_source(
    source: SourceLike, options: str = "", triple: str = SPIR, extensions: Sequence[str] = tuple(EXTENSIONS)
) -> Unit:
    """A whole program, in one call."""
    return Translation(Source.capture(source), options, Target(triple, tuple(extensions))).run()


@frozen
class _Result:
    """What the cache keeps."""

    ir: str
    log: str
    undefined: list[str]
    manifest: includes.Manifest | None


class Translation:
    """One source, with its options, for one target."""

    def __init__(
        self, source: Source, options: str, target: Target, kind: UnitKind = UnitKind.EXECUTABLE
    ) -> None:
        self._options, self._target, self._kind = parse_options(options), target, kind
        self._parts = source.spelled_out()
        # Clang would define a macro of its command line before the prelude, which that could break or undo.
        directives = b'#line 1 "<command line>"\n' + self._options.directives
        self._text = b"".join([directives, *self._parts])
        # Without folders in the command, a source that includes nothing has one entry wherever it is built.
        may_include = re.search(rb"include|import|embed", self._text)
        self._folders = _search_folders(source, self._options) if may_include else []
        self._command = clang.command(self._text, self._options, target, self._folders)
        self._key = cache.key_of(
            [fingerprint(), *self._command, str(self._options.quiet), directives, *self._parts]
        )

    def run(self, stopper: Stopper | None = None, on_miss: Callable[[], None] = lambda: None) -> Unit:
        """Threads that want the same translation at once share one. `on_miss` is called before clang runs."""

        def build(stopper: Stopper) -> Unit:
            unit = self.from_cache()  # It may have come during the wait for a turn.
            if unit is None:
                on_miss()
                unit = self.from_compiler(stopper)
            return unit

        key, is_pure = (self._key, self._kind, self._options), not self._folders
        return self.from_cache() or COMPILERS.run(key, build, stopper or Stopper(), is_pure=is_pure)

    def from_cache(self) -> Unit | None:
        entry = cache.load(self._key)
        if entry is None:
            return None
        result = pickle.loads(entry)
        return self._unit(result, Module(result.ir)) if includes.is_current(result.manifest) else None

    def from_compiler(self, stopper: Stopper) -> Unit:
        started_ns = time.time_ns()
        output, module, log = self._translate(stopper)
        manifest = includes.record(output.headers, self._folders, started_ns)
        result = _Result(module.text, log, verify.undefined(module), manifest)
        if manifest is not None and includes.is_cacheable(self._text):
            cache.store(self._key, pickle.dumps(result))
        return self._unit(result, module)

    def _translate(self, stopper: Stopper) -> tuple[clang.Output, Module, str]:
        """Reruns clang if a header calls for other flags, or if a workaround may cure its errors."""
        output = clang.run(self._command, self._text, stopper)
        code = self._text + includes.contents(output.headers)
        command = clang.command(code, self._options, self._target, self._folders)
        if command != self._command and _may_lack_bodies(output, code):
            output = clang.run(command, self._text, stopper)
        output = self._hoist_locals(output, command, self._text, stopper)
        if output.ir is not None and shadows.narrows_atomics(output.log):
            text = shadows.wide_atomics() + self._text
            widened = self._hoist_locals(clang.run(command, text, stopper), command, text, stopper)
            output = output if widened.ir is None else widened  # A program may have those names for its own.
        try:
            return output, *self._diagnose(output)
        except BuildError as first:
            builtins = shadows.hidden_builtins(
                code.decode(errors="replace"), first.log, self._options.version, self._target.extensions
            )
            if not builtins:
                raise
            text = builtins + self._text
            output = self._hoist_locals(clang.run(command, text, stopper), command, text, stopper)
            try:
                return output, *self._diagnose(output)
            except BuildError as second:
                errors = [second] if shadows.misses_intels(first.log) else [first, second]
                raise min(errors, key=lambda error: error.log.count("error: ")) from None

    @staticmethod
    def _hoist_locals(
        output: clang.Output, command: list[str], text: bytes, stopper: Stopper
    ) -> clang.Output:
        def run(source: str, arguments: list[str]) -> clang.Output:
            data = source.encode(errors="surrogateescape")
            return clang.run(clang.with_arguments(command, arguments), data, stopper)

        return local_variables.compile_hoisted(text.decode(errors="surrogateescape"), output, run)

    def _diagnose(self, output: clang.Output) -> tuple[Module, str]:
        """The module and the log. Raises BuildError if the source has errors."""
        module = Module(output.ir or "")
        if unknown := re.search(r"^error: (unknown warning option .*) \[", output.log, re.MULTILINE):
            raise bad_option(unknown[1])
        log = hints.explain(output.log, self._target.extensions, self._options.version)
        errors = comments.false_splices(self._text) + [f"{error}\n" for error in verify.forbidden(module)]
        if "-Werror" in self._options.arguments:
            errors += hints.missing_extensions(output.log, self._target.extensions)
        failed = output.ir is None or bool(errors)
        causes = comments.swallowed_code(self._parts, failed or not module.kernels)
        log = "".join([*causes, log, *errors])
        if failed:
            raise BuildError(log.rstrip())
        return module, "" if self._options.quiet else log

    def _unit(self, result: _Result, module: Module) -> Unit:
        if result.undefined and self._kind is UnitKind.EXECUTABLE:
            raise BuildError(result.log + "\n".join(result.undefined))
        options = self._options
        log = result.log if options.quiet else options.notes + result.log
        return Unit(self._kind, module, Signatures(module), options.code, options.eager, log)


def _may_lack_bodies(output: clang.Output, code: bytes) -> bool:
    """Large headers often mention `noinline` to no effect, and a second run would double their time."""
    if output.ir is None or clang.INLINE_KERNEL.search(code):
        return True
    module = Module(output.ir)
    # A built-in would silently stand in for the program's own function of that name.
    names = "|".join(re.escape(function_name(each)) for each in module.prototypes).encode()
    is_own = names and re.search(rb"\b(?:%b)\s*\([^(){};]*\)\s*\{" % names, code)
    return bool(is_own or verify.undefined(module))


def _search_folders(source: Source, options: Options) -> list[str]:
    given = [*source.folders, *options.include_folders, ""]
    absolute = (os.path.join(source.working_folder, folder).rstrip(os.sep) or os.sep for folder in given)
    return list(dict.fromkeys(absolute))
