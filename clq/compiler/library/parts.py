"""Compiles parts of the library to LLVM text, and keeps them in the build cache."""

import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from clq.compiler.library.language import EXTENSIONS, PRELUDE
from clq.errors import BuildError
from clq.system import cache as build_cache
from clq.system.toolchain import ZIG

_SUPPORT = PRELUDE.with_name("support.h")

_FLAGS = (
    *("-x", "cl", "-cl-std=CL3.0", "-fdeclare-opencl-builtins"),
    "-cl-ext=-all," + ",".join(f"+{name}" for name in EXTENSIONS),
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
    # Starting clang costs more than a typical part does, so one run takes them all.
    with TemporaryDirectory(prefix="clq-") as folder:
        paths = [Path(folder, f"part{number}.cl") for number in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            path.write_text(source, encoding="utf-8")
        command = [str(ZIG), "clang", "-cc1", "-triple", triple, *_FLAGS]
        command += ["-include", str(PRELUDE), "-include", str(_SUPPORT), *(path.name for path in paths)]
        result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode != 0:
            log = result.stderr.decode(errors="replace")
            raise BuildError(f"error: the built-in library did not compile ({result.returncode})\n{log}")
        return [path.with_suffix(".ll").read_bytes() for path in paths]
