"""`clq driver`: registers clq beside a machine's other OpenCL drivers."""

import shutil
import sys
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from clq.driver import library
from clq.errors import Error, ErrorCode
from clq.system import opencl_loader


def run(arguments: Namespace) -> int:
    if arguments.action == "path":
        print(library.lasting_folder())
        return 0
    package = None if arguments.system else _pyopencl()
    # Not in the cache, which may be emptied, and which other users cannot read.
    home = Path(sys.prefix, "share", "clq-driver", "system" if arguments.system else "pyopencl")
    if arguments.action == "install":
        print(f"registered in {opencl_loader.register(library.publish(home), package)}")
        return 0
    place, was_there = opencl_loader.unregister(home, package)
    print(f"removed {place}" if was_there else f"not registered: there is no {place}")
    shutil.rmtree(home, ignore_errors=True)
    with suppress(OSError):  # The other registration still has its files there.
        home.parent.rmdir()
    return 0


def _pyopencl() -> Path:
    spec = find_spec("pyopencl")
    if spec is None or spec.origin is None:
        problem = (
            "this environment has no PyOpenCL; install it, or register clq for all programs with --system"
        )
        raise Error(ErrorCode.INVALID_OPERATION, problem)
    return Path(spec.origin).parent
