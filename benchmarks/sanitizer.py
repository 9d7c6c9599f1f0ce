"""The memory and the time that -clq-sanitize takes for accesses that it cannot prove. Linux only."""

import argparse
import logging
import time
import warnings
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import clq.blocking

MIB, GROUP_SIZE = 1 << 20, 256
UNSET_BITS = (
    1 / 8
)  # These stay with the buffer from the launch that builds the kernel, so no later peak shows them.
TYPES = {"uchar": 1, "ushort": 2, "uint": 4}

# `own` and `scatter` permute a power of two of indices, in ways that the compiler does not prove.
HEAD = """
#define BARRIER barrier(CLK_GLOBAL_MEM_FENCE)
uint scatter(uint i) {
    for (int turn = 0; turn < 3; turn++) i = (i ^ i >> 9) * 0x9E3779B1 & get_global_size(0) - 1;
    return i;
}
kernel void k(global T *x, global uint *count, uint one) {
    uint g = get_global_id(0), own = g ^ g >> 1 & one, v = g * 0x9E3779B1 >> 13;
"""
SHAPES = {
    "one store": "x[own] = v;",
    "scatter": "x[scatter(g)] = v;",
    "butterfly": "uint s = 64 * one, i = g + (g & -s);"
    " if (g < get_global_size(0) / 2) { T a = x[i], b = x[i + s]; x[i] = a + b + v; x[i + s] = a - b; }",
    "two stores": "x[own] = v; BARRIER; x[own] += v >> 8;",
    "neighbours": "x[own] = v; BARRIER; if (x[own ^ 7] + x[own ^ 64] == one) atomic_inc(count);",
    "one byte": "x[own] = v; if (v == one) ((global uchar *)(x + own))[0] = 0;",
    "releases": "x[own] = v; mem_fence(CLK_GLOBAL_MEM_FENCE); if (atomic_inc(count) == -one) x[own] = 0;",
    "two at random": "x[scatter(g)] = one; x[scatter(scatter(g))] = one;",
}


class Usage(NamedTuple):
    first: float  # the growth of the peak in one launch, as a multiple of the buffer's size
    last: float  # in all launches
    seconds: float  # of a launch
    is_complete: bool  # the sanitizer met none of its limits


class _Notices(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


def _peak_bytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def measure(shape: str, type: str, size: int, launches: int, *, sanitize: bool = True) -> Usage:
    """With a work-item for each element, in `size` bytes that are unset unless it reads them first."""
    options = f"-w -clq-eager -DT={type}" + " -clq-sanitize" * sanitize
    notices, log, peaks, times = _Notices(), logging.getLogger("clq"), [], []
    with clq.blocking.open_context(["cpu"]) as ctx, warnings.catch_warnings():
        warnings.simplefilter("error", clq.KernelWarning)
        kernel, queue = ctx.program(f"{HEAD}{SHAPES[shape]} }}", options=options).kernel("k"), ctx.queue()
        x, count, is_set = ctx.empty(size, np.uint8), ctx.zeros(1, np.uint32), shape == "butterfly"
        initial = (ctx.zeros if is_set else ctx.empty)(size, np.uint8)

        def launch() -> float:
            queue.enqueue_copy(x, initial).wait()
            start = time.perf_counter()
            queue.enqueue_nd_range(kernel, size // TYPES[type], GROUP_SIZE, args=(x, count, 1)).wait()
            return time.perf_counter() - start

        log.addHandler(notices)
        launch()  # builds the kernel
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
        before = _peak_bytes()
        for _ in range(launches):
            times.append(launch())
            peaks.append((_peak_bytes() - before) / size + UNSET_BITS * (not is_set))
        log.removeHandler(notices)
    return Usage(peaks[0], peaks[-1], median(times), not notices.count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--mib", type=int, default=16, choices=[1 << n for n in range(11)], metavar="2^N")
    parser.add_argument("--launches", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{'':22}{'memory over the buffer':>24}{'time of a launch':>26}")
    print(f"{'':22}{'1 launch':>12}{f'{arguments.launches} launches':>12}{'ms':>10}{'over plain':>16}")
    for shape in arguments.only:
        for type in arguments.types:
            case = shape, type, arguments.mib * MIB, arguments.launches
            usage, plain = measure(*case), measure(*case, sanitize=False)
            print(
                f"{shape:15}{type:7}{usage.first:12.2f}{usage.last:12.2f}{1e3 * usage.seconds:10.1f}"
                f"{usage.seconds / plain.seconds:16.0f}{'' if usage.is_complete else '  met a limit'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
