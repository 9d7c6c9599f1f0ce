"""Shared libraries in this process."""

import ctypes
import os
import re
import sys
import tempfile
from hashlib import sha256
from io import FileIO
from pathlib import Path
from typing import TypeVar

from clq.system.files import memory_file, path_of, standard_streams_reserved, write_file

L = TypeVar("L", bound=ctypes.CDLL)


def loaded_libraries(name: str) -> list[str]:
    """The paths of those whose file names match a pattern. Only Linux tells."""
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes())
    except FileNotFoundError:
        return []
    return list(dict.fromkeys(re.findall(rf"/(?:.*/)?(?:{name})$", mappings, re.MULTILINE)))


def open_image(image: bytes, kind: type[L]) -> L:
    """Loads a library from its bytes."""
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
    elif sys.platform == "win32":
        # A loaded DLL cannot be removed, so all of this user's processes share one file.
        path = Path(tempfile.gettempdir(), f"clq-{sha256(image).hexdigest()[:16]}.dll")
        write_file(path, image)
        return kind(str(path))
    else:
        with memory_file(image) as file:
            return kind(path_of(file))
