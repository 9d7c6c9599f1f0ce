"""The compiler's version, as far as the cache is concerned."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from clq.system.cache import key_of
from clq.system.toolchain import ZIG


@cache
def fingerprint() -> str:
    """Changes with any file of the compiler or its library, and with clang, LLVM or Python."""
    llvmlite = find_spec("llvmlite")
    assert llvmlite is not None and llvmlite.origin is not None
    tools = [f"{status.st_size} {status.st_mtime_ns}" for status in (ZIG.stat(), os.stat(llvmlite.origin))]
    return key_of([sys.version, *tools, *_contents(os.path.dirname(__file__))])


def _contents(folder: str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_file():
            yield Path(entry).read_bytes()
        elif entry.name != "__pycache__":
            yield from _contents(entry.path)
