"""What can be checked of macOS from another system."""

import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import clq
from clq.compiler.abi import Facts
from clq.compiler.cpu.code import CpuTarget
from clq.compiler.cpu.generate import generate
from clq.compiler.frontend import compile_source
from clq.compiler.service import call
from clq.driver import library
from clq.system import compilation
from clq.system.process import Stopper
from tests.compiler.cpu.test_targets import SOURCE
from tests.scripts import run_script

MACH_O_FOR_ARM = bytes.fromhex("cffaedfe0c000001")
STRICT = ["-Werror", "-Wl,-z,defs"]
ID_DYLIB, CODE_SIGNATURE = 0xD, 0x1D


def load_commands(image):
    assert image.startswith(MACH_O_FOR_ARM)
    commands, at = {}, 32
    for _ in range(int.from_bytes(image[16:20], "little")):
        kind, size = struct.unpack_from("<II", image, at)
        commands[kind], at = image[at : at + size], at + size
    return commands


@pytest.mark.slow
@pytest.mark.parametrize(("device", "symbol"), [("cpu", b"_clq_slow_access"), ("opencl", b"_clq_launch")])
def test_a_devices_library_builds(device, symbol):
    image = compilation.build_for_macos(Path(clq.__file__).parent / "devices" / device / "native", STRICT)
    assert symbol in image and CODE_SIGNATURE in load_commands(image)  # Apple silicon loads nothing unsigned.
    assert b"_swapcontext" not in image  # which would block the signals of every thread


@pytest.mark.slow
def test_the_driver_builds(tmp_path):
    for name, content in library._sources().items():
        (tmp_path / name).write_bytes(content)
    image = compilation.build_for_macos(tmp_path, [*STRICT, "-fvisibility=hidden"], "libOpenCL.1.dylib")
    assert b"_clGetPlatformIDs" in image and b"@rpath/libOpenCL.1.dylib\0" in load_commands(image)[ID_DYLIB]


@pytest.mark.slow
@pytest.mark.parametrize("facts", [None, Facts(disjoint=True)], ids=["quick", "best"])
def test_a_kernel_builds(facts):
    target = CpuTarget("arm64-apple-darwin23.0.0", "apple-m1", "", 4)
    code = call(generate, (compile_source(SOURCE).request("k"), target, facts), Stopper())
    assert code.object_file.startswith(MACH_O_FOR_ARM) and b"_clq_kernel\0" in code.object_file


@pytest.mark.slow
def test_the_types_hold_on_each_system(tmp_path):
    """So no module calls what Python lacks there."""
    pytest.importorskip("mypy")
    for system in ("darwin", "win32"):
        command = [
            sys.executable,
            "-m",
            "mypy",
            f"--platform={system}",
            f"--cache-dir={tmp_path}",
            "-p",
            "clq.system",
        ]
        checked = subprocess.run(command, capture_output=True, text=True, cwd=Path(clq.__file__).parents[1])
        assert re.match("Success", checked.stdout), checked.stdout


def test_signals_are_passed_on_without_sigwaitinfo():
    output, _ = run_script("""
        import os
        from clq.system.posix import command
        command._wait = command.wait_with_handlers
        print(command.supervise(["sh", "-c", "kill -TERM $PPID; exec sleep 60"], dict(os.environ)))
    """)
    assert int(output) == -signal.SIGTERM
