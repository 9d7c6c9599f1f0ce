"""The right results of a kernel: it is compiled as C, and runs a work-item at a time.

This shares clang's binary with clq, and nothing else. It also refuses what it can see to be undefined: a
division by zero, an index outside an array, a barrier that not all reach, or a result that depends on the
order of the work-items.
"""

import ctypes
import platform
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from clq.system import native
from clq.system.toolchain import ZIG
from tools.soak.case import Case, Launch, joined
from tools.soak.worker import Failed

_HERE = Path(__file__).absolute().parent
_CHECKS = "integer-divide-by-zero,shift-exponent,array-bounds"
_FLAGS = (
    *("-triple", f"{platform.machine()}-linux-gnu"),  # An emulated Python may run the host's own clang.
    *("-x", "c", "-O0", "-w", "-emit-obj", "-mrelocation-model", "pic", "-pic-level", "2", "-disable-free"),
    *("-disable-llvm-verifier", "-include", str(_HERE / "oracle.h"), "-ffp-contract=off"),
    *("-include", str(_HERE / "sub_groups.h")),
    # What clq defines and C does not: overflow wraps, a float saturates, and variables start at zero.
    *("-fwrapv", "-fno-strict-float-cast-overflow", "-ftrivial-auto-var-init=zero"),
    *(f"-fsanitize={_CHECKS}", f"-fsanitize-trap={_CHECKS}", "-Wno-error=incompatible-pointer-types"),
)


def build_runner(folder: Path) -> Path:
    output = folder / "runner.so"
    output.write_bytes(native.build(_HERE))
    return output


def build(cases: Sequence[Case], folder: Path) -> Path:
    """A shared library with the cases' kernels, in a folder of its own."""
    output = Path(mkdtemp(dir=folder), "kernels.so")
    code = output.with_suffix(".o")
    compiled = subprocess.run(
        [ZIG, "clang", "-cc1", *_FLAGS, "-o", code, "-"], input=joined(cases), capture_output=True, text=True
    )
    if compiled.returncode:
        raise Failed("not C", compiled.stderr)
    subprocess.run([ZIG, "ld.lld", "-shared", "--threads=1", code, "-o", output], check=True)
    return output


def run(runner: Path, library: Path, number: int, launch: Launch, has_barriers: bool) -> np.ndarray:
    """The bytes of `out` and `twin`. An undefined kernel may end the process."""
    scheduler, kernel = _load(runner), _load(library)[f"k_{number}"]
    local_size = launch.local_size or ()
    padded = [*launch.size, 1, 1][:3] + [*local_size, 1, 1, 1][:3] + [*launch.offset, 0, 0][:3]
    geometry = (ctypes.c_size_t * 11)(len(launch.size), *padded, launch.sub_group_size)
    results = []
    for backwards in range(min(launch.items, 2)):
        arrays = launch.arrays()
        buffers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        scheduler.run(
            kernel, geometry, buffers, launch.n, ctypes.c_float(launch.real), has_barriers, backwards
        )
        results.append(np.concatenate(arrays[:2]))
    if not np.array_equal(results[0], results[-1]):
        raise Failed("race", "the result depends on the order of the work-items")
    return results[0]


@cache
def _load(library: Path) -> ctypes.CDLL:
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL if library.stem == "runner" else ctypes.RTLD_LOCAL)
