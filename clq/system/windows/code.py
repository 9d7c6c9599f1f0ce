"""Loads code on Windows, where llvmlite lacks the linker that keeps code and constants together."""

import sys

assert sys.platform == "win32"

import ctypes
from collections.abc import Mapping, Sequence

from clq.system import memory
from clq.system.process import code_not_loaded
from clq.system.windows import api
from clq.system.windows.elf import ObjectFile


class Code:
    """The exports stay at `addresses` until nothing refers to this."""

    def __init__(self, object_file: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        try:
            parsed = ObjectFile(object_file)
            self._pages = api.Pages(parsed.size)
            image, symbols = parsed.link(self._pages.address, imports)
            ctypes.memmove(self._pages.address, image, len(image))
            self._pages.make_executable()
        except PermissionError as refusal:
            raise code_not_loaded(memory.explain_refusal(refusal)) from None
        except ValueError as error:
            raise code_not_loaded(str(error)) from None
        self.addresses = {name: symbols[name] for name in exports}


def prepare() -> None:
    """Nothing of a first load is slow."""
