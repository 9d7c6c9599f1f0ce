"""Builds shared libraries from C with clq's own toolchain. Each has the functions of c/ that it calls."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from clq.errors import BuildError, Error, ErrorCode
from clq.system.libraries import loaded_libraries
from clq.system.process import CompilerDied
from clq.system.toolchain import ZIG, run_tool, run_tools

_SYSTEM = Path(__file__).absolute().with_name("c")
_HEADERS = ZIG.with_name("lib")
_COMPILE = (
    "-O2",
    "-fPIC",
    "-DNDEBUG",
    "-fno-stack-protector",
    "-fno-omit-frame-pointer",
    "-ffunction-sections",
)
_LINK_ELF = ("-shared", "-s", "-z", "now", "--eh-frame-hdr", "--gc-sections", "--threads=1")
# Before glibc 2.34, threads and dlopen had libraries of their own.
_GLIBC = r"lib(?:c|pthread|dl)(?:\.so\.\d|-2\.\d+\.so)"
_OLDEST_MACOS = "12.0"
# As MinGW links, it exports all that is not hidden.
_LINK_DLL = (
    "-lldmingw",
    "-dll",
    "-noentry",
    "-opt:ref",
    "-auto-import:no",
    "-brepro",
    "-alternatename:___chkstk_ms=__chkstk",
)


def toolchain_key() -> list[str | bytes]:
    """All but a folder's sources that decides what `build` makes."""
    machine = "" if sys.platform == "win32" else platform.machine()  # which would start a process there
    tools = (sys.platform, machine, *_libc(), str(ZIG.stat().st_size))
    own = (Path(__file__), *sorted(_SYSTEM.rglob("*.*")))
    return [*tools, *map(Path.read_bytes, own)]


def build(
    folder: Path, options: Sequence[str] = (), elf_options: Sequence[str] = (), name: str = ""
) -> bytes:
    """A shared library for this host. `elf_options` are for the linker, on Linux.

    Once it is loaded, it serves whatever asks for a library of that `name`. Windows goes by the file's.
    """
    elf_options = [*elf_options, *[f"--soname={name}"] * bool(name)]
    sources = [*sorted(folder.glob("*.c")), *_system_sources(sys.platform)]
    commands = ([*_clang(options), str(source)] for source in sources)
    try:
        if sys.platform == "win32":
            return _link_dll(run_tools(list(commands)))
        if sys.platform == "darwin":
            return build_for_macos(folder, options, name)
        if _libc()[0] != "glibc":
            return _build_in_a_folder(sources, [*options, *(f"-Wl,{each}" for each in elf_options)])
        objects = run_tools(list(commands))
        # With the process's own C library, each symbol gets its current version and not its oldest.
        return run_tool(["ld.lld", *_LINK_ELF, *elf_options, "-o", "-", *loaded_libraries(_GLIBC)], objects)
    except BuildError as error:
        code = (
            ErrorCode.OUT_OF_RESOURCES if isinstance(error, CompilerDied) else ErrorCode.DEVICE_NOT_AVAILABLE
        )
        raise Error(code, f"the device's support code did not build:\n{error.log}") from None


def build_for_macos(folder: Path, options: Sequence[str] = (), name: str = "") -> bytes:
    """What `build` makes on Apple silicon, from any host. Raises BuildError."""
    sources = [*sorted(folder.glob("*.c")), *_system_sources("darwin")]
    # With a target, zig takes its own headers and does not look for Xcode's.
    target = ["-target", f"aarch64-macos.{_OLDEST_MACOS}", *[f"-Wl,-install_name,@rpath/{name}"] * bool(name)]
    return _build_in_a_folder(sources, [*target, *options])


def compile_c(source: str | bytes, options: Sequence[str] = ()) -> bytes:
    """The object file of a path or a text, for glibc or Windows. Unlike `zig cc`, it keeps no cache."""
    command = _clang(options)
    return run_tool([*command, source]) if isinstance(source, str) else run_tool(command, [source])


def _clang(options: Sequence[str]) -> list[str]:
    return ["clang", *_target(), *_COMPILE, f"-I{_SYSTEM}", *options, "-c", "-o", "-", "-x", "c"]


def _libc() -> tuple[str, str]:
    return platform.libc_ver() if sys.platform == "linux" else ("", "")  # Elsewhere it reads all of Python.


def _system_sources(system: str) -> list[Path]:
    return sorted([*_SYSTEM.glob("*.c"), *_SYSTEM.glob("windows/*.c" if system == "win32" else "posix/*.c")])


def _target() -> Iterator[str]:
    if sys.platform == "win32":
        yield from ("--target=x86_64-windows-gnu", "-D_UCRT", "-D_WIN32_WINNT=0xA00", "-DWIN32_LEAN_AND_MEAN")
        yield from ("-D__MSVCRT_VERSION__=0xE00", "-D__USE_MINGW_ANSI_STDIO=0", "-fno-emulated-tls")
        systems = ["any-windows-any"]
    else:
        machine = platform.machine()
        family = "x86" if machine == "x86_64" else machine
        yield from (f"--target={machine}-linux-gnu", f"-D__GLIBC_MINOR__={_libc()[1].split('.')[1]}")
        if machine == "aarch64":
            yield "-mno-outline-atomics"  # They would need libgcc.
        systems = [f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any"]
    yield from ("-nostdinc", f"-isystem{_HEADERS / 'include'}")
    yield from (f"-isystem{_HEADERS / 'libc/include' / name}" for name in systems)


def _link_dll(objects: list[bytes]) -> bytes:
    """`zig cc` would first build MinGW's libraries, which takes a minute."""
    with tempfile.TemporaryDirectory(prefix="clq-", ignore_cleanup_errors=True) as folder:
        imports = {each: Path(folder, f"{each.stem}.lib") for each in sorted(_SYSTEM.glob("windows/*.def"))}
        for names, library in imports.items():
            run_tool(["lld-link", "-machine:x64", f"-def:{names}", f"-out:{library}"], output=library)
        output = Path(folder, "clq.dll")
        return run_tool(
            ["lld-link", *_LINK_DLL, f"-out:{output}", *map(str, imports.values())], objects, output
        )


def _build_in_a_folder(sources: Sequence[Path], options: Sequence[str]) -> bytes:
    """`zig cc` knows every system's C library, but needs a folder for its cache."""
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        output = Path(folder, "native.so")
        flags = (*_COMPILE, f"-I{_SYSTEM}", "-shared", "-s", "-mcpu=baseline", "-nostdlib", "-lc")
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
        command = [str(ZIG), "cc", *flags, *options, *map(str, sources), "-o", str(output)]
        built = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if built.returncode:
            raise BuildError(built.stderr)
        return output.read_bytes()
