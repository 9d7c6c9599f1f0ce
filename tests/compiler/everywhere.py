"""Runs a kernel in both builds on the CPU, and on the simulated GPU."""

import numpy as np
import pytest

import clq.blocking

BUILDS = {"quick": ("cpu", ""), "eager": ("cpu", "-clq-eager"), "amdgpu": ("amdgpu:sim", "")}
always_everywhere = pytest.mark.parametrize("build", BUILDS)
# What the front end and the reader get wrong shows in any build, so one is enough for `make test`.
everywhere = pytest.mark.parametrize(
    "build", ["quick", *(pytest.param(build, marks=pytest.mark.slow) for build in ("eager", "amdgpu"))]
)


def run(build, source, *args, size=1, local=None, options=""):
    """Launches the kernel `k`. Arrays become buffers; returns the first as it ends up, as a list."""
    device, flags = BUILDS[build]
    with clq.blocking.open_context([device]) as ctx:
        queue, kernel = ctx.queue(), ctx.program(source, options=f"{flags} {options}").kernel("k")
        args = [ctx.buffer(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        queue.enqueue_nd_range(kernel, size, local, args=args).wait()
        return queue.read(args[0]).tolist()


def ints(count):
    return np.zeros(count, np.int32)
