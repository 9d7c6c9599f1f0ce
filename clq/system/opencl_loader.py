"""How programs find an OpenCL driver, and what a driver's files are called."""

import ctypes
import os
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path

from clq.errors import Error, ErrorCode
from clq.system.files import write_file

ICD = "clq.icd"
# The library exports the whole API, so under a loader's names it is a loader with one platform.
LOADERS: tuple[str, ...]
if sys.platform == "win32":
    import winreg

    from clq.system.windows import api, preload

    LIBRARY, LOADERS, _SEARCH_PATH = "clq.dll", (preload.LOADER,), "PATH"
    _VENDORS_KEY = r"SOFTWARE\Khronos\OpenCL\Vendors"
elif sys.platform == "darwin":
    LIBRARY, LOADERS = "libclq.dylib", ("libOpenCL.1.dylib", "libOpenCL.dylib")
    _SEARCH_PATH = "DYLD_LIBRARY_PATH"
else:
    LIBRARY, LOADERS, _SEARCH_PATH = "libclq.so", ("libOpenCL.so.1", "libOpenCL.so"), "LD_LIBRARY_PATH"
_SYSTEM_VENDORS = "/etc/OpenCL/vendors"


def has_loader() -> bool:
    """Whether the machine has one that is not clq's."""
    if sys.platform == "win32":  # To load it would take its name for good.
        return Path(api.system_folder(), LOADERS[0]).exists()
    try:
        return not hasattr(ctypes.CDLL(LOADERS[0]), "clq_platform")
    except OSError:
        return False


def loader_of(extension: str) -> ctypes.CDLL:
    """The loader that a loaded library is linked with."""
    if sys.platform == "win32":
        return ctypes.CDLL(preload.loaders()[-1])
    return ctypes.CDLL(extension)  # Looking for a symbol in a library also looks in those that it needs.


def write_driver(folder: Path, image: bytes, settings: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Windows lets few users make symbolic links.
    for name in (LIBRARY, *LOADERS) if sys.platform == "win32" else (LIBRARY,):
        write_file(folder / f"{name}.settings", settings)
        write_file(folder / name, image)
    for name in LOADERS:
        with suppress(FileExistsError):
            if not (folder / name).exists():
                (folder / name).symlink_to(LIBRARY)
    if sys.platform == "win32":
        write_file(folder / "sitecustomize.py", Path(preload.__file__).read_bytes())
    write_file(folder / ICD, os.fsencode(folder / LIBRARY) + b"\n")


def select(folder: Path, environment: MutableMapping[str, str]) -> None:
    """Makes the folder's driver the only platform of the children that get this environment."""
    environment["OCL_ICD_VENDORS"] = str(folder)
    for name in ("OCL_ICD_FILENAMES", "OCL_ICD_DEFAULT_PLATFORM"):
        environment.pop(name, None)
    if sys.platform == "win32":
        # Nothing hides the other platforms from Windows's loader, so clq's takes its place.
        api.search_first(str(folder))
        environment["OCL_ICD_FILENAMES"] = str(folder / LIBRARY)  # for a program that brings its own
        # With administrator rights, PyOpenCL's own reads no variable.
        _prepend(folder, "PYTHONPATH", environment)
    elif has_loader():
        return
    _prepend(folder, _SEARCH_PATH, environment)


def provide(folder: Path) -> None:
    """A running process does not read its search path again, but finds a loaded library by its name."""
    if sys.platform == "win32":
        preload.preload(folder)
    elif not has_loader():
        ctypes.CDLL(str(folder / LOADERS[0]))


def register(folder: Path, package: Path | None) -> str:
    """Adds the folder's driver to the platforms of PyOpenCL's package, or of all programs. Says where."""
    if sys.platform == "win32" and package is None:
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _VENDORS_KEY) as key:
            winreg.SetValueEx(key, str(folder / LIBRARY), 0, winreg.REG_DWORD, 0)
        return rf"HKEY_LOCAL_MACHINE\{_VENDORS_KEY}"
    icd = _vendors(package) / ICD
    icd.parent.mkdir(parents=True, exist_ok=True)
    write_file(icd, (folder / ICD).read_bytes())
    return str(icd)


def unregister(folder: Path, package: Path | None) -> tuple[str, bool]:
    """Undoes `register`. Says where, and whether it was there."""
    if sys.platform == "win32" and package is None:
        place = rf"HKEY_LOCAL_MACHINE\{_VENDORS_KEY}\{folder / LIBRARY}"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _VENDORS_KEY, 0, winreg.KEY_SET_VALUE) as key:
                winreg.DeleteValue(key, str(folder / LIBRARY))
        except FileNotFoundError:
            return place, False
        return place, True
    icd = _vendors(package) / ICD
    was_there = icd.exists()
    icd.unlink(missing_ok=True)
    return str(icd), was_there


def _prepend(folder: Path, variable: str, environment: MutableMapping[str, str]) -> None:
    environment[variable] = os.pathsep.join(filter(None, [str(folder), environment.get(variable)]))


def _vendors(package: Path | None) -> Path:
    """A folder whose .icd files a loader reads."""
    if package is None:
        return Path(os.environ.get("OPENCL_VENDOR_PATH") or _SYSTEM_VENDORS)
    # The wheel has a loader of its own. conda's package uses the environment's.
    for folder in (package / ".libs", Path(sys.prefix, "etc/OpenCL/vendors")):
        if folder.is_dir() and sys.platform != "win32":
            return folder
    problem = {
        "win32": "loaders on Windows read only the registry; use `clq run`, or register clq with --system",
        "darwin": "this PyOpenCL uses Apple's OpenCL, which takes no other drivers; try conda-forge's",
    }.get(sys.platform, "this PyOpenCL uses the system's loader; register clq with --system")
    raise Error(ErrorCode.INVALID_OPERATION, problem)
