"""One run of clang, from OpenCL C to unoptimized IR."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attrs import frozen

from clq.compiler.frontend.options import Options
from clq.compiler.library import PRELUDE
from clq.compiler.library.language import extension_arguments
from clq.compiler.targets import MAX_ZEROED_BYTES
from clq.system.files import plain_lines
from clq.system.process import Child, CompilerDied, Stopper
from clq.system.toolchain import ZIG

MAX_SECONDS = 60
# Running out of memory is what stops macros that multiply, so a short source gets less and is refused sooner.
BASE_MEMORY_BYTES = 384 << 20
MEMORY_PER_SOURCE_BYTE = 48
MAX_IR_BYTES = 256 << 20
MAX_LOG_BYTES = 16 << 20
# The search for unset variables takes memory for each variable in each block, which only long sources feel.
_LONG_SOURCE_BYTES, _NO_SEARCH = 256 << 10, "-Wno-uninitialized"

# Clang searches its working folder first for what a piped source includes. This one has no headers.
_WORKING_FOLDER = Path(__file__).absolute().parent
_LIBRARY = PRELUDE.parent
_ARGUMENTS = (
    # These would lead a source to AMD's assembly and intrinsics, away from its portable code.
    *("-U__AMDGCN__", "-U__AMDGPU__", "-U__AMD__"),
    *("-x", "cl", "-emit-llvm", "-o", "-", "-disable-free", "-nostdsysteminc", "-nobuiltininc"),
    *("-include", str(PRELUDE), "-fdeclare-opencl-builtins"),
    # IR that is fit for optimizing, with nothing in it that lets a kernel's mistake spread.
    *("-O1", "-disable-llvm-passes", "-disable-lifetime-markers", "-relaxed-aliasing"),
    *("-ftrivial-auto-var-init=zero", f"-ftrivial-auto-var-init-max-size={MAX_ZEROED_BYTES}"),
    "-fno-strict-return",
    "-complex-range=improved",  # else a product of _Complex numbers calls a C library
    "-mlong-double-64",  # as on GPUs; no device has more
    "-disable-llvm-verifier",
    # Debug types give the layouts of structs without a second run.
    *("-cl-kernel-arg-info", "-debug-info-kind=limited", f"-fdebug-prefix-map={_LIBRARY}=<clq>"),
    "-fdebug-compilation-dir=.",
    # The included files are listed among the diagnostics.
    *("-H", "-fshow-skipped-includes", "-sys-header-deps"),
    *("-ferror-limit", "20", "-fmacro-backtrace-limit=6"),
    # No driver has them by default, so -Werror does not make errors of them.
    *("-Wuninitialized", "-Wno-sometimes-uninitialized", "-Wno-error=uninitialized"),
    "-Wno-unicode-whitespace",
    "-Wno-invalid-source-encoding",
)
# Clang makes errors of these. Drivers have always let them through, and kernels rely on it.
_TOLERATED = ("incompatible-pointer-types", "int-conversion", "implicit-int", "return-mismatch")
# These follow the user's options, which must not hide what clq looks for in the log.
_LAST_ARGUMENTS = ("-Wignored-pragmas", "-Wno-error=ignored-pragmas", "-Werror=unknown-warning-option")
_HEADER_LINE = re.compile(rb"^\.+ (.*)\n", re.MULTILINE)
# Under C99's rule for `inline`, clang emits nothing for these. The older rule emits even what is unused.
_BETWEEN = rb"(?:\s|void\b|__attribute__\s*\(\((?:[^()]|\([^()]*\))*+\)\))++"
INLINE_KERNEL = re.compile(rb"inline_*%b_*kernel\b|kernel%b_*inline_*\b" % (_BETWEEN, _BETWEEN))
_INLINE_WITHOUT_BODY = re.compile(b"noinline|" + INLINE_KERNEL.pattern)
_VARIABLE_RECORD = re.compile(r"\n    #dbg_.*")
_EXPANSION_HINT = "note: look for macros or #includes that multiply, or split the program"


@frozen
class Target:
    triple: str
    extensions: tuple[str, ...]  # and the optional features of OpenCL C 3.0


@frozen
class Output:
    ir: str | None  # None if the source has errors
    log: str
    headers: list[str]


def command(text: bytes, options: Options, target: Target, folders: Sequence[str]) -> list[str]:
    return [
        *(str(ZIG), "clang", "-cc1", "-triple", target.triple, *_ARGUMENTS),
        *_language(text, options),
        *extension_arguments(target.extensions),
        *(f"-I{folder}" for folder in folders),
        *(f"-Wno-error={name}" for name in _TOLERATED if "-Werror" not in options.arguments),
        *options.arguments,
        *_LAST_ARGUMENTS,
        "-",
    ]


def _language(text: bytes, options: Options) -> list[str]:
    # 1.2 contains the versions before it, and 3.0 is 2.0 without the duty to have pipes and blocks.
    if options.is_cpp:
        number = 202100 if options.version == 300 else 100
        return [
            *("-cl-std=CLC++2021", "-U__OPENCL_CPP_VERSION__", f"-D__OPENCL_CPP_VERSION__={number}"),
            "-debug-info-kind=standalone",  # else a class that is only pointed to has no members
            "-Wno-c++11-narrowing",  # else `(float2)(i, j)` would need casts, which it does not in C
            "-fc++-static-destructors=none",
        ]
    return [
        f"-cl-std={'CL1.2' if options.version <= 120 else 'CL3.0'}",
        *("-U__OPENCL_C_VERSION__", f"-D__OPENCL_C_VERSION__={options.version}"),
        *(["-fgnu89-inline"] if _INLINE_WITHOUT_BODY.search(text) else []),
    ]


def with_arguments(command: list[str], arguments: list[str]) -> list[str]:
    """With `-E`, the output's `ir` is the preprocessed source."""
    return [
        *(word for word in command[:-1] if word != "-emit-llvm" or "-E" not in arguments),
        *arguments,
        "-",
    ]


