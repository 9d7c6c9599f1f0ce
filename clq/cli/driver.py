"""`clq driver`: registers clq beside a machine's other OpenCL drivers."""

import os
import shutil
import sys
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from clq.driver import library
from clq.errors import Error, ErrorCode

SYSTEM_VENDORS = "/etc/OpenCL/vendors"


def run(arguments: Namespace) -> int:
    if arguments.action == "path":
        print(library.lasting_folder())
        return 0
    icd = _vendors(arguments.system) / library.ICD
    # Not in the cache, which may be emptied, and which other users cannot read.
    home = Path(sys.prefix, "share", "clq-driver", "system" if arguments.system else "pyopencl")
    if arguments.action == "install":
        icd.parent.mkdir(parents=True, exist_ok=True)
        library.write_file(icd, (library.publish(home) / library.ICD).read_bytes())
        print(f"registered in {icd}")
        return 0
    print(f"removed {icd}" if icd.exists() else f"not registered: there is no {icd}")
    icd.unlink(missing_ok=True)
    shutil.rmtree(home, ignore_errors=True)
    with suppress(OSError):  # The other registration still has its files there.
        home.parent.rmdir()
    return 0


def _vendors(is_for_the_system: bool) -> Path:
    """A folder whose .icd files a loader reads."""
    if is_for_the_system:
        return Path(os.environ.get("OPENCL_VENDOR_PATH") or SYSTEM_VENDORS)
    spec = find_spec("pyopencl")
    if spec is None or spec.origin is None:
        problem = (
            "this environment has no PyOpenCL; install it, or register clq for all programs with --system"
        )
        raise Error(ErrorCode.INVALID_OPERATION, problem)
    # The wheel has a loader of its own. conda's package uses the environment's.
    for folder in (Path(spec.origin).with_name(".libs"), Path(sys.prefix, "etc/OpenCL/vendors")):
        if folder.is_dir():
            return folder
    raise Error(
        ErrorCode.INVALID_OPERATION, "this PyOpenCL uses the system's loader; register clq with --system"
    )
