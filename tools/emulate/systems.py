"""The emulated systems: how each is installed, and how its Python is started."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).absolute().parents[2]
HOME = Path(os.environ.get("CLQ_EMULATED") or Path.home() / ".cache/clq-emulated")
_PYTHON = "3.11"
_TEST_PACKAGES = ("aiohttp", "anyio", "hypothesis", "pillow", "psutil", "pytest")
_LOWEST_ANYIO = "anyio<4.11"  # Later ones need a later trio.
_PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile")
_SYSROOT = HOME / "aarch64/aarch64-conda-linux-gnu/sysroot"
_WINE = {
    "WINEPREFIX": str(HOME / "wine"),
    "WINEDEBUG": "-all",
    # No .NET, browser, devices or debugger; no desktop, which would keep the pipes of whoever starts it;
    # Microsoft's C library; and no OpenCL loader, as on a machine with no driver.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winebus.sys,winedbg.exe,dxgi,explorer.exe=;ucrtbase=n,b;opencl=n",
}


class System(NamedTuple):
    emulator: str
    install: Callable[[], None]
    python: Callable[[], tuple[list[str], dict[str, str]]]  # its command, and the variables that it needs


def recipe() -> bytes:
    """An installation is made again once this changes."""
    return repr((_PYTHON, _TEST_PACKAGES, _LOWEST_ANYIO, _requirements())).encode()


def _requirements() -> tuple[list[str], list[str]]:
    """clq's own, and its optional ones."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return project["dependencies"], list(chain(*project["optional-dependencies"].values()))


def _install_python(name: str, platform: str, *packages: str) -> Path:
    shutil.rmtree(HOME / name, ignore_errors=True)
    create = [
        "micromamba",
        "create",
        "--yes",
        "--quiet",
        "--prefix",
        str(HOME / name),
        "--platform",
        platform,
    ]
    subprocess.run([*create, "--channel", "conda-forge", f"python={_PYTHON}", *packages], check=True)
    return HOME / name


def _install_wheels(folder: Path, platforms: Sequence[str], more: Sequence[str], but: str = "\0") -> None:
    needed = chain(*_requirements())
    command = [*_PIP, "--only-binary=:all:", f"--python-version={_PYTHON}", f"--target={folder}"]
    command += [f"--platform={each}" for each in platforms]
    subprocess.run([*command, *(each for each in needed if not each.startswith(but)), *more], check=True)


def _install_windows() -> None:
    python = _install_python("windows", "win-64")
    shutil.rmtree(python / "lib", ignore_errors=True)  # Wine would take it for Lib.
    # pip reads markers for the host, and so misses the last two.
    _install_wheels(python / "Lib/site-packages", ["win_amd64"], [*_TEST_PACKAGES, "cffi", "colorama"])
    # Only the first start needs the desktop.
    environment = os.environ | _WINE | {"WINEDLLOVERRIDES": "mscoree,mshtml="}
    for command in (["wine", "winecfg", "-v", "win10"], ["wineserver", "--wait"]):
        subprocess.run(command, env=environment, check=True, timeout=600)
    system = HOME / "wine/drive_c/windows/system32"
    (system / "opencl.dll").unlink(missing_ok=True)
    shutil.copy(python / "ucrtbase.dll", system)  # Wine's lacks functions that NumPy calls.


def _windows() -> tuple[list[str], dict[str, str]]:
    shutil.copy(Path(__file__).with_name("wine") / "sitecustomize.py", HOME / "windows/Lib/site-packages")
    # A path with no drive would change its meaning with the working folder.
    folders = {"PYTHONPATH": str(ROOT), "CLQ_CACHE_DIR": os.environ.get("CLQ_CACHE_DIR")}
    drives = {name: f"Z:{os.path.abspath(folder)}" for name, folder in folders.items() if folder}
    return ["wine", str(HOME / "windows/python.exe")], _WINE | drives


def _install_aarch64() -> None:
    python = _install_python("aarch64", "linux-aarch64", "sysroot_linux-aarch64>=2.28", "libstdcxx")
    packages = python / f"lib/python{_PYTHON}/site-packages"
    platforms = [f"manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "_2_17", "2014")]
    _install_wheels(packages, platforms, _TEST_PACKAGES, but="ziglang")


def _aarch64() -> tuple[list[str], dict[str, str]]:
    # The host's clang and lld build for any target, and need no emulation.
    zig, tools = find_spec("ziglang"), HOME / "host-tools"
    assert zig is not None and zig.origin is not None
    tools.mkdir(exist_ok=True)
    if not (tools / "ziglang").exists():
        (tools / "ziglang").unlink(missing_ok=True)
        (tools / "ziglang").symlink_to(Path(zig.origin).parent)
    emulator = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(_SYSROOT)]
    emulator += ["-E", f"LD_LIBRARY_PATH={HOME / 'aarch64/lib'}"]
    script = _script(HOME / "aarch64/bin/emulated", emulator, HOME / f"aarch64/bin/python{_PYTHON}")
    host = json.dumps([sys.executable, [str(ROOT), *sys.path]])
    return [script], {"PYTHONPATH": f"{ROOT}:{tools}", "CLQ_SLOWDOWN": "40", "CLQ_HOST_PYTHON": host}


def _install_lowest() -> None:
    lowest = [each.replace(">=", "==") for each in chain(*_requirements()) if ">=" in each]
    shutil.rmtree(HOME / "lowest", ignore_errors=True)
    subprocess.run([*_PIP, f"--target={HOME / 'lowest'}", *lowest, _LOWEST_ANYIO], check=True)


def _lowest() -> tuple[list[str], dict[str, str]]:
    return [sys.executable], {
        "PYTHONPATH": f"{ROOT}:{HOME / 'lowest'}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Newer versions that are installed too may declare some.
        "PYTHONWARNINGS": "ignore:Overwriting existing generated code",  # pytools, of an old PyOpenCL
    }


def _old_x86() -> tuple[list[str], dict[str, str]]:
    """It has the lowest versions too, since NumPy's wheels need SSE4.2 from 2.4 on."""
    python = Path(sys.executable)
    script = _script(python.with_name("emulated"), ["qemu-x86_64", "-cpu", "qemu64"], python)
    # OpenBLAS would take it for an Opteron, and use 3DNow.
    return [script], _lowest()[1] | {"OPENBLAS_CORETYPE": "Prescott"}


def _script(path: Path, emulator: list[str], python: Path) -> str:
    """It is the emulated `sys.executable`, so the Pythons that clq starts are emulated too."""
    text = f'#!/bin/sh\nexec {shlex.join([*emulator, "-0", str(path), str(python)])} "$@"\n'
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
        path.chmod(0o755)
    return str(path)


SYSTEMS = {
    "windows": System("wine", _install_windows, _windows),
    "aarch64": System("qemu-aarch64", _install_aarch64, _aarch64),
    "qemu64": System("qemu-x86_64", _install_lowest, _old_x86),
    "lowest": System(sys.executable, _install_lowest, _lowest),
}
