"""Builds clq's own C code with its own toolchain, once for an installation, and loads it."""

import ctypes
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from io import FileIO
from pathlib import Path
from typing import TypeVar

from clq.errors import BuildError, Error, ErrorCode
from clq.system.cache import cached
from clq.system.files import memory_file, path_of, standard_streams_reserved
from clq.system.process import CompilerDied
from clq.system.toolchain import ZIG, run_tool

L = TypeVar("L", bound=ctypes.CDLL)

_COMPILE = ("-O2", "-fPIC", "-DNDEBUG", "-fno-stack-protector", "-fno-omit-frame-pointer")
_LINK = ("-shared", "-s", "-z", "now", "--eh-frame-hdr", "--threads=1")
# Before glibc 2.34, threads and dlopen had libraries of their own.
_C_LIBRARY = r"lib(?:c|pthread|dl)(?:\.so\.\d|-2\.\d+\.so)"
_HEADERS = ZIG.with_name("lib")


def load(folder: Path, kind: type[L]) -> L:
    """The library of a folder's C files. Blocks for about a second the first time after installation."""
    sources = (source.read_bytes() for source in sorted(folder.glob("*.[ch]")))
    return _open(cached([*toolchain_key(), *sources], partial(build, folder)), kind)


def toolchain_key() -> list[str]:
    """All but the sources that decides what `build` makes."""
    tools = (sys.platform, platform.machine(), *platform.libc_ver(), str(ZIG.stat().st_size))
    return [*tools, *_COMPILE, *_LINK]


def bind(library: ctypes.CDLL, table: str, provider: ctypes.CDLL, names: Sequence[str]) -> None:
    """Fills a struct of function pointers, so that the library need not be linked with their provider."""
    pointers = (ctypes.c_void_p * len(names)).in_dll(library, table)
    pointers[:] = [ctypes.cast(provider[name], ctypes.c_void_p) for name in names]


def loaded_libraries(name: str) -> list[str]:
    """The paths of this process's shared libraries whose file names match a pattern. Only Linux tells."""
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes())
    except FileNotFoundError:
        return []
    return list(dict.fromkeys(re.findall(rf"/(?:.*/)?(?:{name})$", mappings, re.MULTILINE)))


def build(folder: Path, options: Sequence[str] = (), link_options: Sequence[str] = ()) -> bytes:
    """A shared library for this host."""
    sources = sorted(map(str, folder.glob("*.c")))
    try:
        if platform.libc_ver()[0] != "glibc":
            return _build_in_a_folder([*options, *(f"-Wl,{each}" for each in link_options), *sources])
        objects = [compile_c(source, options) for source in sources]
        # With the process's own C library, each symbol gets its current version and not its oldest.
        libraries = loaded_libraries(_C_LIBRARY)
        return run_tool(["ld.lld", *_LINK, *link_options, "-o", "-", *libraries], objects)
    except BuildError as error:
        code = (
            ErrorCode.OUT_OF_RESOURCES if isinstance(error, CompilerDied) else ErrorCode.DEVICE_NOT_AVAILABLE
        )
        raise Error(code, f"the device's support code did not build:\n{error.log}") from None


def compile_c(source: str | bytes, options: Sequence[str] = ()) -> bytes:
    """The object file of a path or a text, for Linux with glibc. Unlike `zig cc`, it writes to no folder."""
    machine = platform.machine()
    family = "x86" if machine == "x86_64" else machine
    systems = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
    folders = [_HEADERS / "include", *(_HEADERS / "libc/include" / name for name in systems)]
    command = [
        *("clang", f"--target={machine}-linux-gnu", "-nostdinc", *(f"-isystem{each}" for each in folders)),
        f"-D__GLIBC_MINOR__={platform.libc_ver()[1].split('.')[1]}",
        *(["-mno-outline-atomics"] if machine == "aarch64" else []),  # They would need libgcc.
        *(*_COMPILE, *options, "-c", "-o", "-", "-x", "c"),
    ]
    return run_tool([*command, source]) if isinstance(source, str) else run_tool(command, [source])


def _build_in_a_folder(arguments: Sequence[str]) -> bytes:
    """`zig cc` knows every system's C library, but needs a folder for its cache."""
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        output = Path(folder, "native.so")
        flags = (*_COMPILE, "-shared", "-s", "-mcpu=baseline", "-nostdlib", "-lc")
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
        command = [str(ZIG), "cc", *flags, *arguments, "-o", str(output)]
        built = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if built.returncode:
            raise BuildError(built.stderr)
        return output.read_bytes()


def _open(image: bytes, kind: type[L]) -> L:
    if sys.platform == "linux":
        # From memory, since hardened hosts forbid running code from the temporary folder.
        with memory_file(image) as file, standard_streams_reserved():
            # This descriptor stays open: the loader would take another library of the same path for this one.
            kept = FileIO(os.dup(file.fileno()), closefd=False)
        try:
            return kind(path_of(kept))
        except OSError:
            os.close(kept.fileno())
            raise
    with tempfile.NamedTemporaryFile(buffering=0) as named:
        named.write(image)
        return kind(named.name)
