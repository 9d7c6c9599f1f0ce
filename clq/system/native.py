"""Builds a folder of clq's own C code, once for an installation, and loads it."""

import ctypes
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from clq.system.cache import cached
from clq.system.compilation import build, compile_c, toolchain_key
from clq.system.libraries import open_image

__all__ = ["bind", "build", "compile_c", "kernel_imports", "load"]

L = TypeVar("L", bound=ctypes.CDLL)


class _Import(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("address", ctypes.c_void_p))


def load(folder: Path, kind: type[L]) -> L:
    """The library of a folder's C files. Blocks for about a second the first time after installation."""
    sources = (source.read_bytes() for source in sorted(folder.glob("*.[ch]")))
    return open_image(cached([*toolchain_key(), *sources], partial(build, folder)), kind)


def bind(library: ctypes.CDLL, table: str, provider: ctypes.CDLL, names: Sequence[str]) -> None:
    """Fills a struct of function pointers, so that the library need not be linked with their provider."""
    pointers = (ctypes.c_void_p * len(names)).in_dll(library, table)
    pointers[:] = [ctypes.cast(provider[name], ctypes.c_void_p) for name in names]


def kernel_imports(library: ctypes.CDLL) -> dict[str, int]:
    """What LLVM calls in place of an instruction that the processor lacks. See c/libcalls.c."""
    table = ctypes.pointer(_Import.in_dll(library, "clq_libcalls"))
    imports: dict[str, int] = {}
    while (each := table[len(imports)]).name:
        imports[each.name.decode()] = each.address
    return imports
