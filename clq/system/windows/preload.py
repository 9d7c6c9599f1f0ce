"""Puts clq in the place of the OpenCL loaders that a Python's extensions ask for.

It is also the `sitecustomize` of the Pythons that `clq run` starts, so it imports nothing of clq.
"""

import ctypes
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

LOADER = "OpenCL.dll"


def loaders() -> list[str]:
    """PyOpenCL's wheel brings a loader with a name of its own. That one comes last."""
    spec = find_spec("pyopencl")
    bundled = Path(spec.origin).parents[1].glob("pyopencl.libs/opencl*.dll") if spec and spec.origin else ()
    return [LOADER, *(path.name for path in bundled)]


def preload(folder: Path) -> None:
    """Windows looks for no file if a library of that name is loaded. Raises OSError."""
    for name in loaders():
        for suffix in (".settings", ""):
            _copy(folder / f"{LOADER}{suffix}", folder / f"{name}{suffix}")
        ctypes.CDLL(str(folder / name))


def _copy(source: Path, target: Path) -> None:
    """Not a link, which Windows would take for the library that is loaded, under its first name."""
    if not target.exists():
        draft = target.with_name(f"{target.name}.{os.urandom(8).hex()}")
        draft.write_bytes(source.read_bytes())
        with suppress(FileExistsError):  # Another process was quicker.
            draft.rename(target)
        draft.unlink(missing_ok=True)


if __name__ == "sitecustomize":
    sys.path.remove(os.path.dirname(__file__))
    with suppress(OSError):  # It may be a Python for another processor.
        preload(Path(__file__).parent)
    # The Python's own is next. `site` lets it pass if there is none.
    del sys.modules[__name__]
    __import__(__name__)