def run(command: list[str], text: bytes, stopper: Stopper) -> Output:
    max_bytes = BASE_MEMORY_BYTES + MEMORY_PER_SOURCE_BYTE * len(text)
    with closing(Child(command, max_bytes, _WORKING_FOLDER)) as clang, stopper.watching(clang):
        ir, errors = _exchange(clang, text)
        log = _HEADER_LINE.sub(b"", errors).decode(errors="replace")
        paths = {os.fsdecode(re.sub(rb"\\(.)", rb"\1", path)) for path in _HEADER_LINE.findall(errors)}
        headers = sorted(path for path in paths if not path.startswith(str(_LIBRARY)))
        try:
            succeeded = clang.has_succeeded(bool(ir), log)
            return Output(
                _normalize(ir.decode(errors="surrogateescape")) if succeeded else None, log, headers
            )
        except CompilerDied as died:
            first, _, rest = died.log.partition("\n")
    lacks_memory = "memory" in first
    if lacks_memory and command[-2] != _NO_SEARCH and _is_long(text, headers):
        return run(with_arguments(command, [_NO_SEARCH]), text, stopper)
    raise CompilerDied("\n".join([first, *[_EXPANSION_HINT] * lacks_memory, rest]).strip())


def _is_long(text: bytes, headers: list[str]) -> bool:
    sizes = map(os.path.getsize, filter(os.path.isfile, headers))
    return len(text) + sum(sizes) > _LONG_SOURCE_BYTES


def _exchange(clang: Child, text: bytes) -> tuple[bytes, bytes]:
    assert clang.stdin is not None
    # On a last line with no end, clang finds each column by counting, which takes quadratic time.
    clang.send(text + b"\n")
    clang.stdin.close()
    ir, errors = bytearray(), bytearray()
    for more_ir, more_errors in clang.receive(MAX_SECONDS):
        ir += more_ir
        errors += more_errors
        if len(ir) > MAX_IR_BYTES:
            raise CompilerDied(
                f"error: the code is over the limit of {MAX_IR_BYTES >> 20} MiB\n{_EXPANSION_HINT}"
            )
        if len(errors) > MAX_LOG_BYTES:
            raise CompilerDied(
                f"error: the diagnostics and the list of included files are over the limit of"
                f" {MAX_LOG_BYTES >> 20} MiB\n{_EXPANSION_HINT}\n{errors[:500].decode(errors='replace')}"
            )
    return plain_lines(ir), plain_lines(errors)


def _normalize(ir: str) -> str:
    ir = _VARIABLE_RECORD.sub("", ir)
    # C99 leaves a plain `inline` function for another file to define, but kernels expect it to just work.
    return ir.replace("\ndefine available_externally ", "\ndefine internal ")
