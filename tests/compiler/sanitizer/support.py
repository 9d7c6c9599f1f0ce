"""Launches a sanitized kernel, and collects what it warns of."""

import re
import warnings
from contextlib import contextmanager

import numpy as np

import clq
from tests.compiler.cpu.paths import QUICK

PRELUDE = (
    "#define LOCAL barrier(CLK_LOCAL_MEM_FENCE)\n#define GLOBAL barrier(CLK_GLOBAL_MEM_FENCE)\n"
    "#define l (int)get_local_id(0)\n#define g (int)get_global_id(0)\n#define group (int)get_group_id(0)\n"
    "#line 1\n"
)


@contextmanager
def collecting():
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: found.append(message)
        yield found


def lines_of(warning):
    return [int(line) for line in re.findall(r"<source>:(\d+):", str(warning))]


def summary(found):
    """A race as its pair of lines, and any other warning as its class and its line."""
    return {
        tuple(lines_of(each)) if isinstance(each, clq.RaceWarning) else (type(each), lines_of(each)[0])
        for each in found
    }


async def sanitize(source, size=128, local=64, path=QUICK, options="", arguments=None):
    """The warnings of the kernel `k`. By default a buffer has 1,024 zeros, or is unset if named `e`."""
    async with path.open_context() as ctx:
        options = f"-clq-sanitize -cl-std=CL3.0 {path.options} {options}"
        kernel = ctx.program(PRELUDE + source, options=options).kernel("k")
        parameters = (await kernel.signature()).parameters
        args = arguments(ctx) if arguments else [_memory(ctx, each) for each in parameters]
        with collecting() as found:
            await (await ctx.queue().enqueue_nd_range(kernel, size, local, args=args))
    return found


def _memory(ctx, parameter):
    if parameter.name == "shared":
        return clq.Local(4096)
    return (ctx.empty if parameter.name == "e" else ctx.zeros)(4096, np.uint8)
