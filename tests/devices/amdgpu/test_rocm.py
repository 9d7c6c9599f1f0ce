import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from clq.system import native
from tests.devices.amdgpu.outside import missing
from tests.devices.amdgpu.rig.machine import ROCM, environment
from tests.scripts import run_script

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="ROCm needs Linux on x86-64"
)
ASK = """
import clq, trio
print([device.spec for device in clq.get_devices() if "amd" in device.spec])
async def main():
    async with clq.open_context(["amdgpu"]): pass
try: trio.run(main)
except clq.Error as error: print(error)
"""


@pytest.fixture
def rocm():
    if not (ROCM / "lib/libhsa-runtime64.so.1").exists():
        missing("ROCm's runtime (see .ci/install-rocm)")


def test_the_real_runtime_on_a_mock_driver(rocm, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-pno:cacheprovider",
        Path(__file__).parent / "rig/on_mock.py",
    ]
    result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr


def ask_for_a_gpu(**variables):
    result = subprocess.run(
        [sys.executable, "-c", ASK], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.stdout.startswith("[]\nCL_DEVICE_NOT_FOUND"), result.stderr
    return result.stdout


def test_a_runtime_that_does_not_load_is_named(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libhsa-runtime64.so.1").touch()
    assert "needs the ROCm runtime, which did not load" in ask_for_a_gpu(ROCM_PATH=str(tmp_path))


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has the driver")
def test_a_missing_driver_is_named(rocm):
    message = ask_for_a_gpu(ROCM_PATH=str(ROCM), LD_PRELOAD=f"{ROCM}/lib/libstdc++.so.6")
    assert "there is no /dev/kfd" in message


def test_a_runtime_that_is_already_loaded_is_the_one_used(tmp_path):
    theirs = tmp_path / "libhsa-runtime64.so"  # as PyTorch names its copy
    (tmp_path / "theirs.c").write_text(
        'int hsa_init(void) { return 1; } void hsa_status_string(int _, char **text) { *text = "theirs"; }'
    )
    theirs.write_bytes(native.build(tmp_path))
    output, _ = run_script(f"""
    import ctypes
    from clq.devices.amdgpu.hsa.library import Library

    ctypes.CDLL({str(theirs)!r})
    print(Library().describe(1))
    """)
    assert output == "theirs\n"
