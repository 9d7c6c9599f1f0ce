"""Measures the worst error of the math functions, and prints the table in docs/math.md.

    python -m tools.sweep_math [--bits 28] [--samples 20000] [NAME...]

A float function of one argument gets 2^BITS inputs, spread evenly over all bit patterns, against a
double from NumPy or Python. Every function also gets random and edge inputs, against mpmath.
"""

import argparse
import sys

import numpy as np
import trio

import clq
from tools.math_kernels import Call, evaluate
from tools.math_reference import FUNCTIONS, errors_against_mpmath, sample_arguments, ulp_errors

BATCH = 1 << 17


async def swept_error(name: str, bits: int) -> float:
    source = (
        f"__kernel void apply(__global float *x) {{ x[get_global_id(0)] = {name}(x[get_global_id(0)]); }}"
    )
    step, worst = 1 << 32 - bits, 0.5
    # One input from each run of `step` patterns, so that the low bits vary too.
    jitter = np.random.default_rng(5).integers(step, size=BATCH)
    offsets = (np.arange(BATCH) * step + jitter).astype(np.uint32)
    async with clq.open_context(["cpu:threads=1"]) as context:
        queue, kernel = context.queue(), context.program(source).kernel("apply")
        for start in range(0, 1 << 32, BATCH * step):
            x = (offsets + np.uint32(start)).view(np.float32)
            buffer = context.buffer(x)
            await queue.enqueue_nd_range(kernel, x.shape, args=(buffer,))
            reference = FUNCTIONS[name].double(x.astype(np.float64))
            got, rounded = await queue.read(buffer), reference.astype(np.float32)
            # Most results are correctly rounded, and measuring them would take most of the time.
            off = (got.view(np.uint32) != rounded.view(np.uint32)) & ~(np.isnan(got) & np.isnan(rounded))
            worst = ulp_errors(name, x[off], got[off], reference[off]).max(initial=worst)
    return worst


def sampled_error(name: str, dtype: type, samples: int) -> float:
    arguments = sample_arguments(name, dtype, samples)
    expression = f"{name}({', '.join('xy'[: len(arguments)])})"
    got = evaluate({name: Call(expression, arguments)})[name]
    return float(errors_against_mpmath(name, arguments, got).max())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--bits", type=int, default=28, choices=range(17, 33))
    parser.add_argument("--samples", type=int, default=20_000)
    options = parser.parse_args()
    np.seterr(all="ignore")
    print("| function | allowed | float | double |\n| --- | --- | --- | --- |")
    failed = False
    for name in options.names:
        function = FUNCTIONS[name]
        single, double = (sampled_error(name, dtype, options.samples) for dtype in (np.float32, np.float64))
        if function.parameters == "x":
            single = max(single, trio.run(swept_error, name, options.bits))
        print(f"| `{name}` | {function.allowed} | {single:.2f} | {double:.2f} |", flush=True)
        failed |= max(single, double) > function.allowed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
