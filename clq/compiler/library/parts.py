"""Compiles parts of the library to LLVM text, and keeps them in the build cache."""

import re
from collections.abc import Sequence
from functools import cache

from clq.compiler.library.language import EXTENSIONS, PRELUDE, extension_arguments
from clq.system import cache as build_cache
from clq.system.files import plain_lines
from clq.system.process import CompilerDied
from clq.system.toolchain import ZIG, run_tool

_SUPPORT = PRELUDE.with_name("support.h")
_MAX_PARTS_PER_RUN = 32  # Each takes a file descriptor.
_MODULE_START = re.compile(rb"^; ModuleID = .*\nsource_filename = .*\n", re.MULTILINE)

_FLAGS = (
    *("-x", "cl", "-cl-std=CL3.0", "-fdeclare-opencl-builtins"),
    *extension_arguments(EXTENSIONS),
    # The back ends vectorize across work-items, and want the loops as they were written.
    *("-O2", "-fno-unroll-loops", "-mllvm", "-disable-vector-combine"),
    # This pass would replace the bodies of math functions with calls of themselves.
    *("-mllvm", "-amdgpu-simplify-libcall=0"),
    *("-relaxed-aliasing", "-ffp-contract=off", "-cl-fp32-correctly-rounded-divide-sqrt"),
    *("-w", "-discard-value-names", "-disable-llvm-verifier", "-emit-llvm"),
)


def compile_parts(sources: Sequence[str], triple: str) -> list[str]:
    """One module for each source."""
    keys = [build_cache.key_of((_environment(), triple, source)) for source in sources]
    modules = {key: module for key in keys if (module := build_cache.load(key)) is not None}
    missing = {key: source for key, source in zip(keys, sources, strict=True) if key not in modules}
    if missing:
        for key, module in zip(missing, _run_clang(list(missing.values()), triple), strict=True):
            build_cache.store(key, module)
            modules[key] = module
    return [modules[key].decode() for key in keys]


@cache
def _environment() -> str:
    """A digest of all that decides a part's code, but for its source and target."""
    compiler = ZIG.stat()
    headers = (PRELUDE.read_bytes(), _SUPPORT.read_bytes())
    return build_cache.key_of(("library", str(compiler.st_size), *_FLAGS, *headers))


def _run_clang(sources: Sequence[str], triple: str) -> list[bytes]:
    # Starting clang costs more than a typical part does, so one run takes many.
    command = [
        "clang",
        "-cc1",
        "-triple",
        triple,
        *_FLAGS,
        "-include",
        str(PRELUDE),
        "-include",
        str(_SUPPORT),
    ]
    modules: list[bytes] = []
    for start in range(0, len(sources), _MAX_PARTS_PER_RUN):
        texts = [source.encode() for source in sources[start : start + _MAX_PARTS_PER_RUN]]
        modules += _MODULE_START.split(plain_lines(run_tool([*command, "-o", "-"], texts)))[1:]
    if len(modules) != len(sources):
        raise CompilerDied("error: the compiler ended before it had built the built-in library")
    return modules
