"""Builds a device's C code with clq's own toolchain, once for an installation, and loads it."""

import ctypes
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from clq.errors import Error, ErrorCode
from clq.system.cache import cached
from clq.system.toolchain import ZIG

L = TypeVar("L", bound=ctypes.CDLL)

_FLAGS = ("-shared", "-O2", "-s", "-mcpu=baseline", "-nostdlib", "-lc")
_CLOSE_ON_EXEC = 1


def load(folder: Path, kind: type[L]) -> L:
    """Blocks for about a second the first time after installation."""
    tools = (sys.platform, platform.machine(), *platform.libc_ver(), str(ZIG.stat().st_size), *_FLAGS)
    sources = (source.read_bytes() for source in sorted(folder.glob("*.[ch]")))
    return _open(cached([*tools, *sources], partial(_build, folder)), kind)


def bind(library: ctypes.CDLL, table: str, provider: ctypes.CDLL, names: Sequence[str]) -> None:
    """Fills a struct of function pointers, so that the library need not be linked with their provider."""
    pointers = (ctypes.c_void_p * len(names)).in_dll(library, table)
    pointers[:] = [ctypes.cast(provider[name], ctypes.c_void_p) for name in names]


def _build(sources: Path) -> bytes:
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        output = Path(folder, "native.so")
        command = [str(part) for part in (ZIG, "cc", *_FLAGS, *sorted(sources.glob("*.c")), "-o", output)]
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
        built = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if built.returncode:
            problem = f"the device's support code did not build:\n{built.stderr}"
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, problem)
        return output.read_bytes()


def _open(image: bytes, kind: type[L]) -> L:
    if sys.platform == "linux":
        # From memory, since hardened hosts forbid running code from the temporary folder. It stays open:
        # the loader would take another library that came by the same path for this one.
        descriptor = ctypes.CDLL(None).memfd_create(b"clq", _CLOSE_ON_EXEC)  # conda's `os` has none.
        with open(descriptor, "wb", closefd=False) as memory:
            memory.write(image)
        return kind(f"/proc/self/fd/{descriptor}")
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(image)
        return kind(file.name)
