"""The driver's files: its library, the settings beside it, an .icd file and a loader's names."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import MutableMapping
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from clq.driver import entries
from clq.system import cache as disk_cache
from clq.system import compilation, opencl_loader
from clq.system.files import can_run_from
from clq.system.opencl_loader import LOADERS

_SOURCES = Path(__file__).with_name("native")
# It starts threads, so a loader must not unload it. It must also call its own functions, not a loader's.
_LINK = ("-znodelete", "-Bsymbolic")
_PACKAGES = ("clq", "attrs", "llvmlite", "numpy", "trio", "ziglang")


@cache
def key() -> str:
    """Names the C code. Python serves only a library that was built from its own."""
    return disk_cache.key_of(part for file in _sources().items() for part in file)


def lasting_folder() -> Path:
    """The files for this installation, in the cache's folder."""
    image, settings, home = (
        _image(not opencl_loader.has_loader()),
        _settings(),
        disk_cache.directory().absolute(),
    )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _publish(home / "driver" / disk_cache.key_of([image, settings])[:16], image, settings)


def shared_folder() -> Path:
    """The lasting one or, where that cannot be written or run, one that lasts as long as this process."""
    with suppress(OSError):
        if can_run_from(folder := lasting_folder()):
            return folder
    temporary = Path(tempfile.mkdtemp(prefix="clq-"))
    atexit.register(_remove, temporary, os.getpid())
    return _publish(temporary, _image(not opencl_loader.has_loader()), _settings())


def publish(folder: Path) -> Path:
    return _publish(folder, _image(is_loader=False), _settings())


def select(environment: MutableMapping[str, str]) -> None:
    """Makes clq the only platform of the processes that have this environment."""
    opencl_loader.select(shared_folder(), environment)


def provide_loader() -> None:
    """For this process, after `select`."""
    opencl_loader.provide(Path(os.environ["OCL_ICD_VENDORS"]))


def _remove(folder: Path, maker: int) -> None:
    if maker == os.getpid():  # and not in a forked child
        shutil.rmtree(folder, ignore_errors=True)


def _publish(folder: Path, image: bytes, settings: bytes) -> Path:
    opencl_loader.write_driver(folder, image, settings)
    return folder


def _sources() -> dict[str, bytes]:
    written = {path.name: path.read_bytes() for path in sorted(_SOURCES.glob("*.[ch]"))}
    return written | {name: text.encode() for name, text in entries.generated_files().items()}


def _image(is_loader: bool) -> bytes:
    """With a loader's soname it would take the place of one that the machine has, so only then."""
    name = LOADERS[0] if is_loader else ""
    return disk_cache.cached([*compilation.toolchain_key(), *_LINK, name, key()], partial(_build, name))


def _build(soname: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="clq-") as folder:
        for name, content in _sources().items():
            Path(folder, name).write_bytes(content)
        versions = f"--version-script={folder}/versions.map"
        return compilation.build(Path(folder), ["-fvisibility=hidden"], [*_LINK, versions], soname)


def _settings() -> bytes:
    """What native/python.c reads."""
    from find_libpython import find_libpython

    specs = filter(None, map(find_spec, _PACKAGES))
    folders = list(dict.fromkeys(str(Path(str(spec.origin)).absolute().parents[1]) for spec in specs))
    script = Path(__file__).with_name("bootstrap.py").read_text("utf-8")
    script += f"\nboot(library.decode(errors='surrogateescape'), is_embedded, {folders!a}, {key()!a})\n"
    version = f"{sys.version_info.major}.{sys.version_info.minor}."
    fields = (version, sys.executable, find_libpython() or "", script)
    return b"".join(os.fsencode(field) + b"\0" for field in fields)
