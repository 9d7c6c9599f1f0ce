"""Builds the C programs under hosts/ with clq's own toolchain, and runs commands on the driver.

The driver stays open until its process ends, so no test loads it into pytest's.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from clq.driver import library
from clq.system import compilation, opencl_loader
from clq.system.toolchain import ZIG, run_tool

HOSTS = Path(__file__).with_name("hosts")


@pytest.fixture(scope="session")
def folder():
    return library.shared_folder()


@pytest.fixture(scope="session")
def built(folder, tmp_path_factory, pytestconfig):
    """The executable of hosts/NAME.c, which asks for libOpenCL.so.1 as any OpenCL program does."""
    programs = tmp_path_factory.mktemp("hosts")

    @cache
    def build(name, *options):
        output = programs / "".join([name, *options])
        if sys.platform == "win32":
            return build_for_windows(name, folder, output.with_suffix(".exe"))
        zig_cache = str(pytestconfig.cache.mkdir("zig"))
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache}
        command = [ZIG, "cc", "-g0", "-O1", "-Werror", *options, HOSTS / f"{name}.c", "-o", output]
        command += [f"-L{folder}", "-l:libOpenCL.so.1"]
        subprocess.run(command, env=environment, check=True)
        return output

    return build


def build_for_windows(name, folder, program):
    from clq.system.windows.api import system_folder

    objects = [compilation.compile_c(str(HOSTS / f"{each}.c")) for each in (name, "windows_start")]
    libraries = [
        folder / "OpenCL.dll",
        *(Path(system_folder(), each) for each in ("ucrtbase.dll", "ntdll.dll")),
    ]
    options = ["-lldmingw", "-subsystem:console", "-alternatename:___chkstk_ms=__chkstk", f"-out:{program}"]
    run_tool(["lld-link", *options, *map(str, libraries)], objects, program)
    return program


@pytest.fixture
def on_driver(folder):
    """Runs a command as `clq run` would, but with clq's own loader. Returns its output and its errors."""
    own = {"LD_LIBRARY_PATH": str(folder), "PYOPENCL_NO_CACHE": "1"}

    def run(*command, status=0, **variables):
        opencl_loader.select(folder, selected := os.environ.copy())
        environment = selected | own | variables
        ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended.stdout, ended.stderr

    return run


@pytest.fixture
def c_host(built, on_driver):
    return lambda name, *arguments, **options: on_driver(built(name), *arguments, **options)


@pytest.fixture
def python_host(on_driver):
    return lambda script, **options: on_driver(sys.executable, "-c", dedent(script), **options)
